import os
import sqlite3
from contextlib import closing

import pytest

from monitor.errors import InputError
from monitor.events.event import Turn
from monitor.store import state, texts
from monitor.store.database import SCHEMA_VERSION, open_database, sole_daemon, transaction
from monitor.store.intake import queue
from tests.fakes import make_event, store_scored
from tests.web.support import pages_alone


def test_a_new_database_is_versioned_and_in_wal_mode(db):
    assert db.execute("PRAGMA user_version").fetchone() == (SCHEMA_VERSION,)
    assert db.journal_mode == "wal"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (f"user_version = {SCHEMA_VERSION + 1}", "newer rag-monitor"),
        ("application_id = 7", "another program"),
    ],
)
def test_a_database_that_is_not_this_releases_is_refused_untouched(db_path, change, message):
    open_database(db_path, create=True).close()
    with closing(sqlite3.connect(db_path)) as other:
        other.execute(f"PRAGMA {change}")
    before = db_path.read_bytes()
    with pytest.raises(InputError, match=message):
        open_database(db_path, create=True)
    assert db_path.read_bytes() == before


def test_an_old_sqlite_is_named_before_anything_is_created(db_path, monkeypatch, cli):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    with pytest.raises(InputError, match=r"3\.35 or later"):
        open_database(db_path, create=True)
    assert (db_path.exists(), cli("check").exit_code) == (False, 2)


def test_a_wrong_path_is_named_and_nothing_is_created(db_path):
    with pytest.raises(InputError, match="no database at"):
        open_database(db_path)
    assert not db_path.exists()
    db_path.write_text('{"query": "this is a log"}\n' * 100)
    with pytest.raises(InputError, match="not a rag-monitor database"):
        open_database(db_path)


@pytest.fixture
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(folder):
    return {file.name: file.stat().st_mode & 0o777 for file in folder.iterdir()}


@pytest.mark.usefixtures("_usual_umask")
def test_the_database_its_side_files_and_a_backup_are_for_their_owner_alone(db_path, tmp_path, cli):
    with sole_daemon(db_path), closing(open_database(db_path, create=True)):
        assert cli("backup", "copy.db", "--db", db_path).exit_code == 0
        own = [db_path.name + ending for ending in ("", "-wal", "-shm", ".lock")]
        assert modes(tmp_path) == dict.fromkeys([*own, "copy.db"], 0o600)
        for name in own:
            (tmp_path / name).chmod(0o664)
        open_database(db_path).close()
        assert set(modes(tmp_path).values()) == {0o600}


@pytest.mark.usefixtures("_usual_umask")
@pytest.mark.parametrize("command", [("export",), ("gold", "export")])
def test_a_new_file_of_texts_is_for_its_owner_alone(db, db_path, tmp_path, cli, command):
    store_scored(db, [make_event(id="one")])
    assert cli(*command, "texts.csv", "--db", db_path).exit_code == 0
    assert modes(tmp_path)["texts.csv"] == 0o600


@pytest.mark.usefixtures("_usual_umask")
def test_another_programs_file_keeps_its_mode(db_path, tmp_path):
    with closing(sqlite3.connect(db_path)) as other:
        other.execute("CREATE TABLE notes (text)")
    with pytest.raises(InputError, match="another program"):
        open_database(db_path, create=True)
    assert modes(tmp_path) == {db_path.name: 0o644}


DAMAGES = {
    "header": lambda data, _: bytes(100) + data[100:],
    "schema": lambda data, _: data[:100] + b"\xff" * 3996 + data[4096:],
    "cut short": lambda data, _: data[: len(data) // 2 + 7],
    "a table": lambda data, at: data[:at] + b"\xff" * 4096 + data[at + 4096 :],
}


def damage(db_path, how):
    with closing(open_database(db_path, create=True)) as db:
        store_scored(db, [make_event(id="e1", answer="Thirty days.")])
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'texts'").fetchone()
    db_path.write_bytes(how(db_path.read_bytes(), (page - 1) * 4096))


@pytest.mark.parametrize("command", ["check", "backup copy.db", "export - --show all", "forget --id e1"])
@pytest.mark.parametrize("kind", DAMAGES)
def test_a_damaged_database_is_called_that_with_the_way_to_restore_it(db_path, cli, kind, command):
    damage(db_path, DAMAGES[kind])
    result = cli(*command.split(), "--db", db_path)
    assert (result.exit_code, "is damaged" in result.stderr, "backup" in result.stderr) == (2, True, True)
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("change", [(b"Thirty days.", b"Thirty \xffays."), (b'["Order', b'#"Order')])
def test_the_api_calls_a_broken_value_damage_too_without_quoting_it(db_path, change):
    damage(db_path, lambda data, _: data.replace(*change))
    with pages_alone(db_path) as client:
        reply = client.get("/v1/event?id=e1")
    assert (reply.status, "is damaged" in reply.text, "Thirty" in reply.text) == (503, True, False)


def test_a_transaction_takes_its_inner_ones_with_it(db):
    def fail_after_an_inner_write():
        with transaction(db):
            with transaction(db):
                state.put(db, "inner", 1)
            raise KeyError

    with pytest.raises(KeyError):
        fail_after_an_inner_write()
    assert state.get(db, "inner") is None


def test_an_event_comes_back_as_it_went_in(db):
    event = make_event(
        query="Hva koster det? 🙂",
        contexts=("a", ""),
        timestamp=12.5,
        variant="b",
        metadata={"user": {"tier": 2}},
        trace_id="t",
        conversation_id="c",
        history=(Turn("user", "Hi"),),
        instructions="Be brief.",
        retrieval_query="price",
        retrieval_status="error",
        reference="Ten.",
        context_ids=("1", "2"),
        reference_context_ids=(),
        scores={"answer_relevance": 0.0},
    )
    bare = make_event(contexts=None)
    seqs = [queue.enqueue(db, each, received_at=0) for each in (event, bare)]
    assert list(texts.load_events(db, seqs).values()) == [event, bare]
