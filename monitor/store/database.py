"""The database file: opening, migrating, locking and copying it; transactions, threads and bulk inserts."""

import asyncio
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from filelock import FileLock, Timeout
from pydantic_core import to_json
from sqlite_utils import Database

from monitor.errors import InputError, as_input_error
from monitor.events.event import document_names
from monitor.private_files import OWNER_ONLY, create_private
from monitor.store.damage import damage_report, describe_damage

SCHEMA_VERSION = 3
_APPLICATION_ID = int.from_bytes(b"RAGM")
_SIDE_FILES = ("-wal", "-shm", ".lock")
_SMALLEST_PAGE = 512
_BUSY_TIMEOUT_SECONDS = 30
_CACHE_KIBIBYTES = 16 << 10  # Holds the largest write, so that none of its pages is written twice.
_LARGEST_IDLE_LOG = 64 << 20
_ROWS_AT_ONCE = (256, 16, 1)  # Few sizes, so that each INSERT statement is compiled once.
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def require_sqlite() -> None:
    if sqlite3.sqlite_version_info < (3, 35):  # For RETURNING, and ON CONFLICT with no target.
        raise InputError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and 3.35 or later is needed: "
            "upgrade the system's SQLite, or use a Python that brings its own, such as conda's"
        )


def open_database(
    path: Path, *, create: bool = False, migrate: bool = True, is_daemon: bool = False
) -> Database:
    """Opens one connection. Any thread may use it, but only one at a time.

    Without `migrate`, an earlier release's database keeps its schema, and that release can open it."""
    require_sqlite()
    if not create and not path.is_file():
        raise InputError(f"there is no database at {path}: name yours with --db, or start `rag-monitor run`")
    try:
        if create:
            create_private(path)  # SQLite gives its side files the same mode.
        connection = sqlite3.connect(
            path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
    except (OSError, sqlite3.OperationalError):
        raise InputError(
            f"cannot open {path}: run this as the file's owner, in a folder that exists and is writable"
        ) from None
    db = Database(connection, execute_plugins=False)
    try:
        version = _schema_version(db, path)
        _keep_private(path)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA foreign_keys = ON")
        db.execute(f"PRAGMA cache_size = -{_CACHE_KIBIBYTES}")
        db.execute("PRAGMA temp_store = MEMORY")
        db.execute("PRAGMA secure_delete = ON")  # Deleted text is overwritten on disk.
        db.execute(f"PRAGMA journal_size_limit = {_LARGEST_IDLE_LOG}")
        if not version or (migrate and version < SCHEMA_VERSION):
            if version and not is_daemon:
                with sole_daemon(path, "the database must be migrated, so upgrade and restart that first"):
                    pass  # An earlier release's daemon would fail on the new tables.
            _migrate(db, path)
    except BaseException as error:
        db.close()
        if report := damage_report(error, str(path)):
            raise InputError(report) from None
        raise
    return db


class StoreThread:
    """A connection on a thread of its own, so that SQLite never blocks the event loop. Calls run in order."""

    def __init__(self, path: Path, name: str) -> None:
        self.db = open_database(path)
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix=name)

    async def run(
        self,
        function: Callable[Concatenate[Database, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        call = partial(function, self.db, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self._executor, call)

    def close(self) -> None:
        self._executor.shutdown()
        self.db.close()


def require_intact(db: Database, path: Path) -> None:
    """Reads the whole file, and raises InputError if it is damaged."""
    # In SQLite 3.40, quick_check finds NULLs that are not there in a table such as late_scores.
    (finding,) = db.execute("PRAGMA integrity_check(1)").fetchone()
    if finding != "ok":
        raise InputError(describe_damage(str(path), finding.splitlines()[-1]))


@contextmanager
def transaction(db: Database) -> Iterator[None]:
    """Commits all or nothing, and may be nested.

    It takes the write lock at once, because SQLite does not wait when a reader asks for it later.
    """
    if db.conn.in_transaction:
        with db.atomic():
            yield
        return
    db.conn.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.conn.commit()
    except BaseException:
        db.conn.rollback()
        raise


@contextmanager
def rehearsal(db: Database) -> Iterator[None]:
    """A transaction that is always rolled back, to see what a change would do."""
    db.conn.execute("BEGIN IMMEDIATE")
    try:
        yield
    finally:
        db.conn.rollback()


@contextmanager
def sole_daemon(database: Path, advice: str = "stop it, or name another --db") -> Iterator[None]:
    """Holds the file lock that keeps a second `run` off this database."""
    if not database.resolve().parent.is_dir():
        raise InputError(f"cannot create {database}: its folder does not exist")
    lock = FileLock(f"{database.resolve()}.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another `rag-monitor run` is using {database}: {advice}") from None
    except OSError as error:
        raise InputError(f"cannot lock {database}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def back_up(db: Database, destination: Path) -> None:
    """Copies the database. The copy gets its final name only once it is complete."""
    if destination.exists():
        raise InputError(f"{destination} exists already: name a new file")
    if not destination.absolute().parent.is_dir():
        raise InputError(f"cannot write {destination}: its folder does not exist")
    unfinished = destination.with_name(f"{destination.name}.{os.getpid()}.partial")
    with as_input_error(f"cannot write {destination}"), ExitStack() as cleanup:
        cleanup.callback(unfinished.unlink, missing_ok=True)
        # One read transaction, so the daemon's writes neither wait for it nor restart it.
        create_private(unfinished)
        db.execute("VACUUM INTO ?", [str(unfinished)])
        with unfinished.open("rb") as copy:
            os.fsync(copy.fileno())
        unfinished.rename(destination)


def insert(db: Database, statement: str, rows: Sequence[Sequence[object]]) -> list[Any]:
    """Inserts many rows at the `{}` in `statement`, and returns the rows of its RETURNING clause."""
    returned, done = [], 0
    for size in _ROWS_AT_ONCE:
        while len(rows) - done >= size:
            marks = ",".join([f"({','.join('?' * len(rows[0]))})"] * size)
            returned += db.conn.execute(
                statement.format(marks), [*chain(*rows[done : done + size])]
            ).fetchall()
            done += size
    return returned


def json_text(value: object) -> str:
    """Encodes JSON several times as fast as the standard library, and accepts dataclasses."""
    return to_json(value).decode()


def _keep_private(path: Path) -> None:
    """Tightens files that an earlier release, or a copy, left open to others. Only their owner can."""
    for ending in ("", *_SIDE_FILES):
        with suppress(OSError):
            if (mode := (file := Path(f"{path.resolve()}{ending}")).stat().st_mode) & 0o077:
                file.chmod(mode & OWNER_ONLY)


def _schema_version(db: Database, path: Path) -> int:
    try:
        application_id, version, objects = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    except sqlite3.DatabaseError as error:
        # A database that has lost its header still consists of whole pages.
        if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB and path.stat().st_size % _SMALLEST_PAGE:
            raise InputError(f"{path} is not a rag-monitor database: {error}") from None
        raise
    if objects and application_id != _APPLICATION_ID:
        raise InputError(f"{path} is another program's database, and was left as it is")
    if version > SCHEMA_VERSION:
        raise InputError(
            f"{path} comes from a newer rag-monitor (schema {version}; this one knows {SCHEMA_VERSION}) "
            "and was left as it is: upgrade rag-monitor"
        )
    return int(version)


def _migrate(db: Database, path: Path) -> None:
    def names(contexts: str | None, ids: str | None) -> str:
        return json_text(document_names(json.loads(contexts or "null"), json.loads(ids or "null")))

    db.conn.create_function("document_names", 2, names)  # For the script that names stored documents.
    with transaction(db):
        # Read again under the lock, as another process may have just migrated.
        for version in range(_schema_version(db, path) + 1, SCHEMA_VERSION + 1):
            scripts = files(__package__).joinpath("schema", str(version)).iterdir()
            for script in sorted(scripts, key=lambda script: script.name):
                for statement in _statements(script.read_text(encoding="utf-8")):
                    db.execute(statement)
        db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


def _statements(script: str) -> Iterator[str]:
    """Splits a script, since `executescript` would commit the open transaction."""
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
