"""The judges in child processes: to survive an event that crashes them, and to use more cores."""

import logging
import multiprocessing
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.util import Finalize
from typing import Any

from tqdm import tqdm

from monitor.config.judges import JudgeSettings
from monitor.errors import MonitorError
from monitor.events.event import Event
from monitor.judges import gpu
from monitor.judges.judgement import Judgement, Judges
from monitor.terminal import configure_logging

log = logging.getLogger(__name__)

Loader = Callable[[JudgeSettings], Judges]


class ProcessDeathError(MonitorError):
    """The judges' process was killed, crashed or hung."""


class JudgesProcess:
    def __init__(self, settings: JudgeSettings, load: Loader, timeout: float | None) -> None:
        self.versions: Mapping[str, str] = {}
        self.embedding_version = self.device = ""
        self._settings, self._load, self._timeout = settings, load, timeout
        self._process: BaseProcess | None = None
        self._pipe: Connection | None = None
        self._closed = False

    def start(self) -> Connection:
        """Blocks until the models are loaded."""
        if self._closed:
            raise MonitorError("the judges are stopping")
        context = multiprocessing.get_context("spawn")  # Neither threads nor CUDA survive a fork.
        pipe, theirs = context.Pipe()
        with theirs:
            process = context.Process(target=_serve, args=(theirs, self._load, self._settings), daemon=True)
            process.start()
        self._process = process
        versions, embedding_version, self.device = self._receive(pipe, None)
        if self.versions and (versions, embedding_version) != (self.versions, self.embedding_version):
            raise MonitorError("the judges' files have changed: start the command again")
        self.versions, self.embedding_version, self._pipe = versions, embedding_version, pipe
        return pipe

    def judge(self, events: Sequence[Event]) -> list[Judgement]:
        if len(events) == 1:
            with suppress(ProcessDeathError):  # Try twice, as one crash may not be the event's fault.
                return self._ask(events)
        return self._ask(events)

    def close(self) -> None:
        self._closed = True
        self._kill()

    def _kill(self) -> None:
        self._pipe = None
        if self._process:
            self._process.kill()
            self._process.join()

    def _ask(self, events: Sequence[Event]) -> list[Judgement]:
        pipe = self._pipe or self.start()
        with suppress(ConnectionError):  # `_receive` then reports the cause.
            pipe.send(events)
        judgements: list[Judgement] = self._receive(pipe, self._timeout)
        return judgements

    def _receive(self, pipe: Connection, timeout: float | None) -> Any:
        try:
            if not pipe.poll(timeout):
                raise TimeoutError
            answer = pipe.recv()
        except (EOFError, OSError) as error:
            self._kill()
            cause = f"gave no answer in {timeout:g} s" if isinstance(error, TimeoutError) else "died"
            log.warning("the judges' process %s", cause)
            raise ProcessDeathError(f"the judges' process {cause}") from None
        if isinstance(answer, Exception):
            raise answer
        return answer


class ParallelJudges:
    """Splits each batch between `first` and copies of it, up to `settings.processes` in all.

    One Python process cannot prepare texts as fast as a GPU reads them, and leaves it idle meanwhile."""

    def __init__(
        self, first: Judges, settings: JudgeSettings, load: Loader, timeout: float | None = None
    ) -> None:
        self._first = first
        self._copies = [JudgesProcess(settings, load, timeout) for _ in range(settings.processes - 1)]
        self._threads = ThreadPoolExecutor(settings.processes, "judges-copy")
        for copy in self._copies:  # At exit, Python would wait for ever on children that ignore SIGTERM.
            Finalize(self, copy.close, exitpriority=0)

    @property
    def versions(self) -> Mapping[str, str]:
        return self._first.versions

    @property
    def embedding_version(self) -> str:
        return self._first.embedding_version

    @property
    def device(self) -> str:
        return self._first.device

    def start(self) -> "ParallelJudges":
        """Blocks until the copies are loaded. `first` must be already, as they are held to its versions."""
        for copy in self._copies:
            copy.versions, copy.embedding_version = self.versions, self.embedding_version
        list(self._threads.map(JudgesProcess.start, self._copies))
        return self

    def judge(self, events: Sequence[Event]) -> list[Judgement]:
        step = len(self._copies) + 1
        own, *parts = (events[start::step] for start in range(step))
        asked = [
            self._threads.submit(copy.judge, part)
            for copy, part in zip(self._copies, parts, strict=True)
            if part
        ]
        try:
            results = [self._first.judge(own), *(each.result() for each in asked)]
        finally:
            wait(asked)  # A copy that is still at work would give its answer to the next batch.
        return [results[index % step][index // step] for index in range(len(events))]

    def close(self) -> None:
        for copy in self._copies:
            copy.close()


def _serve(pipe: Connection, load: Loader, settings: JudgeSettings) -> None:
    """The child process's loop. It ends when the parent's end of the pipe closes."""
    for number in (signal.SIGINT, signal.SIGTERM):  # The child gets these too, but must finish its batch.
        signal.signal(number, signal.SIG_IGN)
    tqdm.set_lock(threading.RLock())  # Its own lock is a semaphore, which a killed process leaves behind.
    configure_logging()
    with suppress(EOFError, ConnectionError):
        try:
            judges = load(settings)
        except MonitorError as error:
            return pipe.send(error)
        pipe.send((dict(judges.versions), judges.embedding_version, judges.device))
        while True:
            events = pipe.recv()
            try:
                answer: object = judges.judge(events)
            except Exception as error:
                if judges.device == "cuda" and gpu.fault():
                    break  # After a failed assertion, only a new process can use the GPU again.
                answer = error
            pipe.send(answer)
