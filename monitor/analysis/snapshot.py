"""The stored results of the analysis, read at one moment. Quick, and free of scipy and torch."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

from pydantic import TypeAdapter
from sqlite_utils import Database

from monitor.analysis.reported import REPORTED, Reported
from monitor.analysis.results import (
    ALL_TRAFFIC,
    Alert,
    AlertKey,
    AlertState,
    AppBaseline,
    DriftResult,
    Estimate,
)
from monitor.analysis.unwatched import Unwatched, of_app, refused_apps
from monitor.config import Settings, seconds
from monitor.config.alert_types import REGRESSED_BY_LLM
from monitor.events.event import DEFAULT_APP
from monitor.labels.health import LabelHealth
from monitor.store import judges
from monitor.store.analysis import alerts, drift, results, rollups
from monitor.store.intake import apps, counts, queue

_ALERTS_SHOWN = 500
_SEGMENTS_EXPORTED = 20

ESTIMATES = TypeAdapter(tuple[Estimate, ...])
ALERT_STATES = TypeAdapter(tuple[AlertState, ...])
BASELINE = TypeAdapter(AppBaseline)
LABELS = TypeAdapter(LabelHealth)
UNWATCHED = TypeAdapter(tuple[Unwatched, ...])
_DRIFT = TypeAdapter(DriftResult)
Item = TypeVar("Item")


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    estimates: tuple[Estimate, ...] = ()
    reported: tuple[Reported, ...] = ()
    baselines: tuple[AppBaseline, ...] = ()
    drift: tuple[DriftResult, ...] = ()
    labels: tuple[LabelHealth, ...] = ()
    alert_states: tuple[AlertState, ...] = ()  # Every alert that could fire.
    alerts: tuple[Alert, ...] = ()  # The latest alerts that fired, oldest first.
    unwatched: tuple[Unwatched, ...] = ()
    rescoring: tuple[judges.Progress, ...] = ()
    analysed_to: Mapping[str, float] = field(default_factory=dict)  # The time of each app's newest event.
    waiting_since: float | None = None  # When the oldest event that waits for the judges arrived.
    default_window: str = ""  # The longest, which is the likeliest to have labels.

    @property
    def firing(self) -> tuple[AlertState, ...]:
        return tuple(state for state in self.alert_states if state.firing)

    @property
    def exported_states(self) -> list[AlertState]:
        """Those for metrics. Of each app's alerts on metadata values, only a few are, and open ones first."""
        states = [each for each in self.alert_states if not alerts.metadata_key(each.segment)]
        by_app: dict[str, dict[AlertKey, AlertState]] = {}
        for alert in sorted(self.alerts, key=lambda each: (each.ended_at is not None, -(each.ended_at or 0))):
            own = by_app.setdefault(alert.app, {})
            if alerts.metadata_key(alert.segment) and len(own) < _SEGMENTS_EXPORTED:
                # One that has ended reads 0, as the rules fall back on the last value while we are away.
                firing = alert.ended_at is None
                state = replace(alert.as_verdict(), firing=firing, held=alert.held, evidence=float(firing))
                own.setdefault(alert.key, state)
        return states + [state for own in by_app.values() for state in own.values()]

    def estimate(
        self, app: str, dimension: str, window: str | None = None, segment: str = ALL_TRAFFIC
    ) -> Estimate | None:
        wanted = (app, dimension, window or self.default_window, segment)
        return next((e for e in self.estimates if (e.app, e.dimension, e.window, e.segment) == wanted), None)

    def baseline(self, app: str) -> AppBaseline | None:
        return next((baseline for baseline in self.baselines if baseline.app == app), None)


def load_snapshot(db: Database, settings: Settings) -> Snapshot:
    with db.atomic():
        found = _of_all_apps(db, "estimates", ESTIMATES)
        baselines = tuple(map(BASELINE.validate_json, results.results(db, "baseline").values()))
        history = tuple(map(alert_of, alerts.recent(db, _ALERTS_SHOWN)))
        verdicts = alert_states(db) + _of_all_apps(db, "ingest", ALERT_STATES)
        snapshot = Snapshot(
            estimates=found,
            reported=_of_all_apps(db, "reported", REPORTED),
            baselines=baselines,
            drift=tuple(latest_drift(db, each.app)[0] for each in baselines),
            labels=tuple(map(LABELS.validate_json, results.results(db, "labels").values())),
            alert_states=_as_stored(verdicts, history),
            alerts=history,
            rescoring=tuple(judges.rescorings(db)),
            analysed_to={each.app: rollups.cursor(db, each.app).time for each in baselines},
            waiting_since=queue.depth(db).first_arrival,
            # The daemon may have had other settings than this reader.
            default_window=max({each.window for each in found} or settings.analysis.windows, key=seconds),
        )
        return replace(snapshot, unwatched=tuple(_unwatched(db, snapshot)))


def latest_drift(db: Database, app: str) -> tuple[DriftResult, list[int]]:
    """The latest check, and the events that were in its window."""
    result, seqs = drift.latest_check(db, app) or ({"app": app, "waiting_for": "a baseline"}, [])
    return _DRIFT.validate_python(result), seqs


def alert_states(db: Database) -> tuple[AlertState, ...]:
    """What the checks on quality last found, in every app."""
    return _of_all_apps(db, "alerts", ALERT_STATES)


def _of_all_apps(db: Database, kind: results.Kind, form: TypeAdapter[tuple[Item, ...]]) -> tuple[Item, ...]:
    return tuple(each for text in results.results(db, kind).values() for each in form.validate_json(text))


def _unwatched(db: Database, snapshot: Snapshot) -> Iterator[Unwatched]:
    segments = results.results(db, "unwatched")
    for app, outcomes in sorted(counts.by_app(db).items()):
        # Records that cannot be read name no app, so the default one may hold nothing else.
        if outcomes["scored"] or app != DEFAULT_APP:
            states = [each for each in snapshot.alert_states if each.app == app]
            yield from of_app(app, states, [each for each in snapshot.estimates if each.app == app])
            yield from UNWATCHED.validate_json(segments.get(app, "[]"))
    yield from refused_apps(apps.refused(db))


def alert_of(row: alerts.AlertRow) -> Alert:
    return Alert(**row._replace(held=bool(row.held))._asdict())


def _as_stored(verdicts: Iterable[AlertState], history: Iterable[Alert]) -> tuple[AlertState, ...]:
    """Only the alerts table says what fires. An open alert may have no verdict."""
    firing = {alert.key: alert for alert in history if alert.ended_at is None}
    states = {each.key: each for each in verdicts}
    states |= {key: alert.as_verdict() for key, alert in firing.items() if key not in states}
    for key, each in states.items():
        if each.name == "RagJudgeScoreDropped" and (llm := states.get((REGRESSED_BY_LLM, *key[1:]))):
            waiting = llm.waiting_for and f"To confirm it, {llm.model} needs {llm.waiting_for}."
            states[key] = replace(
                each, second_opinion=(waiting or llm.second_opinion) if key in firing else None
            )
    return tuple(
        replace(each, firing=True, started_at=alert.started_at, held=alert.held)
        if (alert := firing.get(key))
        else replace(each, firing=False, started_at=None)
        for key, each in states.items()
    )
