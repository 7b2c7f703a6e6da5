"""The HTML pages, apart from those for labelling."""

import asyncio
from collections import Counter
from collections.abc import Callable, MutableMapping
from dataclasses import replace
from functools import partial
from secrets import token_hex
from typing import Any

from aiohttp import web
from sqlite_utils import Database

from monitor.pipeline.retry_rejects import Retry
from monitor.web.auth.access import CALLER, RefusalError, require
from monitor.web.bodies import read_form
from monitor.web.labelling.naming import Visit, named_view
from monitor.web.rendering import link, page, redirect
from monitor.web.routes import BACKEND, Routes
from monitor.web.views import findings
from monitor.web.views.answers import AnswersParameters, EventParameters, one_event, worst_answers
from monitor.web.views.incidents import AlertParameters, IncidentParameters, alert_report, incident_report
from monitor.web.views.overview import OverviewParameters, overview
from monitor.web.views.parameters import Asked, Parameters, Text, read_parameters
from monitor.web.views.pipeline import pipeline_state, retry_all
from monitor.web.views.scope import Scope, run_view, scope_of

routes = Routes()

RETRIES = web.AppKey[MutableMapping[tuple[str, str], asyncio.Task[Counter[Retry]]]]("retries")


class RetryParameters(Parameters):
    form: Text = ""  # New each time that the form is shown.


class AcceptanceParameters(Parameters):
    outdated: Text = ""  # The baseline was replaced after the last form was shown.


async def _view_page(
    template: str, view: Callable[..., Any], kind: type[Asked], request: web.Request
) -> web.Response:
    asked = read_parameters(kind, request.query, strict=False)
    scope, found = await run_view(request, view, asked)
    return await page(request, template, scope=scope, asked=asked, found=found)


def _view(path: str, view: Callable[..., Any], kind: type[Parameters] = Parameters) -> None:
    """The template is named after the end of the path."""
    routes.get(path, "read")(partial(_view_page, f"{path.rpartition('/')[2]}.html", view, kind))


_view("/answers", worst_answers, AnswersParameters)
_view("/event", one_event, EventParameters)
_view("/documents", findings.documents, findings.DocumentsParameters)
_view("/drift", findings.drift)
_view("/evaluators", findings.opinions)
_view("/baseline", findings.baseline_versions)
_view("/baseline/accept", findings.preview_acceptance, AcceptanceParameters)


@routes.get("/", None)
async def overview_page(request: web.Request) -> web.Response:
    caller = request.get(CALLER)
    if caller and caller.may("label") and not caller.may("read"):
        return redirect(link("/label", app=request.query.get("app")))
    require(caller, "read")
    return await _view_page("overview.html", overview, OverviewParameters, request)


@routes.get("/alert", "read")
async def alert_page(request: web.Request) -> web.Response:
    asked = read_parameters(AlertParameters, request.query, strict=False)
    scope, report = await run_view(request, alert_report, asked)
    pipeline = await _pipeline_of(request, scope) if report.about_pipeline else {"pipeline": None}
    drift = (await run_view(request, findings.drift, asked))[1] if report.name == "RagQueryDrift" else None
    return await page(request, "alert.html", scope=scope, found=report, drift=drift, **pipeline)


@routes.get("/incident", "read")
async def incident_page(request: web.Request) -> web.Response:
    asked = read_parameters(IncidentParameters, request.query, strict=False)
    scope, report = await run_view(request, incident_report, asked)
    return await page(request, "incident.html", scope=replace(scope, app=report.incident.app), found=report)


@routes.get("/pipeline", "read")
async def pipeline_page(request: web.Request) -> web.Response:
    scope = await scope_of(request, read_parameters(Parameters, request.query, strict=False))
    return await page(request, "pipeline.html", scope=scope, **await _pipeline_of(request, scope))


@routes.post("/pipeline/retry", "admin")
async def retry_page(request: web.Request) -> web.Response:
    """A form that is sent twice, as by a double click, gets the outcome of the first time."""
    asked = read_parameters(RetryParameters, await read_form(request), strict=False)
    retries, settings = request.app[RETRIES], request.app[BACKEND].settings
    key = (asked.app, asked.form or token_hex(8))
    if key not in retries:
        retries[key] = asyncio.create_task(asyncio.to_thread(retry_all, settings, asked.app or None))
    return await page(request, "retried.html", asked=asked, outcomes=await asyncio.shield(retries[key]))


@routes.post("/baseline/set", "admin")
@named_view
def set_baseline(db: Database, scope: Scope, visit: Visit) -> str:
    findings.choose_period(db, scope, visit.asked(findings.PeriodParameters))
    return link("/baseline", app=scope.app)


@routes.post("/baseline/accept", "admin")
@named_view
def accept_baseline(db: Database, scope: Scope, visit: Visit) -> str:
    try:
        findings.accept_new_normal(db, scope, visit.asked(findings.AcceptParameters))
    except RefusalError:  # Someone has replaced the baseline meanwhile.
        return link("/baseline/accept", app=scope.app, outdated=1)
    return link("/baseline", app=scope.app)


async def _pipeline_of(request: web.Request, scope: Scope) -> dict[str, Any]:
    """All apps' unless the address names one of several, as an unreadable record may name no app."""
    app = scope.app if request.query.get("app") and scope.apps[1:] else None
    return {"pipeline": await pipeline_state(request, app), "retry": {"app": app or "", "form": token_hex(8)}}
