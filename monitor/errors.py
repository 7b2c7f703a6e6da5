"""Failures that reach the user as one line and an exit code, with no traceback."""


class MonitorError(Exception):
    """A failure while running."""

    exit_code = 3


class InputError(MonitorError):
    """Bad usage, configuration or file."""

    exit_code = 2


class NotFoundError(InputError):
    """There is no such app, incident or event."""
