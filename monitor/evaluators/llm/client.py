"""A client of any OpenAI-compatible chat endpoint."""

import asyncio
import json
import logging
import math
import os
import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, Protocol, Self
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from monitor.config.base import seconds
from monitor.config.evaluators import KEY_VARIABLE, EvaluatorSettings
from monitor.errors import InputError, MonitorError
from monitor.evaluators.llm.replies import (
    Reply,
    ReplyError,
    Usage,
    check_prompt_was_read,
    guess_tokens,
    read_reply,
)
from monitor.retries import retry

log = logging.getLogger(__name__)

NO_ENDPOINT = "no language model is set: give --endpoint, or set evaluators.endpoint"

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 120
_TOP_LOGPROBS = 20
_TEMPLATE_TOKENS = 64  # What a chat template adds to the messages.
_WORTH_A_RETRY = (408, 409, 425, 429)
_BUSY = (429, 502, 503, 529)  # No model has seen the request, so it says nothing of the event and is free.
_MALFORMED = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
# Options that a request can do without, and the words by which a refusal names them.
_OPTIONAL = {
    "logprobs": ("logprobs",),
    "response_format": ("response_format", "json_schema"),
    "max_tokens": ("max_tokens", "max_completion_tokens"),
    "max_completion_tokens": ("max_tokens", "max_completion_tokens"),
    "temperature": ("temperature",),
}
_TOO_LONG = re.compile(r"context[ _](?:length|size|window)|too long")
_OVER_THE_LIMIT = "request too large"  # How OpenAI refuses, with 429, more than a minute's quota of tokens.
_REFUSALS_BEFORE_A_PROBE = 3
_PROBE = [{"role": "user", "content": "Reply with the word yes."}]


class EndpointError(MonitorError):
    """No request can succeed for now: the endpoint is away, or the address, key or model is wrong."""


class Meter(Protocol):
    async def reserve(self, most: Usage) -> None:
        """Called before every request, retries too. Raises ReplyError to forbid it."""

    async def settle(self, most: Usage, used: Usage) -> None: ...


class _TransientError(ReplyError):
    pass


class _BusyError(_TransientError):
    pass


class _UnreachableError(_BusyError):
    pass


class _OptionDroppedError(Exception):
    pass


class ChatClient:
    """An async context manager that sends chat requests, with retries. `usage` adds them all up.

    With a `meter`, an outage is free and raises EndpointError, so that budget and events can wait it out."""

    def __init__(self, settings: EvaluatorSettings, meter: Meter | None = None) -> None:
        if settings.endpoint is None:
            raise InputError(NO_ENDPOINT)
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds characters that no key has")
        self.model = settings.model or ""  # Or, once entered, the only one that the endpoint serves.
        self.usage = Usage()
        self._settings = settings
        self._url = settings.endpoint
        self._headers = _key_header(self._url, key) if key else {}
        self._meter = meter
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._unsupported: set[str] = set()
        self._resume_at = 0.0  # Retry-After holds back every request, not only the one that met it.
        self._accepted: set[str] = set()  # The keys of the requests that were answered.
        self._is_away = False
        self._refusals: Counter[int] = Counter()  # How often each prompt has met a busy endpoint.

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            headers=self._headers,
            timeout=aiohttp.ClientTimeout(total=seconds(self._settings.timeout)),
            connector=aiohttp.TCPConnector(limit=self._settings.concurrency),
            proxy=proxy_for(self._url),
        )
        try:
            self.model = await self.current_model()
        except BaseException:
            await self._session.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def complete(
        self,
        messages: Sequence[Mapping[str, str]],
        *,
        schema: Mapping[str, Any] | None = None,
        logprobs: bool = False,
        temperature: float = 0,
    ) -> Reply:
        """Raises ReplyError if this request failed, and EndpointError if every request would.

        Whichever options the endpoint refuses are dropped."""
        wanted: dict[str, Any] = {"messages": list(messages), "temperature": temperature}
        if schema:
            named = {"name": "reply", "strict": True, "schema": schema}
            wanted["response_format"] = {"type": "json_schema", "json_schema": named}
        if logprobs:
            wanted |= {"logprobs": True, "top_logprobs": _TOP_LOGPROBS}
        prompt = " ".join(message["content"] for message in messages)
        async with self._slots:
            try:
                reply = await self._send(wanted, 0 if self._is_away else self._settings.retries)
            except _TransientError as error:
                if await self._is_outage(error, hash(prompt)):
                    self._is_away = True
                    raise EndpointError(f"{self._url}: {error}") from None
                raise ReplyError(str(error)) from None
        self._refusals.pop(hash(prompt), None)
        check_prompt_was_read(reply, prompt)
        return reply

    async def _send(self, wanted: Mapping[str, Any], retries: int) -> Reply:
        async def attempt() -> Reply:
            while True:
                await self._wait_for_the_endpoint()
                with suppress(_OptionDroppedError):
                    return await self._metered(self._request(wanted))

        return await retry(
            attempt,
            lambda error: isinstance(error, _TransientError),
            pauses=(_FIRST_BACKOFF_SECONDS, _LONGEST_WAIT_SECONDS),
            attempts=1 + retries,
        )

    async def _is_outage(self, error: _TransientError, prompt: int) -> bool:
        """One event may crash a server, outlast the timeout or pass a quota. A trivial request tells."""
        if isinstance(error, _UnreachableError) or not self._meter:
            return isinstance(error, _UnreachableError)
        if isinstance(error, _BusyError):
            self._refusals[prompt] += 1
            if self._refusals[prompt] < _REFUSALS_BEFORE_A_PROBE:
                return True
        try:
            await self._send({"messages": _PROBE}, retries=0)
        except ReplyError as again:
            return isinstance(again, _TransientError)
        return False

    def _request(self, wanted: Mapping[str, Any]) -> dict[str, Any]:
        limit = "max_completion_tokens" if "max_tokens" in self._unsupported else "max_tokens"
        request = {"model": self.model, **wanted, limit: self._settings.max_tokens}
        return {
            key: value for key, value in request.items() if key.removeprefix("top_") not in self._unsupported
        }

    async def _wait_for_the_endpoint(self) -> None:
        while (wait := self._resume_at - time.monotonic()) > 0:
            if wait > _LONGEST_WAIT_SECONDS:
                raise EndpointError(f"{self._url} asks for a pause of {wait:.0f} seconds")
            await asyncio.sleep(wait)

    async def _metered(self, request: dict[str, Any]) -> Reply:
        sent = json.dumps([request["messages"], request.get("response_format")], ensure_ascii=False)
        most = Usage(1, guess_tokens(sent) + _TEMPLATE_TOKENS, self._settings.max_tokens)
        if self._meter:
            await self._meter.reserve(most)
        used = most  # A request that was given up may still run to its end, and be billed.
        unanswered = Usage(calls=0 if self._meter else 1)
        try:
            status, headers, body = await self._post(request)
            if status != HTTPStatus.OK:
                used = unanswered if self._is_away else Usage(calls=1)
                raise self._failure(status, headers, body, request)
            reply = read_reply(body, most.input_tokens)
            used = reply.usage
            self._accepted.update(request)
            self._is_away = False
            return reply
        except _BusyError:
            used = unanswered
            raise
        finally:
            self.usage += used
            if self._meter:
                await self._meter.settle(most, used)

    async def _post(self, request: dict[str, Any]) -> tuple[int, Mapping[str, str], bytes]:
        try:
            # A redirect would send the texts to a host that nobody configured.
            url = self._address("chat/completions")
            async with self._session.post(url, json=request, allow_redirects=False) as response:
                return response.status, response.headers, await response.read()
        except TimeoutError:
            raise _TransientError(f"no reply within {self._settings.timeout}") from None
        except aiohttp.ClientConnectorError as error:
            raise _UnreachableError(f"cannot connect ({error.os_error})") from None
        except aiohttp.ClientError as error:
            raise _TransientError(f"the connection failed ({type(error).__name__})") from None

    def _failure(
        self, status: int, headers: Mapping[str, str], body: bytes, request: Mapping[str, Any]
    ) -> Exception:
        """Bodies are searched but never shown, as they may quote the request or the key."""
        said = body.decode(errors="replace").casefold()
        answered = f"the endpoint answered {status}"
        if status == HTTPStatus.TOO_MANY_REQUESTS and _OVER_THE_LIMIT in said:
            return ReplyError(f"{answered}: the event is too large for the account's limit on tokens")
        if status in _WORTH_A_RETRY or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            self._resume_at = max(self._resume_at, time.monotonic() + retry_after(headers, time.time()))
            return _BusyError(answered) if status in _BUSY else _TransientError(answered)
        if status in _MALFORMED and _TOO_LONG.search(said):  # Such a message may name max_tokens too.
            return ReplyError(f"{answered}: the event is too long for the model")
        for option, words in _OPTIONAL.items():
            # Once an option has been taken, its name in a refusal is only a quote of the event's text.
            if option in request.keys() - self._accepted and any(word in said for word in words):
                if option not in self._unsupported:
                    log.warning("the endpoint does not take %s: going on without", option)
                self._unsupported.add(option)
                return _OptionDroppedError()
        if self._accepted and status != HTTPStatus.UNAUTHORIZED:
            return ReplyError(answered)
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return EndpointError(f"{self._url} answered {status}: check {KEY_VARIABLE}")
        if status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED) or status < HTTPStatus.BAD_REQUEST:
            return EndpointError(f"{self._url} answered {status}: check the URL and the model {self.model!r}")
        return ReplyError(answered)

    def _address(self, route: str) -> str:
        parts = urlsplit(self._url)
        return parts._replace(path=f"{parts.path}/{route}").geturl()

    async def current_model(self) -> str:
        """The model of the settings, or else the only one that the endpoint serves now."""
        if self._settings.model:
            return self._settings.model
        try:
            async with self._session.get(self._address("models"), allow_redirects=False) as response:
                if response.status in _WORTH_A_RETRY or response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
                    raise EndpointError(f"{self._url}: the endpoint answered {response.status}")
                names = [str(model["id"]) for model in (await response.json(content_type=None))["data"]]
        except (TimeoutError, aiohttp.ClientError) as error:
            raise EndpointError(f"{self._url}: cannot connect ({type(error).__name__})") from None
        except (ValueError, KeyError, TypeError):
            names = []
        if len(names) > 1:
            raise InputError(f"{self._url} serves several models, such as {names[0]}: name one with --model")
        if not names and not self.model:
            log.warning(
                "%s lists no model: name it with --model, so that a change of model is noticed", self._url
            )
        return names[0] if names else "default"


def retry_after(headers: Mapping[str, str], now: float) -> float:
    """Seconds to wait. The header holds seconds or a date, and 0 stands for none."""
    text = headers.get("Retry-After", "")
    try:
        wait = float(text)
    except ValueError:
        try:
            wait = parsedate_to_datetime(text).timestamp() - now
        except ValueError:
            return 0.0
    return max(wait, 0.0) if math.isfinite(wait) else 0.0


def _key_header(url: str, key: str) -> dict[str, str]:
    parts = urlsplit(url)
    is_azure = "api-version=" in parts.query or (parts.hostname or "").endswith(".azure.com")
    return {"api-key": key} if is_azure else {"Authorization": f"Bearer {key}"}


def proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    if parts.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(parts.netloc):
        return None
    return getproxies().get(parts.scheme)
