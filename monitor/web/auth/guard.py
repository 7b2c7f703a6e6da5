"""What every request to the page and the API passes through: access, errors and security headers."""

import logging
import sqlite3
import traceback
from collections.abc import Collection, Mapping

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from monitor.errors import InputError, MonitorError, NotFoundError
from monitor.events.values import BadRecordError, TooLargeError
from monitor.store.damage import damage_report
from monitor.web import otlp
from monitor.web.auth.access import ACCESS, CALLER, RefusalError, require
from monitor.web.auth.tokens import Role
from monitor.web.rendering import page
from monitor.web.routes import QueueFullError

log = logging.getLogger(__name__)

API_PREFIX = "/v1/"
_RETRY_SECONDS = "5"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def guard(roles: Mapping[Handler, Role | None], unguarded: Collection[object]) -> Middleware:
    """The middleware. A handler that is in neither `roles` nor `unguarded` is for admins only."""

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        route = request.match_info
        if route.handler in unguarded:
            return await handler(request)
        try:
            access = request.app[ACCESS]
            access.check_site(request)
            if caller := access.caller(request):
                request[CALLER] = caller
            if not route.http_exception and (role := roles.get(route.handler, "admin")):
                require(caller, role)
            response = await handler(request)
        except Exception as error:
            response = await _error_response(request, *_status_and_message(request, error))
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return guarded


def _status_and_message(request: web.Request, error: Exception) -> tuple[int, str]:
    if report := damage_report(error):
        log.error("%s", report)
        return 503, report
    match error:
        case RefusalError():
            return error.status, str(error)
        case TooLargeError():
            return 413, f"the body is too large, as {error}"
        case BadRecordError():
            return 400, f"the body cannot be read: {error}"
        case InputError():
            return 404 if isinstance(error, NotFoundError) else 400, str(error)
        case QueueFullError():
            return 429, f"nothing was stored, as {error}: send it again later"
        case MonitorError() | sqlite3.OperationalError():
            log.warning("%s failed: %r", _route_name(request), str(error))
            return 503, f"{error}: try again later"
        case web.HTTPRequestEntityTooLarge():
            return 413, f"the body is larger than {request.client_max_size:,} bytes: send less at a time"
        case web.HTTPMethodNotAllowed():
            return 405, f"this address takes {' or '.join(sorted(error.allowed_methods))}"
        case web.HTTPException():
            return error.status, "there is no such address" if error.status == 404 else error.reason
        case web.RequestPayloadError() | ConnectionError():
            return 400, "the body was cut short, or is not encoded as its headers say"
    # The error's message is left out, as it may quote a user's text.
    where = "".join(traceback.format_tb(error.__traceback__))
    log.error("unexpected %s in %s\n%s", type(error).__name__, _route_name(request), where)
    return 500, "an unexpected error, which the daemon's log describes"


def _route_name(request: web.Request) -> str:
    resource = request.match_info.route.resource
    return resource.canonical if resource else "an unknown route"


async def _error_response(request: web.Request, status: int, message: str) -> web.StreamResponse:
    if request.path == otlp.TRACES:
        response = otlp.error_response(request, status, message)
    elif request.path.startswith(API_PREFIX):
        response = web.json_response({"error": message}, status=status)
    elif status == 401:
        wanted = request.raw_path if request.method == "GET" else "/"
        response = await page(request, "sign_in.html", status=status, next=wanted, failed=False)
    else:
        response = await page(request, "error.html", status=status, message=message)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if status in (429, 503):
        response.headers["Retry-After"] = _RETRY_SECONDS
    return response
