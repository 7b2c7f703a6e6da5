"""Rejected records by reason, with the settings that would mend them, and retrying them."""

import re
from collections import Counter
from contextlib import closing
from typing import Any, get_args

from sqlite_utils import Database

from monitor.config import Settings
from monitor.config.events import EventField
from monitor.pipeline.retry_rejects import Retry, retry_rejects
from monitor.store.database import open_database
from monitor.store.intake import rejects

_REASONS_SHOWN = 20
# What differs between records with one fault: the names of their fields, and where their JSON broke.
_PARTICULARS = re.compile(r"(?<=fields seen) \(.*\)| at character \d+|(?<=byte) \d+")
_SETTING = re.compile(r"\b(?:events|source|judges)(?:\.[a-z_]+)+")
_FIELD = re.compile(rf"({'|'.join(get_args(EventField))})\b")


def reject_groups(db: Database, app: str | None) -> list[dict[str, Any]]:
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
