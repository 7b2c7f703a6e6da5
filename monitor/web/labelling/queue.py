"""Labelling in the browser: the queue, and labels on events that someone picked."""

from collections.abc import Mapping
from typing import Literal

from aiohttp import web
from sqlite_utils import Database

from monitor.events.labels import definitions
from monitor.labels.record import record_labels, undo_last
from monitor.store import label_requests, labels
from monitor.store.database import transaction
from monitor.store.labelling import comments, drafts
from monitor.store.labels import Label
from monitor.web.labelling.naming import Page, Visit, named_view
from monitor.web.rendering import link, own_address, page
from monitor.web.routes import Routes
from monitor.web.views.labelling import (
    CommentParameters,
    Numbers,
    QueueParameters,
    draw_enough,
    event_number,
    label_value,
    progress,
    queue,
)
from monitor.web.views.parameters import Parameters, Text, read_parameters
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
@named_view
def label_page(db: Database, scope: Scope, visit: Visit) -> Page:
    asked = visit.asked(Place)
    found = queue(db, scope, asked)
    if asked.trail:
        last = [each.id for each in label_requests.candidates(db, asked.trail[-1:])]
    else:
        last = [
            each.event_id for each in labels.latest_labels(db, scope.annotator, app=scope.app, rulings=False)
        ]
    return Page(
        "labelling/queue.html",
        asked=asked,
        found=found,
        draft=drafts.get(db, found["next"]["number"], scope.annotator) if found["next"] else drafts.EMPTY,
        progress=progress(db, scope, asked),
        last_event=next(iter(last), None),
    )


@routes.get("/label/progress", "label")
async def progress_part(request: web.Request) -> web.Response:
    """The part of the queue's page that updates by itself. Unlike the page, it renews no lease."""
    scope, found = await run_view(request, progress, read_parameters(Parameters, request.query, strict=False))
    return await page(request, "labelling/progress.html", scope=scope, progress=found)


@routes.post("/label", "label")
@named_view
def save_labels(db: Database, scope: Scope, visit: Visit) -> str:
    """Stores the form's labels and comment, or skips the event if asked to or if it has neither."""
    place, event = visit.asked(Place), visit.asked(CommentParameters)
    seq, comment = event_number(db, scope, event), event.redacted(scope.settings)
    given, trail = _given(scope, event.id, visit.fields, picked=False), (*place.trail, seq)[-_KEPT:]
    is_blank = all(label.value is None for label in given)
    with transaction(db):
        if "skipping" in visit.fields or (is_blank and not comment):
            choices = {label.dimension: label.value for label in given}
            drafts.put(db, seq, scope.annotator, drafts.Draft(choices, comment))
            return place.address(scope, skip=(*place.skip, seq)[-_KEPT:], trail=trail)
        record_labels(db, given)
        comments.put(db, seq, scope.annotator, comment)
        drafts.put(db, seq, scope.annotator, drafts.EMPTY)
    return place.address(scope, trail=trail, after=is_blank and "blank")


@routes.post("/label/undo", "label")
@named_view
def undo(db: Database, scope: Scope, visit: Visit) -> str:
    asked, app = visit.asked(UndoParameters), scope.app
    given = undo_last(db, scope.settings, scope.annotator, app=app, event_id=asked.id or None, rulings=False)
    target = labels.find_target(db, app, given[0].event_id if given else asked.id, "traffic")
    return asked.address(scope, first=target and target.seq, after=target and "undo")


@routes.post("/label/picked", "label")
@named_view
def save_picked(db: Database, scope: Scope, visit: Visit) -> str:
    event = visit.asked(CommentParameters)
    event_number(db, scope, event)
    given = _given(scope, event.id, visit.fields, picked=True)
    record_labels(db, [each for each in given if each.value is not None])
    return own_address(visit.fields.get("next"))


@routes.post("/label/draw", "label")
@named_view
def draw(db: Database, scope: Scope, visit: Visit) -> str:
    asked = visit.asked(Place)
    draw_enough(db, scope, asked)
    return asked.address(scope, after="draw")


def _given(scope: Scope, event_id: str, form: Mapping[str, str], *, picked: bool) -> list[Label]:
    return [
        Label(
            app=scope.app,
            event_id=event_id,
            dimension=dimension,
            value=label_value(form[f"label.{dimension}"]),
            annotator=scope.annotator,
            picked=picked,
        )
        for dimension in definitions(scope.settings)
        if f"label.{dimension}" in form
    ]
