"""Logs and progress bars. Both go to stderr, so that stdout holds results alone."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from functools import lru_cache
from itertools import islice
from typing import NoReturn, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_SECONDS_BETWEEN_LOGGED_BARS = 10
_BATCH = 32


class _AboveBarsHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(self.format(record), file=sys.stderr)


def configure_logging() -> None:
    formatter = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = _AboveBarsHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("monitor").setLevel(logging.INFO)


@lru_cache(maxsize=100)
def log_error_once(message: str) -> None:
    """Logs the error being handled, with its traceback. A retry that fails the same way logs nothing."""
    logging.getLogger(__name__).exception(message)


def progress_bar(description: str, total: int | None = None, unit: str = "events") -> "tqdm[NoReturn]":
    """A bar that appears only if the work takes a while, and redraws rarely in a log file."""
    interactive = sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        delay=1 if interactive else _SECONDS_BETWEEN_LOGGED_BARS,
        mininterval=0.2 if interactive else _SECONDS_BETWEEN_LOGGED_BARS,
        maxinterval=_SECONDS_BETWEEN_LOGGED_BARS,
        dynamic_ncols=True,
    )


def in_batches(items: Iterable[Item], description: str) -> Iterator[list[Item]]:
    """Batches for the judges, with a progress bar that counts each once the next is asked for."""
    with progress_bar(description, len(items) if isinstance(items, Sized) else None) as bar:
        rest = iter(items)
        while batch := list(islice(rest, _BATCH)):
            yield batch
            bar.update(len(batch))


def printable(text: str) -> str:
    """User text on one line, with no character that a terminal would obey."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)
