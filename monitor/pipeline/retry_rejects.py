"""Queueing rejected records again, for example after the field mapping was corrected."""

from collections import Counter
from typing import Literal

from sqlite_utils import Database

from monitor.config import Settings
from monitor.events.event import Rejection
from monitor.pipeline.admission import Admission
from monitor.sources.source import Chunk, Record
from monitor.store.database import transaction
from monitor.store.intake import counts, queue, rejects
from monitor.store.intake.rejects import Reject
from monitor.times import clock

Retry = Literal["queued", "still rejected", "not kept", "no room"]

_AT_ONCE = 200


def retry_rejects(db: Database, settings: Settings, app: str | None) -> Counter[Retry]:
    admission = Admission(settings)
    outcomes: Counter[Retry] = Counter()
    last, end = 0, rejects.last_number(db)  # A record that is rejected anew is not tried twice.
    while batch := rejects.between(db, last, end, app, _AT_ONCE):
        last = max(batch)
        room = settings.queue.capacity - queue.depth(db).events
        with transaction(db):
            for number, reject in batch.items():
                if reject.kind != "label":
                    outcome = _retry(db, admission, number, reject) if room > 0 else "no room"
                    outcomes[outcome] += 1
                    room -= outcome == "queued"
    return outcomes


def _retry(db: Database, admission: Admission, number: int, reject: Reject) -> Retry:
    if reject.seq is not None and queue.requeue(db, reject.seq):
        records = []
    elif reject.raw is None:
        return "not kept"
    else:
        record = Record(
            raw=reject.raw,
            stream="rejects",
            position=reject.position,
            id=reject.event_id,
            app=reject.app,
            timestamp=reject.timestamp,
        )
        if isinstance(parsed := admission.read(record, clock.now()), Rejection):
            rejects.set_reason(db, number, parsed.reason)
            return "still rejected"
        records = [record]
    if not rejects.remove(db, number):
        return "not kept"  # Another retry, or `forget`, has just taken it.
    if reject.kind == "traffic":
        counts.add(db, {(reject.app, "retried"): 1})
    receipts = admission.admit(db, Chunk(records)).receipts
    return "still rejected" if any(receipt.status == "rejected" for receipt in receipts) else "queued"
