"""Labelling in the browser: the queue, and labels on events that someone picked."""

from typing import Any, Literal

from aiohttp import web
from sqlite_utils import Database

from monitor.labels.record import record_labels, undo_last
from monitor.store import label_requests, labels
from monitor.store.database import transaction
from monitor.store.labelling import comments, drafts
from monitor.store.labels import Label
from monitor.web.labelling.naming import Visit, with_name
from monitor.web.rendering import link, own_address, page, redirect
from monitor.web.routes import Routes
from monitor.web.views.labelling import (
    CommentParameters,
    Numbers,
    QueueParameters,
    event_number,
    label_value,
    questions,
    queue,
)
from monitor.web.views.parameters import Parameters, Text, read_parameters
from monitor.web.views.progress import draw_enough, progress
from monitor.web.views.scope import Scope, run_view

routes = Routes()

_KEPT = 200  # Of the skips and of the trail, as both are listed in the URL.


class Place(QueueParameters):
    trail: Numbers = ()  # The events that the person has labelled or skipped on this visit, in order.
    after: Literal["blank", "undo", "draw"] | None = None  # What they have just done.

    def address(self, scope: Scope, **changes: object) -> str:
        return link("/label", **{"app": scope.app, "skip": self.skip, "trail": self.trail} | changes)


class UndoParameters(Place):
    id: Text = ""  # The page names the event, so that a double click does not undo two.


@routes.get("/label", "label")
@with_name
async def label_page(visit: Visit) -> web.Response:
    asked = visit.asked(Place)
    scope, shown = await run_view(visit.request, _screen, asked, visit.annotator)
    return await page(visit.request, "labelling/queue.html", scope=scope, asked=asked, **shown)


@routes.get("/label/progress", "label")
async def progress_part(request: web.Request) -> web.Response:
    """The part of the queue's page that updates by itself. Unlike the page, it renews no lease."""
    scope, found = await run_view(request, progress, read_parameters(Parameters, request.query, strict=False))
    return await page(request, "labelling/progress.html", scope=scope, progress=found)


@routes.post("/label", "label")
@with_name
async def save_labels(visit: Visit) -> web.Response:
    """Stores the form's labels and comment, or skips the event if asked to or if it has neither."""
    place = visit.asked(Place)
    scope, (seq, action) = await run_view(visit.request, _record, visit.asked(CommentParameters), visit)
    skip = (*place.skip, seq)[-_KEPT:] if action == "skip" else place.skip
    trail = (*place.trail, seq)[-_KEPT:]
    return redirect(place.address(scope, skip=skip, trail=trail, after=action == "blank" and action))


@routes.post("/label/undo", "label")
@with_name
async def undo(visit: Visit) -> web.Response:
    asked = visit.asked(UndoParameters)
    scope, seq = await run_view(visit.request, _undo, asked, visit.annotator)
    return redirect(asked.address(scope, first=seq, after=seq and "undo"))


@routes.post("/label/picked", "label")
@with_name
async def save_picked(visit: Visit) -> web.Response:
    await run_view(visit.request, _record_picked, visit.asked(CommentParameters), visit)
    return redirect(own_address(visit.fields.get("next")))


@routes.post("/label/draw", "label")
@with_name
async def draw(visit: Visit) -> web.Response:
    asked = visit.asked(Place)
    scope, _ = await run_view(visit.request, draw_enough, asked)
    return redirect(asked.address(scope, after="draw"))


def _screen(db: Database, scope: Scope, asked: Place, annotator: str) -> dict[str, Any]:
    found = queue(db, scope, asked, annotator)
    if asked.trail:
        last = [each.id for each in label_requests.candidates(db, asked.trail[-1:])]
    else:
        last = [each.event_id for each in labels.latest_labels(db, annotator, app=scope.app, rulings=False)]
    return {
        "found": found,
        "draft": drafts.get(db, found.next.number, annotator) if found.next else drafts.EMPTY,
        "progress": progress(db, scope, asked),
        "last_event": next(iter(last), None),
    }


def _record(
    db: Database, scope: Scope, event: CommentParameters, visit: Visit
) -> tuple[int, Literal["label", "blank", "skip"]]:
    """Returns the event's number, and what was done with it."""
    seq, comment = event_number(db, scope, event), event.redacted(scope.settings)
    given = _given(db, scope, event, visit, picked=False)
    is_blank = all(label.value is None for label in given)
    if "skipping" in visit.fields or (is_blank and not comment):
        choices = {label.dimension: label.value for label in given}
        with transaction(db):
            drafts.put(db, seq, visit.annotator, drafts.Draft(choices, comment))
        return seq, "skip"
    with transaction(db):
        record_labels(db, given)
        comments.put(db, seq, visit.annotator, comment)
        drafts.put(db, seq, visit.annotator, drafts.EMPTY)
    return seq, "blank" if is_blank else "label"


def _record_picked(db: Database, scope: Scope, event: CommentParameters, visit: Visit) -> None:
    event_number(db, scope, event)
    record_labels(
        db, [each for each in _given(db, scope, event, visit, picked=True) if each.value is not None]
    )


def _given(
    db: Database, scope: Scope, event: CommentParameters, visit: Visit, *, picked: bool
) -> list[Label]:
    return [
        Label(
            app=scope.app,
            event_id=event.id,
            dimension=dimension,
            value=label_value(visit.fields.get(f"label.{dimension}", "")),
            annotator=visit.annotator,
            picked=picked,
        )
        for dimension in questions(db, scope, event)
        if f"label.{dimension}" in visit.fields
    ]


def _undo(db: Database, scope: Scope, asked: UndoParameters, annotator: str) -> int | None:
    given = undo_last(db, scope.settings, annotator, app=scope.app, event_id=asked.id or None, rulings=False)
    target = labels.find_target(db, scope.app, given[0].event_id if given else asked.id, "traffic")
    return target.seq if target else None
