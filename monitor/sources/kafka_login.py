"""Logging in to Kafka by SASL: with a password, OAuth's client credentials or the user's own tokens."""

import asyncio
import os
import pkgutil
import ssl
import time
from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import quote_plus

import aiohttp
import aiokafka.conn
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from monitor.config.daemon import KafkaSettings
from monitor.errors import InputError

_TOKEN_SECONDS = 8  # Less than a request to the broker may take, so that the cause is named.
_SHARE_OF_LIFE_USED = 0.8


def login_options(settings: KafkaSettings) -> dict[str, Any]:
    """Keyword arguments for any aiokafka client."""
    by_token = settings.sasl_mechanism == "OAUTHBEARER"
    if bool(settings.token_url) + bool(settings.token_provider) != by_token:
        raise InputError('kafka.sasl_mechanism = "OAUTHBEARER" goes with either token_url or token_provider')
    if not by_token:
        return {"sasl_plain_username": _secret("USERNAME"), "sasl_plain_password": _secret("PASSWORD")}
    aiokafka.conn.OAuthAuthenticator = _Authenticator  # type: ignore[misc]
    return {"sasl_oauth_token_provider": (_ClientCredentials if settings.token_url else _Plugin)(settings)}


class _LoginError(KafkaConnectionError):
    """aiokafka logs this and connects again, whereas another error would end its background tasks."""

    def __str__(self) -> str:
        return str(self.args[0])


class _Tokens(AbstractTokenProvider):
    """A worker shares one between two event loops, so it holds nothing that belongs to a loop."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._token, self._good_until = "", 0.0

    def extensions(self) -> Mapping[str, str]:
        return self._settings.sasl_extensions

    def refused(self) -> None:
        self._good_until = 0.0

    async def token(self) -> str:
        if (now := time.time()) >= self._good_until:
            self._token, life = await self._fetch()
            self._good_until = now + _SHARE_OF_LIFE_USED * life
        return self._token

    async def _fetch(self) -> tuple[str, float]:
        """Returns a new token, and the seconds for which it holds."""
        raise NotImplementedError


class _ClientCredentials(_Tokens):
    """RFC 6749, section 4.4."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings)
        login = (quote_plus(_secret(name)) for name in ("CLIENT_ID", "CLIENT_SECRET"))
        self._headers = {"Authorization": aiohttp.encode_basic_auth(*login)}

    async def _fetch(self) -> tuple[str, float]:
        url = str(self._settings.token_url)
        try:
            status, reply = await self._post(url)
        except (aiohttp.ClientError, OSError) as error:
            cause = str(error) or "it does not answer"
            raise _LoginError(f"the token server at {url} cannot be reached: {cause}") from None
        if status != HTTPStatus.OK or not isinstance(reply.get("access_token"), str):
            cause = f"{reply['error']!r:.100}" if "error" in reply else "no token"
            raise _LoginError(f"the token server at {url} answered {status} with {cause}")
        life = str(reply.get("expires_in")).partition(".")[0]
        return reply["access_token"], int(life) if life.isdecimal() else 0

    async def _post(self, url: str) -> tuple[int, dict[str, Any]]:
        tls = ssl.create_default_context()
        if self._settings.ca_file:
            tls.load_verify_locations(self._settings.ca_file)
        form = {"grant_type": "client_credentials", **self._settings.token_parameters}
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_TOKEN_SECONDS)) as session,
            session.post(url, data=form, headers=self._headers, ssl=tls, allow_redirects=False) as response,
        ):
            try:
                reply = await response.json(content_type=None)
            except ValueError:
                reply = None
            return response.status, reply if isinstance(reply, dict) else {}


class _Plugin(_Tokens):
    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings)
        self._name = f"kafka.token_provider {settings.token_provider}"
        try:
            self._function: Callable[[], object] = pkgutil.resolve_name(str(settings.token_provider))
        except Exception as error:
            raise InputError(f"cannot load {self._name} from PYTHONPATH: {error!r}") from None
        if not callable(self._function):
            raise InputError(f"{self._name} is not a function: write MODULE:FUNCTION")

    async def _fetch(self) -> tuple[str, float]:
        try:
            token = await asyncio.wait_for(asyncio.to_thread(self._function), _TOKEN_SECONDS)
        except Exception as error:
            raise _LoginError(f"{self._name} failed with {error!r}") from None
        if not isinstance(token, str):
            raise _LoginError(f"{self._name} returned a {type(token).__name__}, not the token as text")
        return token, 0


class _Authenticator(aiokafka.conn.OAuthAuthenticator):
    """aiokafka takes the broker's refusal (RFC 7628, section 3.2.2) for success, and never reports it."""

    async def step(self, payload: bytes | None) -> Any:
        if payload:
            self._sasl_oauth_token_provider.refused()
            raise _LoginError(f"the broker refused the token: {payload.decode(errors='replace')}")
        return await super().step(payload)  # type: ignore[no-untyped-call]


def _secret(name: str) -> str:
    variable = f"RAG_MONITOR_KAFKA_{name}"
    if not os.environ.get(variable):
        raise InputError(f"kafka.security_protocol asks for SASL, but {variable} is not set")
    return os.environ[variable]
