"""Templates into responses. All that a template prints is escaped, unless `markdown` has built it."""

import asyncio
import re
from typing import Any
from urllib.parse import quote, urlencode

from aiohttp import web
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from monitor.analysis.health import health
from monitor.config.alert_types import ALERT_TYPES, ENDINGS
from monitor.events.labels import definitions
from monitor.web import assets, charts, markdown, wording
from monitor.web.answer_view import answer_view
from monitor.web.auth.access import CALLER, LOCAL, person_of
from monitor.web.routes import BACKEND

_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")


def link(path: str, **parameters: object) -> str:
    """The path with a query string, without the parameters that are blank."""
    given = {
        name: ",".join(map(str, value)) if isinstance(value, tuple) else value
        for name, value in parameters.items()
        if value
    }
    return f"{path}?{urlencode(given)}" if given else path


def trace_link(template: str, trace_id: str) -> str:
    return template.replace("{trace_id}", quote(trace_id, safe=""))


def own_address(wanted: str | None) -> str:
    """Where a form asks to go next, unless that is another site."""
    return wanted if wanted and _OWN_ADDRESS.fullmatch(wanted) else "/"


def redirect(address: str) -> web.Response:
    return web.Response(status=303, headers={"Location": address})


def _environment(*, live: bool) -> Environment:
    """A page that is not `live` is saved as a file, so it has no server to link to."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader("monitor.web", folder) for folder in ("templates", "static")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= wording.FILTERS | {"markdown": markdown.render}
    environment.globals |= {
        "live": live,
        "link": link if live else lambda *_, **__: "",
        "trace_link": trace_link,
        "assets": assets.ADDRESSES,
        "answer_view": answer_view,
        "charts": charts,
        "definitions": definitions,
        "health": health,
        "wording": wording,
        "ALERT_TYPES": ALERT_TYPES,
        "ENDINGS": ENDINGS,
        "LOCAL": LOCAL,
    }
    return environment


_LIVE = _environment(live=True)


def saved_page(template: str, **values: Any) -> bytes:
    html = _environment(live=False).get_template(template).render(values)
    return html.replace(' href=""', "").encode(errors="replace")  # Users' quotes are escaped, so never match.


async def page(request: web.Request, template: str, *, status: int = 200, **values: Any) -> web.Response:
    context = {
        "scope": None,
        "token": request.get(CALLER),
        "path": request.path,
        "here": request.raw_path,
        "person": person_of(request),
        "evaluators_problem": request.app[BACKEND].status.evaluators_problem,
    }

    def render() -> bytes:
        return _LIVE.get_template(template).render(context | values).encode(errors="replace")

    body = await asyncio.to_thread(render)
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")
