"""The app that a request is about, and running a view on it off the event loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from aiohttp import web
from sqlite_utils import Database

from monitor.analysis import health
from monitor.analysis.results import AlertState
from monitor.analysis.snapshot import Snapshot, load_snapshot
from monitor.config import Settings
from monitor.events.event import DEFAULT_APP
from monitor.labels.serving import AnnotatorQueue
from monitor.store import events
from monitor.store.scores import dimensions
from monitor.web.auth.access import RefusalError, Viewer, viewer_of
from monitor.web.routes import BACKEND
from monitor.web.views.parameters import Asked, Parameters

Found = TypeVar("Found")


@dataclass(frozen=True, slots=True)
class Scope:
    settings: Settings
    snapshot: Snapshot
    app: str
    apps: tuple[str, ...]
    dimensions: tuple[str, ...]
    viewer: Viewer | None = None  # None for a caller who cannot label.
    annotator: str = ""  # The name under which the caller acts.

    def own_queue(self, db: Database) -> AnnotatorQueue:
        return AnnotatorQueue(db, self.settings.labels, self.app, self.annotator)

    def votes_hidden(self, db: Database, app: str) -> set[int]:
        """The app's events whose votes the viewer must not see, as they have yet to give their own."""
        if not self.viewer:
            return set()
        own = AnnotatorQueue(db, self.settings.labels, app, self.viewer.annotator)
        return own.still_to_label() if self.viewer.is_named else own.leased(in_sheet=False)

    @property
    def status(self) -> health.Status:
        return health.status(self.snapshot, self.app)

    @property
    def states(self) -> list[AlertState]:
        return [state for state in self.snapshot.alert_states if state.app == self.app]

    @property
    def firing(self) -> list[AlertState]:
        return sorted((state for state in self.states if state.firing), key=lambda state: state.severity)


def load_scope(db: Database, settings: Settings, app: str) -> Scope:
    """If `app` is blank, it prefers the app with the most severe alert, then one with estimates."""
    snapshot = load_snapshot(db, settings)
    apps = tuple(sorted({*events.apps(db), *(state.app for state in snapshot.alert_states)}))
    troubled = [state.app for state in sorted(snapshot.firing, key=lambda state: state.severity)]
    busy = [estimate.app for estimate in snapshot.estimates]
    chosen = app or [*troubled, *busy, *apps, DEFAULT_APP][0]
    return Scope(settings, snapshot, chosen, apps, dimensions(db, settings.own_dimensions))


async def run_view(
    request: web.Request, view: Callable[[Database, Scope, Asked], Found], asked: Asked, annotator: str = ""
) -> tuple[Scope, Found]:
    backend, viewer = request.app[BACKEND], viewer_of(request)

    def gather(db: Database) -> tuple[Scope, Found]:
        scope = replace(load_scope(db, backend.settings, asked.app), viewer=viewer, annotator=annotator)
        # A request that changes data must not act on a guessed app.
        if request.method == "POST" and not asked.app and len(scope.apps) > 1:
            raise RefusalError(400, f"name the app: {', '.join(scope.apps)}")
        return scope, view(db, scope, asked)

    return await backend.store.run(gather)


async def scope_of(request: web.Request, asked: Parameters) -> Scope:
    return (await run_view(request, lambda *_: None, asked))[0]
