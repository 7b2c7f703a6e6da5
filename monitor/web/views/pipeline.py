"""Whether records arrive, are read and are scored, and why some are rejected."""

import re
from collections import Counter
from contextlib import closing
from typing import Any, get_args

from aiohttp import web
from sqlite_utils import Database

from monitor.config import Settings
from monitor.config.events import EventField
from monitor.pipeline.retry_rejects import Retry, retry_rejects
from monitor.store.database import open_database
from monitor.store.intake import counts, rejects
from monitor.web.routes import BACKEND

_REJECTS_SHOWN = 10
_RECORD_BYTES = 1_000
_REASONS_SHOWN = 20
# What differs between records with one fault: the names of their fields, and where their JSON broke.
_PARTICULARS = re.compile(r"(?<=fields seen) \(.*\)| at character \d+|(?<=byte) \d+")
_SETTING = re.compile(r"\b(?:events|source|judges)(?:\.[a-z_]+)+")
_FIELD = re.compile(rf"({'|'.join(get_args(EventField))})\b")


async def pipeline_state(request: web.Request, app: str | None = None) -> dict[str, Any]:
    """With `app`, the counts and rejects are that app's alone."""
    rejected = await request.app[BACKEND].store.run(_latest_rejects, app)
    groups = await request.app[BACKEND].store.run(_reject_groups, app)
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


def _reject_groups(db: Database, app: str | None) -> list[dict[str, Any]]:
    """The commonest reasons among the stored rejects. Without settings, only the sender can mend one."""
    counts: Counter[tuple[str, str]] = Counter()
    for kind, reason, records in rejects.count_by_reason(db, app):
        counts[kind, general_reason(reason)] += records
    return [
        {"reason": reason, "kind": kind, "records": records, "settings": _settings_for(kind, reason)}
        for (kind, reason), records in counts.most_common(_REASONS_SHOWN)
    ]


def general_reason(reason: str) -> str:
    return _PARTICULARS.sub("", reason)


def _settings_for(kind: str, reason: str) -> list[str]:
    # A reason that starts with a field says that the wrong value was found there.
    field = _FIELD.match(reason) if kind != "label" else None
    return [f"events.fields.{field[1]}"] if field else list(dict.fromkeys(_SETTING.findall(reason)))


def retry_all(settings: Settings, app: str | None) -> Counter[Retry]:
    """Has a connection of its own, as it can take many seconds and the pages share one."""
    with closing(open_database(settings.store.path)) as db:
        return retry_rejects(db, settings, app)
