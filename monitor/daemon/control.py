"""What the daemon's loops share: the stop signal, supervision, and retries after temporary faults."""

import asyncio
import logging
import signal
import sqlite3
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import TypeVar

from monitor.events.avro import RegistryUnavailableError
from monitor.metrics.status import LiveStatus
from monitor.retries import retry

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Loop = Coroutine[None, None, None]

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_RETRY_SECONDS = (0.2, 10)
_TEMPORARY_FAULTS = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class Control:
    def __init__(self, *, once: bool) -> None:
        self.once = once
        self.stop = asyncio.Event()
        self.status = LiveStatus()

    @property
    def running(self) -> bool:
        return not self.stop.is_set()

    async def pause(self, duration: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stop.wait(), duration)

    def run_until_signalled(self, work: Loop) -> None:
        """SIGTERM or Ctrl-C lets the batch finish. A second ends the process at once, and loses nothing."""

        def stop() -> None:
            log.info("stopping after this batch")
            self.stop.set()
            for number in _STOP_SIGNALS:
                signal.signal(number, signal.SIG_DFL)

        with asyncio.Runner() as runner:
            for number in _STOP_SIGNALS:
                runner.get_loop().add_signal_handler(number, stop)
            runner.run(work)

    async def supervise(self, *loops: Loop) -> None:
        """Runs the loops. If one fails, the others are asked to stop, so that each can store its work."""
        tasks = [asyncio.create_task(loop) for loop in loops]
        try:
            finished, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        finally:
            self.stop.set()
            await asyncio.gather(*tasks, return_exceptions=True)
        for task in finished:
            task.result()

    async def with_retries(self, part: str, attempt: Callable[[], Awaitable[Result]]) -> Result:
        """Retries on a locked database, full disk or unreachable registry, as exiting would lose stdin."""

        def is_temporary(error: Exception) -> bool:
            return not self.once and self.running and _is_temporary(error)

        def report(error: Exception) -> None:
            problem = f"{part} is waiting: {error}"
            log.error("%s; nothing is lost, and it will try again", problem)
            self.status.set_problem(part, problem)

        result = await retry(
            attempt, is_temporary, pauses=_RETRY_SECONDS, on_failure=report, sleep=self.pause
        )
        self.status.set_problem(part, None)
        return result


def _is_temporary(error: Exception) -> bool:
    if isinstance(error, sqlite3.OperationalError):
        return getattr(error, "sqlite_errorcode", 0) & 0xFF in _TEMPORARY_FAULTS
    return isinstance(error, RegistryUnavailableError)
