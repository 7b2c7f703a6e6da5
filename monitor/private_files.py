"""Files that hold users' texts are for their owner alone."""

from contextlib import suppress
from pathlib import Path

OWNER_ONLY = 0o600


def create_private(path: Path) -> None:
    """A file that exists is not even opened, as closing it would drop this process's locks on it."""
    if not path.exists():  # It may be a pipe, such as /dev/stdout, which has no path to resolve to.
        with suppress(FileExistsError):
            path.resolve().touch(OWNER_ONLY, exist_ok=False)
