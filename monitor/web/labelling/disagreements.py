"""The page of disagreements, as one person may see them, and settling them."""

from typing import Any, Literal

from sqlite_utils import Database

from monitor.errors import InputError
from monitor.events.labels import definitions
from monitor.labels.disagreements import Ballots, is_tied
from monitor.labels.health import LOW_KAPPA
from monitor.labels.record import events_in_order, settle
from monitor.store.database import transaction
from monitor.store.labelling import comments
from monitor.web.auth.access import RefusalError
from monitor.web.labelling.naming import Page, Visit, named_view
from monitor.web.rendering import link
from monitor.web.routes import Routes
from monitor.web.views.answers import Texts
from monitor.web.views.labelling import CommentParameters, event_number, label_value
from monitor.web.views.parameters import Number, PersonParameters, Text
from monitor.web.views.scope import Scope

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


class RulingParameters(CommentParameters, DisagreementParameters):
    dimension: Text
    value: Text = ""  # Blank takes the person's ruling back.
    replaces: Text = ""  # The signature of the ruling that the page showed, or "none".


def disagreements(db: Database, scope: Scope, asked: DisagreementParameters) -> dict[str, Any]:
    """`hidden` has the numbers of disputed events that this person still has to label."""
    ballots = Ballots(db, scope.app, definitions(scope.settings))
    disputed, to_label = ballots.disputed(), scope.own_queue(db).still_to_label()
    visible = [seq for seq in disputed if seq not in to_label]
    shown = visible[asked.offset : asked.offset + EVENTS_SHOWN]
    events = events_in_order(db, shown)
    return {
        "annotator": scope.annotator,
        "agreements": ballots.agreements(),
        "pairs": ballots.pairs(),
        "annotators": ballots.annotators(),
        "hidden": [seq for seq in disputed if seq in to_label],
        "total": len(visible),
        "tied": sum(is_tied(disputed[seq].values()) for seq in visible),
        "events": [
            {
                "number": seq,
                "id": next(iter(disputed[seq].values())).event_id,
                "texts": Texts.of(events[seq]) if seq in events else None,
                "disputes": [ballots.dispute(*each) for each in disputed[seq].items()],
            }
            for seq in shown
        ],
    }


@routes.get("/label/disagreements", "label")
@named_view
def disagreements_page(db: Database, scope: Scope, visit: Visit) -> Page:
    asked, limits = visit.asked(Place), {"LOW_KAPPA": LOW_KAPPA, "EVENTS_SHOWN": EVENTS_SHOWN}
    return Page("labelling/disagreements.html", asked=asked, found=disagreements(db, scope, asked), **limits)


@routes.post("/label/settle", "label")
@named_view
def save_ruling(db: Database, scope: Scope, visit: Visit) -> Page | str:
    """Stores nothing if there is a ruling that the person has yet to see, and shows that instead."""
    asked = visit.asked(RulingParameters)
    if asked.dimension not in (known := definitions(scope.settings)):
        raise InputError(f"there is no such dimension: there are {', '.join(known)}")
    value = label_value(asked.value)
    with transaction(db):
        seq = event_number(db, scope, asked)
        if seq in scope.own_queue(db).still_to_label():
            raise RefusalError(409, "this event waits for your own label: give that first")
        standing = Ballots(db, scope.app, [asked.dimension]).ruling(asked.dimension, seq)
        is_unseen = standing and asked.replaces not in ("", standing.signature)
        # The same ruling again is a double click.
        is_repeat = standing and (standing.annotator, standing.value) == (scope.annotator, value)
        if is_unseen and value is not None and not is_repeat:
            return Page("labelling/overrule.html", status=409, asked=asked, standing=standing)
        settle(db, scope.app, asked.id, asked.dimension, value, scope.annotator)
        comment = "" if value is None else asked.redacted(scope.settings)
        comments.put(db, seq, scope.annotator, comment, asked.dimension)
    done = {"ruled": _RULINGS[asked.value], "dimension": asked.dimension, "event": seq}
    return link("/label/disagreements", app=scope.app, offset=asked.offset, **done) + "#ruled"
