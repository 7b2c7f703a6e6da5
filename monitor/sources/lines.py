"""Splitting a stream of bytes into lines, for files and stdin."""

import codecs
import json
from collections import deque
from typing import NamedTuple

from monitor.errors import InputError
from monitor.events.values import LARGEST_HELD

READ_BYTES = 1 << 18


class Line(NamedTuple):
    text: bytes
    number: int
    size: int  # Its bytes in the stream, including the newline and any part that was cut off.


class LineBuffer:
    def __init__(self, name: str, next_number: int = 1) -> None:
        self.lines: deque[Line] = deque()
        self.next_number = next_number
        self._name = name
        self._unfinished = bytearray()
        self._unfinished_size = 0

    def feed(self, data: bytes) -> None:
        at_start = self.next_number == 1 and not self._unfinished_size
        if at_start and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InputError(f"{self._name} is UTF-16, but a stream of JSON lines must be UTF-8")
        *finished, rest = data.split(b"\n")
        for end in finished:
            self._extend(end)
            self._unfinished_size += 1
            self.finish()
            self.next_number += 1
        self._extend(rest)

    @property
    def unfinished(self) -> Line:
        return Line(bytes(self._unfinished), self.next_number, self._unfinished_size)

    def finish(self) -> None:
        """Takes what follows the last newline as a line."""
        if self._unfinished_size:
            self.lines.append(self.unfinished)
            self._unfinished.clear()
            self._unfinished_size = 0

    def finish_if_whole(self) -> None:
        """Takes a complete JSON object as a line, without waiting for its newline."""
        if not self._unfinished[-16:].rstrip().endswith(b"}"):
            return
        try:
            json.loads(self._unfinished)
        except (ValueError, RecursionError):
            return
        self.finish()

    def _extend(self, data: bytes) -> None:
        # A line is cut far above any record's limit, so that it is rejected without filling memory.
        self._unfinished += data[: LARGEST_HELD - len(self._unfinished)]
        self._unfinished_size += len(data)
