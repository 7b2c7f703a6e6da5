"""Storing, undoing and settling labels, and the queue of events that a person is asked to label."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sqlite_utils import Database

from monitor.config import Settings, seconds
from monitor.events.event import Event
from monitor.events.labels import definitions
from monitor.labels.serving import AnnotatorQueue
from monitor.store import label_requests, labels, texts
from monitor.store.database import transaction
from monitor.store.intake import queue
from monitor.store.labelling import comments, drafts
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
