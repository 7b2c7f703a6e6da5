"""Whether records arrive, are read and are scored."""

from collections.abc import Mapping
from dataclasses import dataclass

from aiohttp import web
from sqlite_utils import Database

from monitor.metrics.status import Delivery
from monitor.store.intake import counts, rejects
from monitor.web.routes import BACKEND
from monitor.web.views.rejects import RejectGroup, reject_groups

_REJECTS_SHOWN = 10
_RECORD_BYTES = 1_000


@dataclass(frozen=True, slots=True, kw_only=True)
class Rejected:
    app: str
    id: str
    kind: str
    position: str
    reason: str
    received_at: float
    record: str | None  # The start of the redacted record. None once expired.


@dataclass(frozen=True, slots=True, kw_only=True)
class Pipeline:
    problems: list[str]
    evaluators_problem: str | None
    catching_up: bool
    counts: Mapping[str, Mapping[str, int]]  # By app, then outcome.
    lag: Mapping[str, int]
    pending: int
    oldest_pending_at: float | None
    sampling_probability: float
    watermark: float | None
    last_record_at: float | None
    last_scored_at: float | None
    last_analysed_at: float | None
    device: str | None
    judge_versions: Mapping[str, str]
    deliveries: Mapping[str, Delivery]  # By destination.
    rejects: list[Rejected]
    reject_groups: list[RejectGroup]


async def pipeline_state(request: web.Request, app: str | None = None) -> Pipeline:
    """With `app`, the counts and rejects are that app's alone."""
    rejected = await request.app[BACKEND].store.run(_latest_rejects, app)
    groups = await request.app[BACKEND].store.run(reject_groups, app)
    status = request.app[BACKEND].status  # Read here on the event loop, which is the thread that changes it.
    return Pipeline(
        problems=list(status.problems.values()),
        evaluators_problem=status.evaluators_problem,
        catching_up=status.catching_up,
        counts={
            name: counts.once_each(stored) for name, stored in status.counts.items() if app in (None, name)
        },
        lag=status.lag,
        pending=status.pending,
        oldest_pending_at=status.oldest_pending,
        sampling_probability=status.sampling_probability,
        watermark=status.watermark,
        last_record_at=status.last_success.get("intake"),
        last_scored_at=status.last_success.get("scoring"),
        last_analysed_at=status.last_success.get("analysis"),
        device=status.device,
        judge_versions=status.judge_versions,
        deliveries=dict(status.deliveries),
        rejects=rejected,
        reject_groups=groups,
    )


def _latest_rejects(db: Database, app: str | None) -> list[Rejected]:
    return [
        Rejected(
            app=each.app,
            id=each.event_id,
            kind=each.kind,
            position=each.position,
            reason=each.reason,
            received_at=each.received_at,
            record=each.raw[:_RECORD_BYTES].decode(errors="replace") if each.raw else None,
        )
        for each in rejects.newest(db, app, _REJECTS_SHOWN)
    ]
