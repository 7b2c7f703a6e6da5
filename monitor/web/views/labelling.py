"""The labelling queue, as one person sees it: without scores or other people's labels."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from sqlite_utils import Database

from monitor.config import Settings
from monitor.errors import InputError, NotFoundError
from monitor.events.labels import definitions
from monitor.events.redaction import Redactor
from monitor.store import labels, texts
from monitor.web.views.answers import EventParameters, Texts
from monitor.web.views.parameters import Number, PersonParameters
from monitor.web.views.scope import Scope

Numbers = Annotated[tuple[Number, ...], BeforeValidator(lambda text: str(text).split(","))]


class QueueParameters(PersonParameters):
    skip: Numbers = ()
    first: Number | None = None  # Served before the others, if it is in the queue.


class CommentParameters(EventParameters):
    comment: Annotated[str, Field(max_length=2_000)] = ""

    def redacted(self, settings: Settings) -> str:
        return Redactor(settings.events).clean(self.comment.strip())


def queue(db: Database, scope: Scope, asked: QueueParameters) -> dict[str, Any]:
    """`waiting` is 0 whenever `next` is None, as programs loop on either. Only then is `held` above 0."""
    served = scope.own_queue(db).serve(skip=asked.skip, first=asked.first)
    events = texts.load_events(db, [] if served.seq is None else [served.seq])
    requests = ({"number": seq, "app": e.app, "id": e.id, "texts": Texts.of(e)} for seq, e in events.items())
    return {
        "annotator": scope.annotator,
        "waiting": served.free + served.held if events else 0,
        "held": 0 if events else served.held,
        "definitions": definitions(scope.settings),
        "guidelines": scope.settings.labels.guidelines,
        "next": next(requests, None),
    }


def event_number(db: Database, scope: Scope, asked: EventParameters) -> int:
    if not (target := labels.find_target(db, scope.app, asked.id, "traffic")):
        raise NotFoundError("that event has expired or been forgotten, so the labels were not stored")
    return target.seq


def label_value(text: str) -> int | None:
    if text not in ("0", "1", ""):
        raise InputError("a label must be 1, 0 or blank")
    return int(text) if text else None


def check_guidelines(settings: Settings) -> None:
    known = definitions(settings)
    for name in settings.labels.guidelines:
        if name not in known:
            raise InputError(f"labels.guidelines.{name} is no dimension: there are {', '.join(known)}")
