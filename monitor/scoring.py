"""Scores records with no database, for `rag-monitor score` and for Python programs."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from threading import Lock
from typing import Any

from cachetools import LRUCache, cached

from monitor.config import Settings, load_settings
from monitor.config.evaluators import VERDICT
from monitor.config.judges import JudgeSettings
from monitor.evaluators.contract import Assessment, Verdict
from monitor.events.event import DIMENSIONS, Event, Rejection
from monitor.events.files.reader import read_events
from monitor.judges.judgement import Judgement, Judges, Score, given_scores
from monitor.judges.start import load_judges
from monitor.terminal import in_batches

__all__ = ["score"]

_judging = Lock()  # The judges take one caller at a time.


def score(records: Iterable[Mapping[str, Any]], *, config: Path | str | None = None) -> list[dict[str, Any]]:
    """What `rag-monitor score` prints for each of these dicts, or for each row of a DataFrame, in order.

    The models are loaded at the first call, and kept. `config` is a settings file."""
    if isinstance(records, Mapping | str | bytes):
        raise TypeError(f"score takes a list of dicts or a DataFrame, not one {type(records).__name__}")
    settings = load_settings(Path(config) if config else None)
    parsed = read_events(_rows(records), settings.events, strict_labels=False)
    with _judging:
        return list(scored_lines(parsed, settings))


def scored_lines(
    records: Iterator[tuple[str, Event | Rejection]], settings: Settings
) -> Iterator[dict[str, Any]]:
    if VERDICT not in settings.evaluators.use:
        return _judged_lines(records, settings)
    from monitor.evaluators.verdicts import ask_for_verdicts

    read = list(records)  # So that the number of calls can be announced.
    said = iter(ask_for_verdicts([record for _, record in read if isinstance(record, Event)], settings))
    lines = _judged_lines(iter(read), settings)
    return (line | _verdict(next(said) if line["status"] == "scored" else None) for line in lines)


def _verdict(assessment: Assessment | None) -> dict[str, Any]:
    failure = next(iter(assessment.failures.values()), None) if assessment else None
    verdict = asdict(Verdict.of(assessment)) if assessment and not failure else None
    if verdict:
        verdict["unsupported"] = list(verdict["unsupported"])
    return {"verdict": verdict, "verdict_failure": failure}


def _judged_lines(
    records: Iterator[tuple[str, Event | Rejection]], settings: Settings
) -> Iterator[dict[str, Any]]:
    own = settings.events.dimensions
    for batch in in_batches(records, "Scoring"):
        events = [record for _, record in batch if isinstance(record, Event)]
        judgements = iter(loaded_judges(settings.judges).judge(events) if events else ())
        for position, record in batch:
            yield _line(record, judgements, own) | {"position": position}


@cached(LRUCache(1), key=JudgeSettings.model_dump_json)
def loaded_judges(settings: JudgeSettings) -> Judges:
    return load_judges(settings)


def _rows(records: Any) -> Iterable[object]:
    if hasattr(records, "iter_rows"):  # Polars.
        return list(records.iter_rows(named=True))
    if hasattr(records, "iloc"):  # pandas, whose JSON has no NaT or arrays.
        options = {"date_format": "iso", "double_precision": 15, "default_handler": repr}
        return list(json.loads(records.to_json(orient="records", **options)))
    rows: Iterable[object] = records
    return rows


def _line(record: Event | Rejection, judgements: Iterator[Judgement], own: Iterable[str]) -> dict[str, Any]:
    """An event takes the next of the judgements."""
    judgement, scores = None, dict.fromkeys([*DIMENSIONS, *own], Score(None))
    if isinstance(record, Event):
        judgement = next(judgements)
        scores = {name: judgement.scores[name] for name in DIMENSIONS} | given_scores(record, own)
    reasons = {dimension: each.reason for dimension, each in scores.items() if each.reason}
    reason = "; ".join(f"{dimension}: {reason}" for dimension, reason in reasons.items()) or None
    return {
        "id": record.id,
        "status": "scored" if judgement else "rejected",
        "reason": record.reason if isinstance(record, Rejection) else reason,
        "refusal": judgement.refusal if judgement else None,
        "scores": {dimension: each.value for dimension, each in scores.items()},
        "null_reasons": {name: reason for name, reason in reasons.items() if scores[name].value is None},
        "unsupported": [asdict(claim) for each in scores.values() for claim in each.unsupported],
    }
