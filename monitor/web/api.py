"""The JSON API."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

from aiohttp import web
from sqlite_utils import Database

from monitor.analysis.cases.export import MEDIA_TYPES, encode
from monitor.analysis.to_json import drift_json, record_json, to_json
from monitor.config import Settings
from monitor.errors import InputError
from monitor.events.event import Rejection
from monitor.labels.messages import UNNAMED, parse_labels
from monitor.labels.record import record_labels, undo_last
from monitor.pipeline.admission import Receipt
from monitor.pipeline.retry_rejects import Retry
from monitor.store.intake import apps
from monitor.store.labels import Label
from monitor.times import iso
from monitor.web.auth.access import CALLER, annotator_name
from monitor.web.auth.tokens import Role, Token
from monitor.web.bodies import read_body, read_object, split_records
from monitor.web.labelling.disagreements import DisagreementParameters, disagreements
from monitor.web.routes import BACKEND, Routes
from monitor.web.views import answers, findings, incidents
from monitor.web.views.labelling import QueueParameters, draw_enough, queue
from monitor.web.views.overview import OverviewParameters, overview
from monitor.web.views.parameters import Asked, Parameters, PersonParameters, read_parameters
from monitor.web.views.pipeline import pipeline_state, retry_all
from monitor.web.views.scope import Scope, run_view

routes = Routes()

_SAMPLED_OUT = "it was sampled out, as traffic outruns the judges"


def _view(
    route: str,
    role: Role,
    view: Callable[..., Any],
    kind: type[Parameters] = Parameters,
    shape: Callable[[Any], object] = lambda found: found,
) -> None:
    method, path = route.split()

    @routes.add(method, path, role)
    async def handle(request: web.Request) -> web.Response:
        asked = await _asked(request, kind)
        return await _json(await _run(request, lambda *arguments: shape(view(*arguments)), asked))


def _with_trend(report: incidents.IncidentDetails) -> dict[str, Any]:
    trend = {
        signal: [{"time": iso(time), "value": value} for time, value in points]
        for signal, points in report.trend.items()
    }
    return {**to_json(report), "trend": trend}


_view("GET /v1/overview", "read", overview, OverviewParameters)
_view("GET /v1/incidents", "read", incidents.latest_incidents, shape=lambda found: {"incidents": found})
_view("GET /v1/incident", "read", incidents.incident_report, incidents.IncidentParameters, _with_trend)
_view("GET /v1/answers", "read", answers.worst_answers, answers.AnswersParameters, record_json)
_view("GET /v1/documents", "read", findings.documents, findings.DocumentsParameters)
_view("GET /v1/event", "read", answers.one_event, answers.EventParameters)
_view("GET /v1/drift", "read", findings.drift, shape=drift_json)
_view("GET /v1/evaluators", "read", findings.opinions, PersonParameters)
_view("GET /v1/baselines", "read", findings.baseline_versions, shape=lambda found: {"baselines": found})
_view("POST /v1/baselines/set", "admin", findings.choose_period, findings.PeriodParameters)
_view("POST /v1/baselines/accept", "admin", findings.accept_new_normal, findings.AcceptParameters)
_view("GET /v1/labels/next", "label", queue, QueueParameters)
_view("GET /v1/labels/disagreements", "label", disagreements, DisagreementParameters)
_view("POST /v1/labels/draw", "label", draw_enough, shape=lambda drawn: {"drawn": drawn})


@routes.post("/v1/events", "ingest")
async def post_events(request: web.Request) -> web.Response:
    records = await asyncio.to_thread(split_records, await read_body(request))
    receipts = [_as_sent(each) for each in await request.app[BACKEND].submit(records)]
    counts = Counter(receipt.status for receipt in receipts)
    totals = {status: counts[status] for status in ("accepted", "duplicate", "rejected")}
    # A sender that looks at the status alone should still notice a broken mapping.
    all_rejected = receipts and counts["rejected"] == len(receipts)
    return await _json(totals | {"receipts": receipts}, status=422 if all_rejected else 200)


@routes.post("/v1/labels", "label")
async def post_labels(request: web.Request) -> web.Response:
    backend = request.app[BACKEND]
    given = await asyncio.to_thread(_labels_in, await read_body(request), backend.settings, request[CALLER])
    recorded = to_json(await backend.store.run(record_labels, given))
    del recorded["reference"], recorded["new_rows"]  # Only `gold import` adds reference gold.
    return await _json(recorded)


@routes.post("/v1/labels/undo", "label")
async def undo_labels(request: web.Request) -> web.Response:
    asked = await _asked(request, QueueParameters)
    backend, annotator = request.app[BACKEND], annotator_name(request[CALLER], asked.annotator)
    undone = await backend.store.run(undo_last, backend.settings, annotator, app=asked.app or None)
    rows = [{"app": e.app, "id": e.event_id, "dimension": e.dimension, "value": e.value} for e in undone]
    return await _json({"undone": rows})


@routes.get("/v1/status", "read")
async def get_status(request: web.Request) -> web.Response:
    return await _json(await _pipeline(request))


@routes.get("/v1/alert", "read")
async def get_alert(request: web.Request) -> web.Response:
    asked = await _asked(request, incidents.AlertParameters)
    _, report = await run_view(request, incidents.alert_report, asked)
    pipeline = await _pipeline(request) if report.about_pipeline else None
    return await _json(_with_trend(report) | {"pipeline": pipeline})


@routes.get("/v1/export", "read")
async def export_answers(request: web.Request) -> web.Response:
    asked = await _asked(request, answers.ExportParameters)
    rows = await _run(request, answers.exported_answers, asked)
    return web.Response(
        body=await asyncio.to_thread(lambda: b"".join(encode(rows, asked.format, asked.fields))),
        content_type=MEDIA_TYPES[asked.format],
        headers={"Content-Disposition": f'attachment; filename="answers.{asked.format}"'},
    )


@routes.post("/v1/rejects/retry", "admin")
async def retry_rejects(request: web.Request) -> web.Response:
    asked = await _asked(request, Parameters)
    outcomes = await asyncio.to_thread(retry_all, request.app[BACKEND].settings, asked.app or None)
    return await _json({name.replace(" ", "_"): outcomes[name] for name in get_args(Retry)})


def _as_sent(receipt: Receipt) -> Receipt:
    """An event that was sampled out counts as accepted, so that no sender tries it again."""
    return Receipt(receipt.id, "accepted", _SAMPLED_OUT) if receipt.status == "sampled_out" else receipt


async def _asked(request: web.Request, kind: type[Asked]) -> Asked:
    """The parameters in the address and, for a POST, in the body."""
    fields = (
        await asyncio.to_thread(read_object, await read_body(request)) if request.method == "POST" else {}
    )
    return read_parameters(kind, {**request.query, **fields}, strict=True)


async def _run(request: web.Request, view: Callable[..., Any], asked: Parameters) -> Any:
    def checked_view(db: Database, scope: Scope, _: Parameters) -> Any:
        if asked.app and request.method != "POST":
            apps.named(db, asked.app)
        return view(db, scope, asked)

    annotator = annotator_name(request[CALLER], getattr(asked, "annotator", None))
    return (await run_view(request, checked_view, asked, annotator))[1]


async def _pipeline(request: web.Request) -> dict[str, Any]:
    state = await pipeline_state(request)
    return record_json(state | {"rejects": list(map(record_json, state["rejects"]))})


def _labels_in(body: bytes, settings: Settings, caller: Token) -> list[Label]:
    given = []
    for number, message in enumerate(split_records(body), 1):
        found = parse_labels(message, own=settings.own_dimensions)
        if isinstance(found, Rejection):
            raise InputError(f"nothing was stored, as message {number} is no label: {found.reason}")
        for label in found:
            person = None if label.annotator == UNNAMED else label.annotator
            given.append(replace(label, annotator=annotator_name(caller, person)))
    return given


async def _json(value: object, status: int = 200) -> web.Response:
    text = await asyncio.to_thread(lambda: json.dumps(to_json(value)))
    return web.json_response(text=text, status=status)
