"""Whether records arrive, are read and are scored."""

from typing import Any

from aiohttp import web
from sqlite_utils import Database

from monitor.store.intake import counts, rejects
from monitor.web.routes import BACKEND
from monitor.web.views.rejects import reject_groups

_REJECTS_SHOWN = 10
_RECORD_BYTES = 1_000


async def pipeline_state(request: web.Request, app: str | None = None) -> dict[str, Any]:
    """With `app`, the counts and rejects are that app's alone."""
    rejected = await request.app[BACKEND].store.run(_latest_rejects, app)
    groups = await request.app[BACKEND].store.run(reject_groups, app)
    status = request.app[BACKEND].status  # Read here on the event loop, which is the thread that changes it.
    return {
        "problems": list(status.problems.values()),
        "evaluators_problem": status.evaluators_problem,
        "catching_up": status.catching_up,
        "counts": {
            name: counts.once_each(stored) for name, stored in status.counts.items() if app in (None, name)
        },
        "lag": status.lag,
        "pending": status.pending,
        "oldest_pending_at": status.oldest_pending,
        "sampling_probability": status.sampling_probability,
        "watermark": status.watermark,
        "last_record_at": status.last_success.get("intake"),
        "last_scored_at": status.last_success.get("scoring"),
        "last_analysed_at": status.last_success.get("analysis"),
        "device": status.device,
        "judge_versions": status.judge_versions,
        "deliveries": dict(status.deliveries),
        "rejects": rejected,
        "reject_groups": groups,
    }


def _latest_rejects(db: Database, app: str | None) -> list[dict[str, Any]]:
    return [
        {
            "app": each.app,
            "id": each.event_id,
            "kind": each.kind,
            "position": each.position,
            "reason": each.reason,
            "received_at": each.received_at,
            "record": each.raw[:_RECORD_BYTES].decode(errors="replace") if each.raw else None,  # Redacted.
        }
        for each in rejects.newest(db, app, _REJECTS_SHOWN)
    ]
