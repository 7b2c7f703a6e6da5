"""OTLP over HTTP, as OpenTelemetry's exporters and its Collector send it."""

import asyncio
from collections import Counter

from aiohttp import web
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service

from monitor.errors import InputError
from monitor.events.otel.otlp import Span, json_spans, protobuf_spans
from monitor.web.auth.access import RefusalError
from monitor.web.bodies import read_body, read_object
from monitor.web.routes import BACKEND, Routes

TRACES = "/v1/traces"

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_NO_ID = ""

routes = Routes()


@routes.post(TRACES, "ingest")
async def post_traces(request: web.Request) -> web.Response:
    if request.content_type not in (_JSON, _PROTOBUF):
        raise RefusalError(415, f"the Content-Type must be {_PROTOBUF} or {_JSON}")
    body = await read_body(request)
    spans = await asyncio.to_thread(_spans_in, body, request.content_type)
    sent = Counter(span.trace_id if span.has_valid_ids else _NO_ID for span in spans)
    reasons = {_NO_ID: "a span needs a trace id of 16 bytes, and a span id"} if sent[_NO_ID] else {}
    if sent.keys() - {_NO_ID}:
        receipts = await request.app[BACKEND].submit([body])
        reasons |= {each.id: each.reason for each in receipts if each.status == "rejected" and each.reason}
    # An id that is no trace's is that of the message as a whole.
    rejected = min(len(spans), sum(sent.get(key, len(spans)) for key in reasons))
    return _export_response(request, rejected, next(iter(reasons.values()), ""))


def _spans_in(body: bytes, content_type: str) -> list[Span]:
    if content_type == _PROTOBUF:
        spans = protobuf_spans(body) if body else []
    else:
        spans = json_spans(message) if (message := read_object(body)) else []
    if spans is None:
        raise InputError(f"the body is not an OTLP trace request in {content_type}: events go to /v1/events")
    return spans


def _export_response(request: web.Request, rejected: int, reason: str) -> web.Response:
    partial = service.ExportTracePartialSuccess(rejected_spans=rejected, error_message=reason)
    response = service.ExportTraceServiceResponse(partial_success=partial if rejected else None)
    if request.content_type == _JSON:
        return web.json_response(MessageToDict(response))
    return web.Response(body=response.SerializeToString(), content_type=_PROTOBUF)


def error_response(request: web.Request, status: int, message: str) -> web.Response:
    """OTLP wants a google.rpc.Status, encoded as the request was."""
    if request.content_type != _PROTOBUF:
        return web.json_response({"message": message, "error": message}, status=status)
    # Both types have their message in field 2, which saves a dependency for this one.
    body = service.ExportTracePartialSuccess(error_message=message).SerializeToString()
    return web.Response(body=body, status=status, content_type=_PROTOBUF)
