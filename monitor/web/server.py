"""The HTTP server of the daemon and the worker, and the routes that both serve to machines."""

import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from cachetools import TTLCache, cached
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from monitor.config.daemon import ADDRESS_FILE_VARIABLE, split_address
from monitor.errors import InputError
from monitor.metrics.status import LiveStatus

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_WARNINGS = 60
_GRPC = (
    "a client spoke HTTP/2, as an OTLP exporter does that is left at gRPC: "
    "set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf for it, or use an exporter for OTLP over HTTP"
)


def _in_place_of_traceback(warn: Callable[[str], None], record: logging.LogRecord) -> bool:
    """A filter that puts a line in place of aiohttp's traceback for a request that is not HTTP/1."""
    error = record.exc_info[1] if record.exc_info else None
    if not isinstance(error, HttpProcessingError):
        return True
    is_http2 = "PRI" in error.message or "HTTP/2" in error.message
    warn(_GRPC if is_http2 else f"a request was not valid HTTP ({type(error).__name__})")
    return False


@asynccontextmanager
async def serving(application: web.Application, listen: str) -> AsyncIterator[str]:
    """Serves the application and yields its URL, with the real port if `listen` names port 0."""
    host, port = split_address(listen)
    errors = log.getChild("requests")
    warn = cached(TTLCache(100, _SECONDS_BETWEEN_WARNINGS))(log.warning)  # Exporters retry often.
    errors.filters = [partial(_in_place_of_traceback, warn)]
    runner = web.AppRunner(application, logger=errors, access_log=None, shutdown_timeout=5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise InputError(
                f"cannot listen on {listen} ({error.strerror}): name another with --listen"
            ) from None
        address = f"{listen.rpartition(':')[0]}:{runner.addresses[0][1]}"
        _tell_health_check(address)
        yield f"http://{address}"
    finally:
        await runner.cleanup()


def _tell_health_check(address: str) -> None:
    if file := os.environ.get(ADDRESS_FILE_VARIABLE):
        try:
            Path(file).write_text(address)
        except OSError as error:
            log.warning("cannot write %s (%s): the health check goes by web.listen", file, error.strerror)


def probe_routes(status: LiveStatus, registry: CollectorRegistry) -> list[web.RouteDef]:
    """/metrics, /healthz and /readyz. None of them holds user text."""

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(
            body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4}
        )

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        if not status.problems:
            return web.Response(text="ready\n")
        return web.Response(status=503, text="".join(f"{problem}\n" for problem in status.problems.values()))

    return [web.get("/metrics", metrics), web.get("/healthz", healthy), web.get("/readyz", ready)]
