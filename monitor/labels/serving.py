"""Sharing the queue among people, by leasing each event to whoever was served it."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlite_utils import Database

from monitor.config import seconds
from monitor.config.analysis import LabelSettings
from monitor.store import label_requests
from monitor.store.database import transaction
from monitor.store.label_requests import OpenRequest
from monitor.store.labelling import leases
from monitor.times import clock


@dataclass(frozen=True, slots=True)
class Served:
    seq: int | None
    free: int  # Events that this person could be served now, this one included.
    held: int  # Events that need their label unless the people who hold them give theirs.


@dataclass(frozen=True, slots=True)
class AnnotatorQueue:
    """Leases an app's events to one annotator, in the queue's random order."""

    db: Database
    settings: LabelSettings
    app: str
    annotator: str

    def serve(self, *, skip: Collection[int] = (), first: int | None = None) -> Served:
        """Leases the next event in place of the last. Asked again, it renews that lease."""
        with transaction(self.db):
            waiting = [each for each in self.waiting() if each.seq not in skip]
            on_screen, in_sheet = self.leased(in_sheet=False), self.leased(in_sheet=True)
            free = [each.seq for each in waiting if not each.held or each.seq in on_screen]
            held = len(waiting) - len(free)
            if first in on_screen and first not in free:  # Taken back after others had decided it.
                free.append(first)
            seq = min(
                free, key=lambda each: (each != first, each not in on_screen, each in in_sheet), default=None
            )
            self.put_on_screen(seq)
        return Served(seq, len(free), held)

    def put_on_screen(self, seq: int | None) -> None:
        leases.release(self.db, self.app, self.annotator, in_sheet=False)
        self._grant([] if seq is None else [seq], self.settings.lease, in_sheet=False)

    def fill_sheet(self, rows: int) -> list[int]:
        """Leases events for a spreadsheet, starting with those left from this person's last one."""
        with transaction(self.db):
            left = self.leased(in_sheet=True)
            free = [each.seq for each in self.waiting() if not each.held]
            seqs = sorted(free, key=lambda each: each not in left)[:rows]
            self._grant(seqs, self.settings.sheet_lease, in_sheet=True)
        return seqs

    def return_sheet(self) -> None:
        leases.release(self.db, self.app, self.annotator, in_sheet=True)

    def leased(self, *, in_sheet: bool) -> set[int]:
        return leases.held_by(self.db, self.app, self.annotator, in_sheet=in_sheet, now=clock.now())

    def waiting(self) -> list[OpenRequest]:
        return label_requests.open_requests(
            self.db, self.app, self.annotator, max_wait=seconds(self.settings.max_wait), now=clock.now()
        )

    def still_to_label(self) -> set[int]:
        """The events whose votes this person must not see yet."""
        return (
            {each.seq for each in self.waiting()} | self.leased(in_sheet=False) | self.leased(in_sheet=True)
        )

    def _grant(self, seqs: list[int], duration: str, *, in_sheet: bool) -> None:
        now = clock.now()
        leases.expire(self.db, now)
        leases.grant(self.db, seqs, self.annotator, in_sheet=in_sheet, expires_at=now + seconds(duration))
