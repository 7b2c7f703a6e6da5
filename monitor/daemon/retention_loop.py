"""The loop that applies retention."""

from functools import partial

from sqlite_utils import Database

from monitor.config import Settings
from monitor.daemon.control import Control
from monitor.store import retention
from monitor.store.database import StoreThread
from monitor.times import clock

_PASS_SECONDS = 30
# Leaves the write lock to the other loops between two rounds of deletions.
_YIELD_SECONDS = 0.05
_LOG_WAIT_SECONDS = 0.5


async def apply_retention(settings: Settings, control: Control, store: StoreThread) -> None:
    def expire(db: Database) -> bool:
        more = retention.expire(
            db, settings.store, retention.believed_time(db), settings.judges.rescore_events
        )
        if not (more and settings.store.store_text):  # The log holds copies of texts that were erased.
            retention.empty_log(db, _LOG_WAIT_SECONDS)
        return more

    while control.running:
        more = await control.with_retries("retention", partial(store.run, expire))
        control.status.last_success["retention"] = clock.now()
        await control.pause(_YIELD_SECONDS if more else _PASS_SECONDS)
