import sqlite3
from contextlib import closing

import pytest

from monitor.errors import InputError
from monitor.events.event import Turn
from monitor.store import state, texts
from monitor.store.database import SCHEMA_VERSION, open_database, transaction
from monitor.store.intake import queue
from tests.fakes import make_event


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
