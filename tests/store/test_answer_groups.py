import time

import pytest

from monitor.config.daemon import StoreSettings
from monitor.errors import InputError
from monitor.store import answer_groups, forgetting, retention
from monitor.store.intake import apps
from monitor.store.labelling import drafts
from monitor.times import DAY
from tests.fakes import make_event, store_scored


@pytest.fixture
def app(db):
    events = [make_event(id=str(number)) for number in range(3)]
    store_scored(db, events)
    return events[0].app


def test_groups_are_bounded_by_their_size(db, app, monkeypatch):
    monkeypatch.setattr(answer_groups, "_MOST_BYTES", 10_000)
    first, *_, last = (answer_groups.save(db, range(1, 2_000 + more)) for more in range(4))
    assert answer_groups.load(db, last) == (app, list(range(1, 2_003)))
    with pytest.raises(InputError, match="no longer"):
        answer_groups.load(db, first)


def test_groups_and_drafts_go_with_their_events(db, app):
    answer_groups.save(db, [1, 2])
    drafts.put(db, 1, "Ann", drafts.Draft({}, "private"))
    forgetting.forget(db, ids=["0"], metadata=[], app=None)
    assert (db["label_drafts"].count, db["answer_groups"].count) == (0, 1)
    retention.expire(db, StoreSettings(), time.time() + 10_000 * DAY)
    assert not db["answer_groups"].count


def test_groups_go_with_their_app(db, app):
    answer_groups.save(db, [1, 2])
    apps.remove(db, app, end_alerts=lambda: None)
    assert not db["answer_groups"].count
