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
from monitor.analysis.to_json import drift_json, to_json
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
from monitor.web.auth.access import CALLER
from monitor.web.auth.person import annotator_name
from monitor.web.auth.tokens import Token
from monitor.web.bodies import read_body, read_object, split_records
from monitor.web.labelling.disagreements import DisagreementParameters, disagreements
from monitor.web.routes import BACKEND, Routes
from monitor.web.views import findings
from monitor.web.views.answers import (
    AnswersParameters,
    EventParameters,
    ExportParameters,
    exported_answers,
    one_event,
    worst_answers,
)
from monitor.web.views.documents import DocumentsParameters, documents
from monitor.web.views.incidents import (
    AlertParameters,
    IncidentDetails,
    IncidentParameters,
    alert_report,
    incident_report,
    latest_incidents,
)
from monitor.web.views.labelling import QueueParameters, queue
from monitor.web.views.overview import OverviewParameters, overview
from monitor.web.views.parameters import Asked, Parameters, PersonParameters, read_parameters
from monitor.web.views.pipeline import pipeline_state
from monitor.web.views.progress import draw_enough
from monitor.web.views.rejects import retry_all
from monitor.web.views.scope import Scope, run_view

routes = Routes()

_SAMPLED_OUT = "it was sampled out, as traffic outruns the judges"


def _view(
    path: str,
    view: Callable[..., Any],
    kind: type[Parameters],
    shape: Callable[[Any], object] = lambda found: found,
) -> None:
    @routes.get(path, "read")
    async def get(request: web.Request) -> web.Response:
        return await _json(await _get(request, lambda *arguments: shape(view(*arguments)), kind))


def _with_trend(report: IncidentDetails) -> dict[str, Any]:
    trend = {
        signal: [{"time": iso(time), "value": value} for time, value in points]
        for signal, points in report.trend.items()
    }
    return {**to_json(report), "trend": trend}


_view("/v1/overview", overview, OverviewParameters)
_view("/v1/incidents", latest_incidents, Parameters, lambda found: {"incidents": found})
_view("/v1/incident", incident_report, IncidentParameters, _with_trend)
_view("/v1/answers", worst_answers, AnswersParameters)
_view("/v1/documents", documents, DocumentsParameters)
_view("/v1/event", one_event, EventParameters)
_view("/v1/drift", findings.drift, Parameters, drift_json)
_view("/v1/evaluators", findings.opinions, PersonParameters)
_view("/v1/baselines", findings.baseline_versions, Parameters, lambda found: {"baselines": found})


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
    asked = await _from_body(request, QueueParameters)
    backend, annotator = request.app[BACKEND], annotator_name(request[CALLER], asked.annotator)
    undone = await backend.store.run(undo_last, backend.settings, annotator)
    rows = [{"app": e.app, "id": e.event_id, "dimension": e.dimension, "value": e.value} for e in undone]
    return await _json({"undone": rows})


@routes.get("/v1/labels/next", "label")
async def next_request(request: web.Request) -> web.Response:
    return await _json(await _get(request, queue, QueueParameters, _annotator(request)))


@routes.get("/v1/labels/disagreements", "label")
async def get_disagreements(request: web.Request) -> web.Response:
    return await _json(await _get(request, disagreements, DisagreementParameters, _annotator(request)))


@routes.post("/v1/labels/draw", "label")
async def draw_requests(request: web.Request) -> web.Response:
    _, drawn = await run_view(request, draw_enough, await _from_body(request, Parameters))
    return await _json({"drawn": drawn})


@routes.get("/v1/status", "read")
async def get_status(request: web.Request) -> web.Response:
    return await _json(await pipeline_state(request))


@routes.get("/v1/alert", "read")
async def get_alert(request: web.Request) -> web.Response:
    asked = read_parameters(AlertParameters, request.query, strict=True)
    _, report = await run_view(request, alert_report, asked)
    pipeline = await pipeline_state(request) if report.about_pipeline else None
    return await _json(_with_trend(report) | {"pipeline": pipeline})


@routes.get("/v1/export", "read")
async def export_answers(request: web.Request) -> web.Response:
    asked = read_parameters(ExportParameters, request.query, strict=True)
    rows = await _get(request, exported_answers, ExportParameters)
    return web.Response(
        body=await asyncio.to_thread(lambda: b"".join(encode(rows, asked.format, asked.fields))),
        content_type=MEDIA_TYPES[asked.format],
        headers={"Content-Disposition": f'attachment; filename="answers.{asked.format}"'},
    )


@routes.post("/v1/baselines/set", "admin")
async def set_baseline(request: web.Request) -> web.Response:
    asked = await _from_body(request, findings.PeriodParameters)
    author = annotator_name(request[CALLER], asked.annotator)
    return await _json((await run_view(request, findings.choose_period, asked, author))[1])


@routes.post("/v1/baselines/accept", "admin")
async def accept_baseline(request: web.Request) -> web.Response:
    asked = await _from_body(request, findings.AcceptParameters)
    author = annotator_name(request[CALLER], asked.annotator)
    return await _json((await run_view(request, findings.accept_new_normal, asked, author))[1])


@routes.post("/v1/rejects/retry", "admin")
async def retry_rejects(request: web.Request) -> web.Response:
    asked = await _from_body(request, Parameters)
    outcomes = await asyncio.to_thread(retry_all, request.app[BACKEND].settings, asked.app or None)
    return await _json({name.replace(" ", "_"): outcomes[name] for name in get_args(Retry)})


def _as_sent(receipt: Receipt) -> Receipt:
    """An event that was sampled out counts as accepted, so that no sender tries it again."""
    return Receipt(receipt.id, "accepted", _SAMPLED_OUT) if receipt.status == "sampled_out" else receipt


async def _get(request: web.Request, view: Callable[..., Any], kind: type[Parameters], *more: object) -> Any:
    def checked_view(db: Database, scope: Scope, asked: Parameters) -> Any:
        if asked.app:
            apps.named(db, asked.app)
        return view(db, scope, asked, *more)

    return (await run_view(request, checked_view, read_parameters(kind, request.query, strict=True)))[1]


async def _from_body(request: web.Request, kind: type[Asked]) -> Asked:
    fields = await asyncio.to_thread(read_object, await read_body(request))
    return read_parameters(kind, {**request.query, **fields}, strict=True)


def _annotator(request: web.Request) -> str:
    return annotator_name(request[CALLER], request.query.get("annotator"))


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
