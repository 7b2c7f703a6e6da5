"""Results as JSON, for commands and the HTTP API alike, with times in ISO 8601."""

from collections.abc import Mapping
from dataclasses import asdict, fields, is_dataclass
from typing import Any

from pydantic import BaseModel
from sqlite_utils import Database

from monitor.analysis.health import status
from monitor.analysis.results import Estimate
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.wording import describe
from monitor.judges.judgement import Claim, Words
from monitor.store.analysis.results import Point
from monitor.store.intake import counts
from monitor.times import iso

# Fields that hold a time or a pair of times, besides those whose names end in "_at" or "period".
_TIMES = {"timestamp", "time", "watermark", "onset", "suspect_since", "labelled_span", "verdict_span"}
_TIMES |= {"start", "end", "since", "until"}
_PRIVATE = {"seq", "seqs", "last_alert"}  # Row numbers, which mean nothing outside the database.
_PRIVATE |= {"gate_rate"}  # Its bounds are a gate's, and would be mistaken for an interval.
_PRIVATE |= {"by_labels"}
_PROPERTIES = ("severity", "description", "armed", "suspect")  # Written after the fields, where they exist.


def to_json(value: Any) -> Any:
    """Converts times in our own types only, as a mapping's keys may be a user's."""
    match value:
        case Estimate():
            share = value.answered_faithfully
            bounds = share and dict(zip(("value", "low", "high"), share, strict=True))
            return record_json(
                _fields(value) | {"answered_faithfully": bounds, "description": describe(value)}
            )
        case Claim() | Words():  # Their start and end are positions in a text.
            return asdict(value)
        case Point():
            return record_json(value._asdict())
        case BaseModel():
            return record_json(value.model_dump(exclude_none=True))
        case Mapping():
            return {key: to_json(each) for key, each in value.items()}
        case list() | tuple():
            return [to_json(each) for each in value]
    return record_json(_fields(value) | _properties(value)) if is_dataclass(value) else value


def report_json(db: Database, snapshot: Snapshot) -> dict[str, Any]:
    """The output of `report --json`. Its drift topics quote users' queries."""
    return {
        "counts": counts.totals(db),
        "apps": [{"app": each.app, "status": status(snapshot, each.app)} for each in snapshot.baselines],
        "estimates": [to_json(estimate) for estimate in snapshot.estimates if not estimate.segment],
        "segments": [to_json(estimate) for estimate in snapshot.estimates if estimate.segment],
        "reported": to_json(snapshot.reported),
        "drift": [drift_json(each) for each in explained_drift(db, snapshot)],
        "alerts": to_json(snapshot.alerts),
        "alert_states": to_json(snapshot.alert_states),
        "unwatched": to_json(snapshot.unwatched),
        "rescoring": to_json(snapshot.rescoring),
        "baselines": to_json(snapshot.baselines),
        "labels": to_json(snapshot.labels),
    }


def drift_json(drift: Mapping[str, Any]) -> dict[str, Any]:
    """Converts a result of `explain_drift`, which is a mapping with our own keys."""
    return record_json({**drift, "topics": [record_json(topic) for topic in drift["topics"]]})


def explained_drift(db: Database, snapshot: Snapshot) -> list[dict[str, Any]]:
    from monitor.analysis.drift.check import explain_drift  # Imported late, as it loads scipy.

    return [explain_drift(db, each.app) for each in snapshot.drift]


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _properties(value: object) -> dict[str, Any]:
    return {name: getattr(value, name) for name in _PROPERTIES if hasattr(value, name)}


def record_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """Converts a mapping whose keys are our own, and so tell which values are times."""
    return {name: _field(name, value) for name, value in values.items() if name not in _PRIVATE}


def _field(name: str, value: Any) -> Any:
    if name in _TIMES or (name.endswith(("_at", "period")) and name != "looked_at"):  # That is a count.
        if isinstance(value, int | float):
            return iso(value)
        if isinstance(value, tuple | list):
            return [iso(each) for each in value]
    return to_json(value)
