"""Handlers that act under a person's name, and asking for it, once, before anything is done under it."""

import unicodedata
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from sqlite_utils import Database

from monitor.store import labels
from monitor.web.auth.access import CALLER, annotator_name, has_own_token, person_of, remember
from monitor.web.auth.tokens import Token
from monitor.web.bodies import read_form
from monitor.web.rendering import link, own_address, page, redirect
from monitor.web.routes import BACKEND, Routes
from monitor.web.views.parameters import Asked, Parameters, PersonParameters, read_parameters
from monitor.web.views.scope import Scope, run_view, scope_of

routes = Routes()


@dataclass(frozen=True, slots=True)
class Visit:
    """A request by someone whose name is known."""

    request: web.Request
    fields: Mapping[str, str]  # Of the form, or else of the address.
    annotator: str

    def asked(self, kind: type[Asked]) -> Asked:
        return read_parameters(kind, self.fields, strict=False)


class Page:
    """A template, and the values that it needs besides the scope."""

    def __init__(self, template: str, **values: Any) -> None:
        self.template, self.values = template, values


def named_view(view: Callable[[Database, Scope, Visit], Page | str]) -> Handler:
    """As `with_name`, for a view. It returns the page to show, or the address to go on to."""

    async def handle(visit: Visit) -> web.Response:
        scope, reply = await run_view(
            visit.request,
            lambda db, scope, _: view(db, scope, visit),
            visit.asked(Parameters),
            visit.annotator,
        )
        if isinstance(reply, str):
            return redirect(reply)
        return await page(visit.request, reply.template, scope=scope, **reply.values)

    return with_name(handle)


def with_name(handler: Callable[[Visit], Awaitable[web.Response]]) -> Handler:
    """Asks a person who has given no name for one, and then goes on with what they were doing."""

    async def named(request: web.Request) -> web.Response:
        posted = request.method == "POST"
        is_upload = request.content_type == "multipart/form-data"
        fields = await read_form(request) if posted and not is_upload else dict(request.query)
        # A form carries the name that its page showed, which another tab may since have changed.
        shown = _given(fields) if posted and not has_own_token(request) else ""
        remembered = person_of(request)
        person = shown or remembered
        if person and not remembered:
            person = await request.app[BACKEND].store.run(_usual_spelling, request[CALLER], person)
        # A browser sends Origin with every form. A program sends none, and labels as its token.
        if not person and not has_own_token(request) and (not posted or "Origin" in request.headers):
            if posted and not is_upload:
                return await _ask(request, request.path, fields)
            return await _ask(request, "/label/name", {**fields, "next": "" if posted else request.raw_path})
        response = await handler(Visit(request, fields, annotator_name(request[CALLER], person)))
        if person and not remembered:
            remember(response, person)
        return response

    return named


@routes.get("/label/name", "label")
async def name_page(request: web.Request) -> web.Response:
    return await _ask(request, "/label/name", request.query)


@routes.post("/label/name", "label")
async def set_name(request: web.Request) -> web.Response:
    form = await read_form(request)
    wanted = form.get("next") or link("/label", app=form.get("app"))
    response = redirect(own_address(wanted))
    remember(response, await request.app[BACKEND].store.run(_usual_spelling, request[CALLER], _given(form)))
    return response


async def _ask(request: web.Request, action: str, fields: Mapping[str, str]) -> web.Response:
    scope = await scope_of(request, read_parameters(PersonParameters, fields, strict=False))
    carried = {name: value for name, value in fields.items() if name != "annotator"}
    return await page(request, "labelling/name.html", scope=scope, action=action, carried=carried)


def _given(form: Mapping[str, str]) -> str:
    return " ".join(read_parameters(PersonParameters, form, strict=False).annotator.split())


def _usual_spelling(db: Database, caller: Token, person: str) -> str:
    if not person:
        return person
    whole = annotator_name(caller, person)
    prefix = whole.removesuffix(person)
    return usual_spellings(db, [whole])[whole][len(prefix) :]


def usual_spellings(db: Database, annotators: Collection[str]) -> dict[str, str]:
    """A phone capitalises a name, and a Mac encodes its accents otherwise, but it is still one person."""
    known, usual = labels.annotators(db), dict[str, str]()
    for name in [*known, *annotators]:
        usual.setdefault(_folded(name), name)
    return {name: name if name in known else usual[_folded(name)] for name in annotators}


def _folded(annotator: str) -> str:
    token, slash, person = annotator.rpartition("/")
    return token + slash + unicodedata.normalize("NFKC", person).casefold()
