"""What `run` makes of workers' reports."""

import asyncio
import random

import pytest
from msgspec import structs

from dev.harness import daemon_settings, eventually, running
from monitor.config import Settings
from monitor.config.judges import JudgeSettings
from monitor.daemon.daemon import Daemon
from monitor.errors import InputError
from monitor.events.event import ANSWER_FAITHFULNESS, DIMENSIONS, Rejection, Turn
from monitor.judges.judgement import Claim, Score
from monitor.judges.start import load_judges
from monitor.pipeline.admission import Admission
from monitor.pipeline.deliveries import Delivered
from monitor.pipeline.from_workers import Upstream
from monitor.pipeline.worker_messages import (
    VERSION,
    EventKey,
    Failed,
    Origin,
    Progress,
    SampledOut,
    Scored,
    Unreadable,
    encode,
)
from monitor.sources.source import Chunk, Record, Source
from monitor.store import scores, state
from monitor.store.database import open_database
from monitor.store.intake import counts, rejects
from tests.fakes import FakeJudges, make_event, store_scored
from tests.judges.tiny import save_tiny_model

NOON = 1_700_000_000.0
ORIGIN = Origin("events/0", 0, NOON, "default")


class ClaimingJudges(FakeJudges):
    def _judge(self, event):
        judgement = super()._judge(event)
        judgement.scores[ANSWER_FAITHFULNESS] = Score(0.25, None, (Claim("Därför.", 0, 7, 0.25, "No."),))
        return judgement


def scored(event, judges=None, probability=1.0):
    judges = judges or FakeJudges()
    return Scored.of(ORIGIN, event, probability, judges.judge([event])[0], judges)


def sampled_out(event):
    return SampledOut(*ORIGIN, EventKey(event.id, event.app, event.timestamp))


def report(offset, message, at=NOON):
    return structs.replace(message, offset=offset, timestamp=at)


def chunk(*reports, version=VERSION):
    raws = (each if isinstance(each, bytes) else encode(each) for each in reports)
    records = [
        Record(raw=raw, stream="scores/0", position="here", id="1", report_version=version) for raw in raws
    ]
    return Chunk(records, {"scores/0": {"next": len(records)}})


def admit(db, *reports):
    Admission(Settings()).admit(db, chunk(*reports))
    return {outcome: count for outcome, count in counts.by_app(db)["default"].items() if count}


def test_the_tables_are_as_if_the_events_were_scored_here(db, tmp_path):
    extras = {
        "history": (Turn("user", "Hei 👋"),),
        "context_ids": ("a",),
        "scores": {"answer_relevance": 0.5},
    }
    events = [make_event(timestamp=NOON + number, variant="b") for number in range(280)]
    events += [
        make_event(timestamp=NOON, metadata={"refusal": True}, contexts=None, **extras),
        make_event(contexts=()),
    ]
    admit(db, *(report(n, scored(event, ClaimingJudges(), 0.5)) for n, event in enumerate(events)))
    local = open_database(tmp_path / "local.db", create=True)
    store_scored(local, events, probability=0.5, judges=ClaimingJudges())
    for each in (db, local):
        each.execute("UPDATE events SET received_at = 0")
        each.execute("UPDATE claims SET unsupported = json(unsupported)")
    for table in ("events", "texts", "active_scores", "claims", "embeddings"):
        assert list(db[table].rows) == list(local[table].rows) != []
    assert 0 < db["label_requests"].count < len(events)
    local.close()


def test_a_redelivery_changes_nothing_but_a_repeat_is_a_duplicate(db):
    kept, dropped, poison = (make_event(timestamp=NOON) for _ in range(3))
    first = [
        report(0, scored(kept)),
        report(1, sampled_out(dropped)),
        report(2, Unreadable(*ORIGIN, Rejection("not JSON"), b"{")),
        report(3, Failed(*ORIGIN, poison, 1.0, "it broke a judge")),
    ]
    once = {"scored": 1, "sampled_out": 1, "rejected": 2}
    assert admit(db, *first, first[2]) == once | {"redelivered": 1}
    assert admit(db, *first, report(1, scored(dropped))) == once | {"redelivered": 6}
    repeats = admit(db, report(4, scored(kept)), report(5, scored(dropped)), report(6, sampled_out(kept)))
    assert repeats == once | {"redelivered": 6, "duplicate": 3}
    assert [(each.position, each.raw) for each in rejects.newest(db, None, 9)] == [
        ("events/0 offset 3", None),
        ("events/0 offset 2", b"{"),
    ]


def test_without_store_text_not_even_a_failed_event_keeps_its_text(db):
    reports = [report(0, scored(make_event())), report(1, Failed(*ORIGIN, make_event(), 1.0, "it broke"))]
    Admission(Settings(store={"store_text": False})).admit(db, chunk(*reports))
    assert (db["events"].count, db["texts"].count) == (2, 0)


def test_the_first_of_two_verdicts_in_one_chunk_wins(db):
    one, other = make_event(), make_event()
    outcomes = [sampled_out(one), scored(one), scored(other), sampled_out(other)]
    assert admit(db, *map(report, range(4), outcomes)) == {"scored": 1, "sampled_out": 1, "duplicate": 2}
    assert [row["id"] for row in db["events"].rows] == [other.id]


def test_a_topic_created_anew_is_no_redelivery(db):
    without_an_id = scored(make_event(id="events/0/0"))
    assert admit(db, report(0, without_an_id), report(0, without_an_id, at=NOON + 60)) == {"scored": 2}


def test_offsets_count_once_in_any_order():
    chance, delivered, seen = random.Random(0), Delivered(), set()
    for _ in range(2000):
        start = chance.randrange(400)
        offsets = range(start, start + chance.choice([1, 1, 1, 4]))
        assert delivered.add(offsets.start, offsets.stop) == len(set(offsets) - seen)
        seen.update(offsets)


def test_a_newer_format_is_refused_untouched_and_a_damaged_report_is_rejected(db):
    good = report(0, scored(make_event()))
    with pytest.raises(InputError, match=r"version '2' .* upgrade `run`"):
        Admission(Settings()).admit(db, chunk(good, version=b"2"))
    assert not state.positions(db)
    damaged = [encode(good).replace(b"0.9", b"9.0"), structs.replace(good, embedding=b"odd")]
    assert admit(db, b"{", b"[]", *damaged, good) == {"scored": 1, "rejected": 4}


def test_a_partition_is_behind_until_a_live_worker_says_otherwise():
    upstream = Upstream()
    upstream.observe([], reports=1)
    assert upstream.lag is None
    for partition, lag, at, expected in [
        (0, 0, 0, [0, 1]),
        (1, 7, 1, [0, 7]),
        (1, 0, 2, [0, 0]),
        (1, 0, 30, [1, 0]),
    ]:
        upstream.observe([Progress(f"events/{partition}", lag, NOON + at, {"events": 2})], reports=1)
        assert list(upstream.lag.values()) == expected


@pytest.mark.slow
def test_the_watermark_follows_the_slowest_source_partition(db_path, monkeypatch):
    def reports_of(partition, offset, at, lag):
        stream = f"events/{partition}"
        event = structs.replace(report(offset, scored(make_event(timestamp=at))), stream=stream)
        return event, Progress(stream, lag, NOON, {"events": 2})

    source = Replay(chunk(*reports_of(0, 0, NOON + 7200, 0), *reports_of(1, 0, NOON, 1)))
    monkeypatch.setattr("monitor.daemon.daemon.open_source", lambda *_, **__: source)
    with running(daemon_settings(db_path)) as daemon:
        assert eventually(lambda: daemon.metric("rag_watermark_timestamp_seconds")) == NOON
        source.chunks.append(chunk(*reports_of(1, 1, NOON + 60, 0)))
        eventually(lambda: daemon.metric("rag_watermark_timestamp_seconds") == NOON + 7200)


class Replay(Source):
    def __init__(self, *chunks, ends=False):
        self.chunks, self._ends = list(chunks), ends

    async def read(self, limit):
        if self.chunks:
            return self.chunks.pop()
        self.exhausted = self._ends
        await asyncio.sleep(0.05)
        return Chunk()


@pytest.mark.slow
def test_a_rolling_change_of_judge_mixes_nothing_and_loses_nothing(db, db_path, tmp_path):
    models = [save_tiny_model(tmp_path / str(seed), seed=seed) for seed in range(2)]
    configs = [{"embedding": models[0], **dict.fromkeys(DIMENSIONS, model)} for model in models]
    old, new = (load_judges(JudgeSettings(**config)) for config in configs)
    events = []

    def aggregate(config, workers):
        reports = []
        for judges in workers * 5:
            events.append(make_event(timestamp=NOON + len(events)))
            reports.append(report(len(events), scored(events[-1], judges)))
        settings = daemon_settings(
            db_path, f"kafka://127.0.0.1:1/{Settings().worker.scores_topic}", judges=config
        )
        asyncio.run(
            Daemon(settings, once=True, listen=False, source=Replay(chunk(*reports), ends=True)).run()
        )
        active = "SELECT score FROM active_scores WHERE dimension = 'answer_relevance' ORDER BY seq"
        return scores.active_versions(db), [score for (score,) in db.execute(active)]

    def all_by(judges):
        values = [each.scores["answer_relevance"].value for each in judges.judge(events)]
        return judges.versions, pytest.approx(values, abs=1e-5)

    assert aggregate(configs[0], [old]) == all_by(old)
    assert aggregate(configs[0], [old, new]) == all_by(old)
    assert aggregate(configs[1], [old, new]) == all_by(new)
    assert aggregate(configs[1], [new]) == all_by(new) != (new.versions, all_by(old)[1].expected)
