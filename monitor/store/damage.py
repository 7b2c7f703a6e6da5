"""Recognising a damaged database."""

import sqlite3
from json import JSONDecodeError
from traceback import walk_tb

# These parse no JSON but what is stored.
_READERS = ("monitor.store.", "monitor.analysis.", "monitor.web.views.")


def damage_report(error: BaseException, name: str = "the database") -> str | None:
    """What to tell the user, if the error means that the file is damaged."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    # Python raises this one itself, with no code, and quotes the text.
    if isinstance(error, sqlite3.OperationalError) and str(error).startswith("Could not decode to UTF-8"):
        return describe_damage(name, "a text in it cannot be read")
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return describe_damage(name, "its header is lost" if code == sqlite3.SQLITE_NOTADB else str(error))
    if isinstance(error, JSONDecodeError) or "type=json_invalid" in str(error):  # The second is pydantic's.
        modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
        if any(module.startswith(_READERS) for module in modules):
            return describe_damage(name, "a value in it cannot be read")
    return None


def describe_damage(name: str, cause: str) -> str:
    return (
        f"{name} is damaged ({cause}). To restore a backup, stop the daemon, move the database away with its "
        "-wal and -shm files, and put a copy from `rag-monitor backup` in its place"
    )
