"""A service that messages are posted to. Its URL is a secret, so no error here repeats any of it."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from http.client import responses
from typing import ClassVar, NamedTuple

import aiohttp
from sqlite_utils import Database
from yarl import URL

from monitor.config import Settings
from monitor.errors import MonitorError
from monitor.evaluators.llm.client import proxy_for, retry_after
from monitor.times import MINUTE, clock

_LONGEST_WAIT = 10 * MINUTE
_TIMEOUT = aiohttp.ClientTimeout(total=15)
# Such as Slack's "channel_is_archived". A longer reply may quote the URL, as Mattermost's and a proxy's do.
_ERROR_CODE = re.compile(rb"[a-z_]{1,40}")


class DeliveryError(MonitorError):
    """A message did not get through. What precedes a colon is one of a few phrases, fit for a metric."""

    def __init__(self, message: str, *, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = min(retry_after, _LONGEST_WAIT)  # What the service asked for, in seconds.


class RejectedError(DeliveryError):
    """The service took the message and refused some or all of it, so it must not be sent again."""


class Message(NamedTuple):
    body: bytes | None  # None where there is only something to record.
    record: Callable[[Database], None]  # Notes that it was delivered.


class Destination(ABC):
    name: ClassVar[str]
    content_type: ClassVar[str] = "application/json"

    def __init__(self, url: URL, settings: Settings, headers: Mapping[str, str] | None = None) -> None:
        self._url, self._settings = url, settings
        self._headers = {**(headers or {}), "Content-Type": self.content_type}

    @abstractmethod
    def next_message(self, db: Database) -> Message | None:
        """The oldest that is due. It is given again until it is recorded."""

    def check_reply(self, status: int, reply: bytes) -> None:  # noqa: B027
        """Raises if the reply holds a refusal that its status alone does not show."""

    async def post(self, session: aiohttp.ClientSession, body: bytes) -> None:
        try:
            async with session.post(
                self._url,
                data=body,
                headers=self._headers,
                timeout=_TIMEOUT,
                proxy=proxy_for(str(self._url)),
                allow_redirects=False,  # The GET that follows one would pass for a delivery.
            ) as response:
                reply = await response.read()
        except TimeoutError:
            raise DeliveryError(f"no answer within {_TIMEOUT.total:g} seconds") from None
        except (aiohttp.ClientError, ValueError) as error:
            raise DeliveryError(f"the connection failed: {_cause(error)}") from None
        self.check_reply(response.status, reply)
        if response.status >= 300:
            said = f"HTTP {response.status} {responses.get(response.status, '')}".strip()
            if _ERROR_CODE.fullmatch(reply) and reply.decode() not in str(self._url):
                said += f": {reply.decode()}"
            raise DeliveryError(said, retry_after=retry_after(response.headers, clock.now()))


def _cause(error: Exception) -> str:
    """The error's own text names the host."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "the certificate is not trusted, or is for another name"
    if isinstance(error, aiohttp.ClientSSLError):
        return "TLS could not be set up"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the host name is not known"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return type(error).__name__
