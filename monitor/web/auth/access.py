"""Who may ask for what: the Host and Origin checks, then the token, its role and the person behind it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from aiohttp import web

from monitor.config.daemon import TOKENS_VARIABLE, WebSettings, split_address
from monitor.times import DAY
from monitor.web.auth.tokens import Role, Token, session_of, with_cookie, with_secret

SESSION_COOKIE = "rag_monitor_session"
NAME_COOKIE = "rag_monitor_annotator"
LOCAL = Token("local", frozenset({"admin"}), "")  # Whoever reaches a loopback listener that has no tokens.
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP", "Via")
LONGEST_NAME = 100
_NAME_KEPT_SECONDS = 365 * DAY


class RefusalError(Exception):
    """Ends a request with this HTTP status and message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class Access:
    settings: WebSettings
    tokens: Sequence[Token]
    ended_sessions: set[str] = field(default_factory=set)  # Signed out of, before their cookies expire.

    @property
    def is_off(self) -> bool:
        return not self.tokens and not _is_loopback(split_address(self.settings.listen)[0])

    def check_site(self, request: web.Request) -> None:
        """Refuses cross-site requests, unknown hosts and, while there are no tokens, all but local ones."""
        host = _host_name(request.host)
        if not self.tokens:
            proxied = any(header in request.headers for header in _PROXY_HEADERS)
            if self.is_off or proxied or not _is_loopback(host):
                raise RefusalError(
                    403,
                    "the page and the API are off, except directly on a loopback listener, "
                    f"until there is a token: set {TOKENS_VARIABLE}=NAME:ROLE:SECRET",
                )
        elif not self._is_allowed(host):
            raise RefusalError(403, f"the host name {host[:100]!r} is not in web.allowed_hosts")
        if _is_from_another_site(request):
            raise RefusalError(403, "requests from other sites are refused")

    def caller(self, request: web.Request) -> Token | None:
        if not self.tokens:
            return LOCAL
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        # A proxy may add an Authorization header of its own to a browser's request.
        bearer = with_secret(self.tokens, secret.strip()) if scheme.lower() == "bearer" else None
        return bearer or self.signed_in(request.cookies.get(SESSION_COOKIE, ""))

    def signed_in(self, cookie: str) -> Token | None:
        ended = session_of(cookie) in self.ended_sessions
        return None if ended else with_cookie(self.tokens, cookie, time.time())

    def is_personal(self, token: Token) -> bool:
        return any(fnmatchcase(token.name, each) for each in self.settings.personal_tokens)

    def _is_allowed(self, host: str) -> bool:
        """Whether to answer to this host. An IP address is always safe, as DNS rebinding needs a name."""
        try:
            ip_address(host)
        except ValueError:
            public = urlsplit(self.settings.public_url or "").hostname or "localhost"
            return any(
                fnmatchcase(host, each) for each in ("localhost", public, *self.settings.allowed_hosts)
            )
        return True


ACCESS = web.AppKey("access", Access)
CALLER = web.RequestKey("caller", Token)


def require(caller: Token | None, role: Role) -> None:
    if caller is None:
        raise RefusalError(401, "this needs a valid token: send Authorization: Bearer SECRET")
    if not caller.may(role):
        raise RefusalError(403, f"this needs the role {role}, which the token {caller.name} lacks")


def _host_name(host_header: str) -> str:
    try:
        return (urlsplit(f"//{host_header}").hostname or "").removesuffix(".")
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _is_from_another_site(request: web.Request) -> bool:
    """A followed link, as from a pager, does not count. Nor do programs, which send neither header."""
    if site := request.headers.get("Sec-Fetch-Site"):
        follows_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
        return site not in ("same-origin", "none") and not follows_link
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2].lower() != request.host.lower()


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
