"""What route handlers are built on: the daemon's backend, and tables that give each route a role."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry

from monitor.config import Settings
from monitor.errors import MonitorError
from monitor.metrics.status import LiveStatus
from monitor.pipeline.admission import Receipt
from monitor.store.database import StoreThread
from monitor.web.auth.tokens import Role


class QueueFullError(MonitorError):
    """Nothing was stored: send the events again later."""


@dataclass(frozen=True, slots=True)
class Backend:
    """What the routes get from the daemon."""

    settings: Settings
    status: LiveStatus
    registry: CollectorRegistry
    store: StoreThread  # A database connection for the routes alone.
    # Takes raw records, and returns a receipt for each once all are stored. Raises MonitorError if none was.
    submit: Callable[[Sequence[bytes]], Awaitable[list[Receipt]]]


BACKEND = web.AppKey("backend", Backend)


class Routes:
    """A route table in which every route must name the role that it needs."""

    def __init__(self) -> None:
        self.definitions: list[web.RouteDef] = []
        self.roles: dict[Handler, Role | None] = {}  # A route whose role is None needs no token.

    def get(self, path: str, role: Role | None) -> Callable[[Handler], Handler]:
        return self.add("GET", path, role)

    def post(self, path: str, role: Role | None) -> Callable[[Handler], Handler]:
        return self.add("POST", path, role)

    def add(self, method: str, path: str, role: Role | None) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self.definitions.append(web.route(method, path, handler))
            self.roles[handler] = role
            return handler

        return register
