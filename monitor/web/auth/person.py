"""The person behind a token, which several people may share."""

from typing import NamedTuple
from urllib.parse import quote, unquote

from aiohttp import web

from monitor.times import DAY
from monitor.web.auth.access import ACCESS, CALLER, LOCAL, NAME_COOKIE
from monitor.web.auth.tokens import Token

LONGEST_NAME = 100
_NAME_KEPT_SECONDS = 365 * DAY


class Viewer(NamedTuple):
    annotator: str
    is_named: bool  # False for a shared token with no name beside it, which may be anyone or a program.


def viewer_of(request: web.Request) -> Viewer | None:
    """Under which name this caller would label, if they may."""
    if not (caller := request.get(CALLER)) or not caller.may("label"):
        return None
    person = request.query.get("annotator") or person_of(request)
    return Viewer(annotator_name(caller, person), bool(person) or has_own_token(request))


def annotator_name(caller: Token, person: str | None) -> str:
    """Joins the token's name to the person's, so that people may share a token but not pose as another."""
    person = " ".join((person or "").split())
    if caller is LOCAL:
        return person or caller.name
    return f"{caller.name}/{person}" if person else caller.name


def has_own_token(request: web.Request) -> bool:
    return CALLER in request and request.app[ACCESS].is_personal(request[CALLER])


def person_of(request: web.Request) -> str:
    """The name that this browser gave. Blank if it gave none, or if the token names the person."""
    given = "" if has_own_token(request) else request.cookies.get(NAME_COOKIE, "")
    return unquote(given, errors="replace")[:LONGEST_NAME].strip()


def remember(response: web.StreamResponse, person: str) -> None:
    response.set_cookie(NAME_COOKIE, quote(person), max_age=_NAME_KEPT_SECONDS, httponly=True, samesite="Lax")
