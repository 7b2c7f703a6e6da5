"""Builds the daemon's web application from its route tables."""

import logging

from aiohttp import web
from cachetools import LRUCache

from monitor.config.daemon import TOKENS_VARIABLE
from monitor.web import api, assets, otlp, pages
from monitor.web.auth import session
from monitor.web.auth.access import ACCESS, Access
from monitor.web.auth.guard import guard
from monitor.web.auth.tokens import load_tokens
from monitor.web.labelling import disagreements, naming, queue, sheets
from monitor.web.routes import BACKEND, Backend
from monitor.web.server import probe_routes
from monitor.web.views.labelling import check_guidelines

log = logging.getLogger(__name__)

TABLES = (
    api.routes,
    otlp.routes,
    pages.routes,
    naming.routes,
    queue.routes,
    disagreements.routes,
    sheets.routes,
    session.routes,
)
_LEAST_BODY_LIMIT = 16_000_000


def build_application(backend: Backend) -> web.Application:
    """Raises InputError for a malformed token, or a guideline for no dimension."""
    settings = backend.settings
    check_guidelines(settings)
    access = Access(settings.web, load_tokens(settings.web))
    if access.is_off:
        log.warning(
            "off loopback the page and the API need a token, so they are off: set %s", TOKENS_VARIABLE
        )
    unguarded = [*probe_routes(backend.status, backend.registry), assets.ROUTE]
    roles = {handler: role for table in TABLES for handler, role in table.roles.items()}
    application = web.Application(
        middlewares=[guard(roles, {route.handler for route in unguarded})],
        client_max_size=max(_LEAST_BODY_LIMIT, 2 * settings.events.max_record_bytes),
        # `read_body` does it. aiohttp would go on unpacking a refused body to its end, on the event loop.
        handler_args={"auto_decompress": False},
    )
    application[BACKEND], application[ACCESS] = backend, access
    application[pages.RETRIES] = LRUCache(100)
    application.add_routes([*unguarded, *(route for table in TABLES for route in table.definitions)])
    application.on_startup.append(session.recall_ended_sessions)
    return application
