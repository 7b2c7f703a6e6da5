"""Named tokens with roles, and the signed cookie that stands in for one in a browser."""

import hmac
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from monitor.config.daemon import TOKENS_VARIABLE, WebSettings
from monitor.errors import InputError, as_input_error

Role = Literal["ingest", "label", "read", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,39}")
_SECRET = re.compile(r"[!-~]{16,}")
_SESSION = re.compile(r"[0-9]{1,12}-[0-9a-f]+")


@dataclass(frozen=True, slots=True)
class Token:
    name: str
    roles: frozenset[str]
    secret: str = field(repr=False)

    def may(self, role: Role) -> bool:
        return bool({role, "admin"} & self.roles)

    def cookie(self, session: str) -> str:
        """A signed session cookie. It omits the secret, as browsers send cookies to every port of a host."""
        signature = hmac.digest(self.secret.encode(), f"{self.name}:{session}".encode(), "sha256")
        return f"{session}.{signature.hex()}"


def load_tokens(settings: WebSettings) -> list[Token]:
    tokens = list(_parse(os.environ.get(TOKENS_VARIABLE, ""), TOKENS_VARIABLE))
    if settings.tokens_file:
        tokens += _from_file(settings.tokens_file)
    if len({token.secret for token in tokens}) < len(tokens):
        raise InputError("two tokens have the same secret: give each its own, or join roles as in read+label")
    return tokens


def with_secret(tokens: Sequence[Token], secret: str) -> Token | None:
    return next((token for token in tokens if _same(token.secret, secret)), None)


def with_cookie(tokens: Sequence[Token], cookie: str, now: float) -> Token | None:
    if expiry(cookie) < now:
        return None
    return next((token for token in tokens if _same(token.cookie(session_of(cookie)), cookie)), None)


def new_session(expires: int) -> str:
    """Its random part lets one browser sign out while another, with the same token, stays in."""
    return f"{expires}-{secrets.token_hex(12)}"


def session_of(cookie: str) -> str:
    session = _SESSION.match(cookie)
    return session[0] if session else ""


def expiry(session: str) -> int:
    return int(session_of(session).partition("-")[0] or 0)


def _same(known: str, given: str) -> bool:
    return given.isascii() and hmac.compare_digest(known, given)


def _from_file(path: Path) -> list[Token]:
    with as_input_error(f"cannot read web.tokens_file, {path}"):
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    # An empty file must not quietly leave a loopback listener open.
    if not (tokens := list(_parse(text, str(path)))):
        raise InputError(f"web.tokens_file, {path}, holds no token: write NAME:ROLE:SECRET on a line")
    return tokens


def _parse(text: str, origin: str) -> Iterator[Token]:
    """Reads NAME:ROLE:SECRET entries. Errors never quote one, as any part of it may be the secret."""
    lines = (line for line in text.splitlines() if not line.lstrip().startswith("#"))
    entries = (entry.strip() for line in lines for entry in line.split(",") if entry.strip())
    for number, entry in enumerate(entries, 1):
        where = f"token {number} of {origin}"
        if entry.count(":") < 2:
            raise InputError(f"{where} is not NAME:ROLE:SECRET")
        name, roles, secret = entry.split(":", 2)
        if not _NAME.fullmatch(name):
            raise InputError(f"{where} needs a name of up to 40 letters, digits and _ . @ -")
        if not set(roles.split("+")) <= set(ROLES):
            raise InputError(f"{where} has an unknown role: use {', '.join(ROLES)}, or several joined by +")
        if not _SECRET.fullmatch(secret):
            raise InputError(
                f"{where} needs a secret of 16 or more ASCII characters and no space: "
                "`openssl rand -hex 24` makes one"
            )
        yield Token(name, frozenset(roles.split("+")), secret)
