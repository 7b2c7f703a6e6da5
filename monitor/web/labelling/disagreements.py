"""The page of disagreements."""

from typing import Literal

from aiohttp import web

from monitor.labels.health import LOW_KAPPA
from monitor.web.labelling.naming import Visit, with_name
from monitor.web.rendering import link, page, redirect
from monitor.web.routes import Routes
from monitor.web.views.disagreements import (
    EVENTS_SHOWN,
    DisagreementParameters,
    RulingParameters,
    disagreements,
    give_ruling,
)
from monitor.web.views.parameters import Number, Text
from monitor.web.views.scope import run_view

routes = Routes()

_RULINGS = {"1": "yes", "0": "no", "": "undone"}


class Place(DisagreementParameters):
    """With the ruling that the person has just given."""

    ruled: Literal["yes", "no", "undone"] | None = None
    dimension: Text = ""
    event: Number | None = None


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
async def settle(visit: Visit) -> web.Response:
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
