"""Storing, undoing and settling labels, and the queue of events that a person is asked to label."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from sqlite_utils import Database

from monitor.config import Settings, seconds
from monitor.config.analysis import LabelSettings
from monitor.events.event import Event
from monitor.events.labels import definitions
from monitor.store import label_requests, labels, texts
from monitor.store.database import transaction
from monitor.store.intake import queue
from monitor.store.label_requests import OpenRequest
from monitor.store.labelling import comments, drafts, leases
from monitor.store.labels import Label
from monitor.times import clock


@dataclass(frozen=True, slots=True)
class Recorded:
    """How many labels were stored, by their use. `new_rows` counts events instead."""

    live: int = 0
    reference: int = 0
    unused: int = 0  # Given by a model, or on events that were not drawn at random.
    waiting: int = 0  # For an event that has not arrived.
    unchanged: int = 0
    replaced: int = 0  # New labels that replace the same annotator's earlier one.
    new_rows: int = 0  # Rows of reference gold that were queued for the judges.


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


def record_labels(db: Database, given: Sequence[Label], *, reference: Iterable[Event] = ()) -> Recorded:
    """Stores labels, and the reference rows that some are about: all or nothing, and nothing twice.

    A label may come before its event. May be called inside a transaction.
    """
    with transaction(db):
        new_rows = queue.enqueue_gold(db, reference)
        added = labels.append_labels(db, given, clock.now())
    uses = [_use(db, label) for label, _ in added]
    return Recorded(
        **{use: uses.count(use) for use in set(uses)},
        unchanged=len(given) - len(added),
        replaced=sum(earlier is not None for _, earlier in added),
        new_rows=new_rows,
    )


def _use(db: Database, label: Label) -> str:
    if label.by_model or label.picked:
        return "unused"
    if label.kind == "gold":
        return "reference"
    target = labels.find_target(db, label.app, label.event_id, "traffic")
    return "waiting" if target is None else "live" if target.drawn else "unused"


def next_requests(
    db: Database,
    settings: Settings,
    annotator: str,
    *,
    app: str | None = None,
    limit: int | None = 1,
) -> dict[int, Event]:
    """What this person should label next, by row number, without any score or what others hold."""
    max_wait = seconds(settings.labels.max_wait)
    waiting = label_requests.open_requests(db, app, annotator, max_wait=max_wait, now=clock.now())
    return events_in_order(db, [each.seq for each in waiting if not each.held][:limit])


def events_in_order(db: Database, seqs: Sequence[int]) -> dict[int, Event]:
    """The events without their scores, which would sway a label."""
    events = texts.load_events(db, seqs)
    return {seq: replace(events[seq], scores={}) for seq in seqs if seq in events}


def undo_last(
    db: Database,
    settings: Settings,
    annotator: str,
    *,
    app: str | None = None,
    event_id: str | None = None,
    rulings: bool = True,
) -> list[Label]:
    """Takes back, and returns, this person's labels on their last event, which is leased to them again.

    They stay as a draft, with the comment. An event left blank has no labels, so only its id finds it.
    """
    with transaction(db):
        given = labels.latest_labels(db, annotator, app=app, event_id=event_id, rulings=rulings)
        record_labels(db, [replace(label, value=None) for label in given])
        app, event_id = (given[0].app, given[0].event_id) if given else (app, event_id)
        if not (app and event_id and (target := labels.find_target(db, app, event_id, "traffic"))):
            return given
        comment = comments.on_event(db, target.seq).get((annotator, comments.OWN_LABELS), "")
        if given or comment:
            votes = {label.dimension: label.value for label in given if not label.settles}
            choices = {name: votes.get(name) for name in definitions(settings)}
            drafts.put(db, target.seq, annotator, drafts.Draft(choices, comment))
            comments.put(db, target.seq, annotator, "")
            AnnotatorQueue(db, settings.labels, app, annotator).put_on_screen(target.seq)
    return given


def settle(db: Database, app: str, event_id: str, dimension: str, value: int | None, annotator: str) -> None:
    """Decides a live event's label, whatever the others say. Their disagreement still counts in kappa."""
    ruling = Label(
        app=app, event_id=event_id, dimension=dimension, value=None, annotator=annotator, settles=True
    )
    with transaction(db):
        # The newest ruling is in force, so one that repeats the person's earlier ruling is given anew.
        record_labels(db, [ruling, replace(ruling, value=value)])
