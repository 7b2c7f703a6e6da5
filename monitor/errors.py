"""Failures that reach the user as one line and an exit code, with no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class MonitorError(Exception):
    """A failure while running."""

    exit_code = 3


class InputError(MonitorError):
    """Bad usage, configuration or file."""

    exit_code = 2


class NotFoundError(InputError):
    """There is no such app, incident or event."""


@contextmanager
def as_input_error(failure: str, file: object = None) -> Iterator[None]:
    """Raises an OSError as `failure` and its reason. With `file`, it names the file at fault, or that one."""
    try:
        yield
    except BrokenPipeError:  # Whoever read the output has had enough, which is no fault.
        raise
    except OSError as error:
        named = f"{failure} {error.filename or file}" if file else failure
        raise InputError(f"{named}: {error.strerror}") from None
