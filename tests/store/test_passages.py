import json
from contextlib import closing

import pytest

from monitor.config.daemon import StoreSettings
from monitor.store import judges, retention, texts
from monitor.store.database import open_database
from monitor.store.forgetting import forget, wipe
from monitor.store.intake import queue
from monitor.times import DAY
from tests.fakes import make_event, store_scored

RETURNS, FEES, PROMPT = (f"All about {subject}. " * 10 for subject in ("returns", "fees", "manners"))


def stored(db):
    return sorted(text for (text,) in db.execute("SELECT text FROM passages"))


def test_each_passage_and_system_prompt_is_stored_once_and_events_come_back_whole(db, db_path):
    lists = [(RETURNS, FEES), (FEES, "7", "", FEES, PROMPT), (), None]
    events = [make_event(contexts=each, instructions=PROMPT) for each in lists * 2]
    seqs = store_scored(db, events[:4])
    seqs += queue.add_scored(db, [(each, 1.0, False) for each in events], received_at=0)[4:]
    assert list(texts.load_events(db, seqs).values()) == events
    assert list(judges.stored_contexts(db)) == [*lists[1], *lists[0]]
    wipe(db, vacuum=True)
    assert [db_path.read_bytes().count(each.encode()) for each in (RETURNS, FEES, PROMPT)] == [1, 1, 1]
    retention.erase_texts(db, seqs)
    assert db["passages"].count == db["passage_uses"].count == 0


@pytest.mark.parametrize(
    "erase",
    [
        lambda db, day: forget(db, ids=[str(day)], metadata=[], app=None),
        lambda db, day: retention.expire(db, StoreSettings(), (day + 30.5) * DAY),
        lambda db, day: retention.expire(db, StoreSettings(keep_text="1d"), (day + 1.5) * DAY),
    ],
    ids=["forget", "keep_events", "keep_text"],
)
def test_a_passage_goes_with_its_last_event(db, erase):
    first = make_event(id="1", timestamp=DAY, contexts=(RETURNS, FEES, FEES), instructions=PROMPT)
    last = make_event(id="2", timestamp=2 * DAY, contexts=(FEES,))
    seqs = store_scored(db, [first, last])
    erase(db, 1)
    assert (stored(db), list(texts.load_events(db, seqs).values())) == ([FEES], [last])
    erase(db, 2)
    assert stored(db) == []


def test_older_rows_give_up_their_passages_in_batches_that_survive_a_crash(db, db_path, monkeypatch):
    events = [make_event(contexts=(RETURNS, f"{number} {FEES}"), instructions=PROMPT) for number in range(5)]
    seqs = store_scored(db, events)
    retention.erase_texts(db, seqs)
    for seq, event in zip(seqs, events, strict=True):
        row = seq, event.query, event.answer, json.dumps(event.contexts), json.dumps({"instructions": PROMPT})
        db.execute("INSERT INTO texts VALUES (?, ?, ?, ?, ?)", row)
    events.append(make_event(contexts=(RETURNS,)))
    seqs += store_scored(db, events[-1:])
    monkeypatch.setattr(retention, "_ROWS_AT_ONCE", 2)
    assert retention.expire(db, StoreSettings(), 0)
    with monkeypatch.context() as crashing:
        crashing.setattr("monitor.store.state.put", None)
        with pytest.raises(TypeError):
            texts.share_older_passages(db, 2)
    assert (len(stored(db)), list(texts.load_events(db, seqs).values())) == (3, events)

    with closing(open_database(db_path)) as restarted:
        while retention.expire(restarted, StoreSettings(), 0):
            pass
    assert (len(stored(db)), list(texts.load_events(db, seqs).values())) == (7, events)
    assert not any(RETURNS in row["contexts"] or PROMPT in row["extras"] for row in db["texts"].rows)
    retention.erase_texts(db, seqs)
    assert stored(db) == []
