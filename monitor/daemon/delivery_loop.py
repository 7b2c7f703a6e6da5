"""The loop that sends one destination its messages, in order. Nothing else waits for it."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import aiohttp

from monitor.daemon.control import Control
from monitor.delivery.destination import DeliveryError, Destination, Message, RejectedError
from monitor.errors import MonitorError
from monitor.metrics.status import Delivery
from monitor.retries import retry
from monitor.store.database import StoreThread
from monitor.times import clock

log = logging.getLogger(__name__)

_IDLE_SECONDS = 2
_PAUSES = (1, 120)
_ATTEMPTS_WITH_ONCE = 4


class Sender:
    def __init__(self, control: Control, store: StoreThread, destination: Destination) -> None:
        self._control, self._store, self._destination = control, store, destination
        control.status.deliveries[destination.name] = Delivery()

    async def run(self) -> None:
        """With `--once` it leaves all to `drain`, as only the finished analysis knows what is still open."""
        control = self._control
        async with aiohttp.ClientSession() as session:

            async def attempt() -> bool:
                return control.running and await self._send_next(session)

            while control.running and not control.once:
                if not await retry(attempt, _is_temporary, pauses=_PAUSES, sleep=control.pause):
                    await control.pause(_IDLE_SECONDS)

    async def drain(self) -> None:
        async with aiohttp.ClientSession() as session:
            attempt = partial(self._send_next, session)
            try:
                while await retry(attempt, _is_temporary, pauses=_PAUSES, attempts=_ATTEMPTS_WITH_ONCE):
                    pass
            except DeliveryError as error:
                name = self._destination.name
                raise MonitorError(f"cannot send to {name} ({error}): the next run will try again") from None

    async def _send_next(self, session: aiohttp.ClientSession) -> bool:
        """Returns whether a message was due. A crash between its post and its record repeats it."""
        try:
            message = await self._next_message()
            if message and message.body:
                await self._destination.post(session, message.body)
                self._note(failing=False, delivered_at=clock.now())
        except DeliveryError as error:
            log.error("cannot send to %s: %s", self._destination.name, error)
            self._note(failing=True, failed_at=clock.now(), error=str(error))
            if not isinstance(error, RejectedError):
                raise
        if message:
            await self._control.with_retries("delivery", partial(self._store.run, message.record))
        return message is not None

    async def _next_message(self) -> Message | None:
        try:
            return await self._store.run(self._destination.next_message)
        except Exception as error:
            log.exception("cannot make a message for %s", self._destination.name)
            raise DeliveryError(f"the message could not be made: {type(error).__name__}") from None

    def _note(self, **changes: Any) -> None:
        deliveries, name = self._control.status.deliveries, self._destination.name
        deliveries[name] = replace(deliveries[name], **changes)


async def drain(senders: Sequence[Sender]) -> None:
    """Sends all that waits. A destination that is away does not keep the others from theirs."""
    for error in await asyncio.gather(*(each.drain() for each in senders), return_exceptions=True):
        if error:
            raise error


def _is_temporary(error: Exception) -> bool:
    """Even a wrong key or address is, as what waits is sent once someone has mended it."""
    return isinstance(error, DeliveryError)
