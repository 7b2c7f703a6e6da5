from contextlib import closing

from monitor.events.event import document_names
from monitor.store import browsing, retention, texts
from monitor.store.database import open_database
from tests.fakes import make_event, store_scored
from tests.released.release import unpack


def test_a_document_is_named_by_its_id_or_else_by_its_text_and_outlives_the_text(db):
    seqs = store_scored(
        db,
        [
            make_event(contexts=("Returns.", "Returns, part two.", "Fees."), context_ids=("r", "r", "f")),
            make_event(contexts=("Returns are  open.\n", " ", "Fees.")),
            make_event(contexts=("Returns are open.",)),
            make_event(contexts=None),
        ],
    )
    retention.erase_texts(db, seqs)
    by_id, (returns, fees), respaced, none = browsing.documents(db, seqs).values()
    assert (by_id, respaced, none) == (["r", "f"], [returns], [])
    assert returns != fees
    assert "Returns" not in returns


def test_the_released_database_gets_the_same_names(tmp_path):
    with closing(open_database(unpack(tmp_path) / "rag-monitor.db")) as db:
        events = texts.load_events(db, range(100_000))
        stored = browsing.documents(db, list(events))
    assert any(stored.values())
    for seq, event in events.items():
        assert set(stored[seq]) == set(document_names(event.contexts, event.context_ids)) - {""}
