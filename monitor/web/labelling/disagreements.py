"""The page of disagreements, as one person may see them, and settling them."""

from dataclasses import dataclass
from typing import Literal

from aiohttp import web
from sqlite_utils import Database

from monitor.errors import InputError
from monitor.labels.dimensions import dimensions
from monitor.labels.disagreements import Annotator, Ballot, Ballots, Dispute, Pair, is_tied
from monitor.labels.health import LOW_KAPPA
from monitor.labels.record import events_in_order, settle
from monitor.stats.agreement import Agreement
from monitor.store.database import transaction
from monitor.store.labelling import comments
from monitor.web.auth.access import RefusalError
from monitor.web.labelling.naming import Visit, with_name
from monitor.web.rendering import link, page, redirect
from monitor.web.routes import Routes
from monitor.web.views.answers import Texts
from monitor.web.views.labelling import CommentParameters, event_number, label_value, queue_of
from monitor.web.views.parameters import Number, PersonParameters, Text
from monitor.web.views.scope import Scope, run_view

EVENTS_SHOWN = 20
routes = Routes()

_RULINGS = {"1": "yes", "0": "no", "": "undone"}


class DisagreementParameters(PersonParameters):
    offset: Number = 0


class Place(DisagreementParameters):
    """With the ruling that the person has just given."""

    ruled: Literal["yes", "no", "undone"] | None = None
    dimension: Text = ""
    event: Number | None = None


class RulingParameters(CommentParameters):
    dimension: Text
    value: Text = ""  # Blank takes the person's ruling back.
    replaces: Text = ""  # The signature of the ruling that the page showed, or "none".


@dataclass(frozen=True, slots=True, kw_only=True)
class DisputedEvent:
    number: int
    id: str
    texts: Texts | None
    disputes: list[Dispute]


@dataclass(frozen=True, slots=True, kw_only=True)
class Disagreements:
    annotator: str
    agreements: dict[str, Agreement | None]
    pairs: list[Pair]
    annotators: list[Annotator]
    hidden: list[int]  # The numbers of disputed events that this person still has to label.
    total: int
    tied: int
    events: list[DisputedEvent]


def disagreements(db: Database, scope: Scope, asked: DisagreementParameters, annotator: str) -> Disagreements:
    ballots = Ballots(db, scope.app, dimensions(settings=scope.settings))
    disputed, to_label = ballots.disputed(), queue_of(db, scope, annotator).still_to_label()
    visible = [seq for seq in disputed if seq not in to_label]
    shown = visible[asked.offset : asked.offset + EVENTS_SHOWN]
    events = events_in_order(db, shown)
    return Disagreements(
        annotator=annotator,
        agreements=ballots.agreements(),
        pairs=ballots.pairs(),
        annotators=ballots.annotators(),
        hidden=[seq for seq in disputed if seq in to_label],
        total=len(visible),
        tied=sum(is_tied(disputed[seq].values()) for seq in visible),
        events=[
            DisputedEvent(
                number=seq,
                id=next(iter(disputed[seq].values())).event_id,
                texts=Texts.of(events[seq]) if seq in events else None,
                disputes=[ballots.dispute(*each) for each in disputed[seq].items()],
            )
            for seq in shown
        ],
    )


def give_ruling(
    db: Database, scope: Scope, asked: RulingParameters, annotator: str
) -> tuple[int, Ballot | None]:
    """Returns the event's number and, if nothing was stored, the ruling that the person has yet to see."""
    if asked.dimension not in (known := dimensions(settings=scope.settings)):
        raise InputError(f"there is no such dimension: there are {', '.join(known)}")
    value = label_value(asked.value)
    with transaction(db):
        seq = event_number(db, scope, asked)
        if seq in queue_of(db, scope, annotator).still_to_label():
            raise RefusalError(409, "this event waits for your own label: give that first")
        standing = Ballots(db, scope.app, [asked.dimension]).ruling(asked.dimension, seq)
        is_unseen = standing and asked.replaces not in ("", standing.signature)
        # The same ruling again is a double click.
        is_repeat = standing and (standing.annotator, standing.value) == (annotator, value)
        if is_unseen and value is not None and not is_repeat:
            return seq, standing
        settle(db, scope.app, asked.id, asked.dimension, value, annotator)
        comment = "" if value is None else asked.redacted(scope.settings)
        comments.put(db, seq, annotator, comment, asked.dimension)
    return seq, None


@routes.get("/label/disagreements", "label")
@with_name
async def disagreements_page(visit: Visit) -> web.Response:
    asked = visit.asked(Place)
    scope, found = await run_view(visit.request, disagreements, asked, visit.annotator)
    return await page(
        visit.request,
        "labelling/disagreements.html",
        scope=scope,
        asked=asked,
        found=found,
        LOW_KAPPA=LOW_KAPPA,
        EVENTS_SHOWN=EVENTS_SHOWN,
    )


@routes.post("/label/settle", "label")
@with_name
async def save_ruling(visit: Visit) -> web.Response:
    asked, offset = visit.asked(RulingParameters), visit.asked(DisagreementParameters).offset
    scope, (seq, standing) = await run_view(visit.request, give_ruling, asked, visit.annotator)
    if standing:
        return await page(
            visit.request,
            "labelling/overrule.html",
            status=409,
            scope=scope,
            asked=asked,
            offset=offset,
            standing=standing,
        )
    done = {"ruled": _RULINGS[asked.value], "dimension": asked.dimension, "event": seq}
    return redirect(link("/label/disagreements", app=scope.app, offset=offset, **done) + "#ruled")
