"""What users stored with a release opens whole, resumes, and gives the output that the release gave."""

import asyncio
import json
import re
import sqlite3
import time
from collections import Counter
from contextlib import closing
from datetime import datetime
from unittest.mock import patch

import pytest
from aiokafka import AIOKafkaClient
from prometheus_client import CollectorRegistry

from dev.harness import record
from monitor.audits.budget import SpendingCap
from monitor.audits.sample import AuditSample
from monitor.config import Settings, load_settings
from monitor.evaluators.llm.replies import Usage
from monitor.judges.text.identifiers import VERSION_SUFFIX
from monitor.metrics.evaluators import EvaluatorMetrics
from monitor.metrics.status import LiveStatus
from monitor.pipeline.admission import Admission
from monitor.pipeline.worker_messages import VERSION, decode, encode
from monitor.sources.kafka_topics import existing
from monitor.sources.source import Chunk, Record
from monitor.store import state, texts
from monitor.store.database import StoreThread, open_database, sole_daemon
from monitor.store.intake import counts
from monitor.times import DAY, clock
from tests.released.release import (
    FIRST,
    OPENING_COMMANDS,
    RELEASES,
    RESUME,
    SECOND,
    json_values,
    recorded_messages,
    recorded_outputs,
    resume_log,
    unpack,
)

pytestmark = pytest.mark.slow

INGEST_ALERTS = ("RagMappingBroken", "RagIngestSilent")  # These go by the wall clock.
# The rules for these have changed since the releases, as CHANGELOG.md says.
DECIDED_ANEW = {"gate": ("passed", "failures", "warnings"), "judge": ("retrain",)}
FROM_OTHER_TRAFFIC = ("basis", "method", "value", "low", "high", "answered_faithfully", "description")
FROM_OTHER_TRAFFIC += ("labels_needed", "labelled_span", "stale_because")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def released(release, tmp_path, monkeypatch, fake_time):
    """The clock goes on from the recording, as its leases and waiting feedback have expired since."""
    monkeypatch.setenv("RAG_MONITOR_EVALUATORS__USE", "[]")
    path = unpack(tmp_path, release) / "rag-monitor.db"
    with closing(sqlite3.connect(path)) as db:
        (recorded_at,) = db.execute("SELECT max(received_at) FROM events").fetchone()
    since = time.time() - recorded_at - 60
    clock.follow(lambda: time.time() - since, time.monotonic)  # Until `fake_time` puts the real one back.
    return path


def differences(then, now, path=""):
    """Where `now` lacks or changes something. It may have more keys, and processors round differently."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key, value in then.items():
            yield from differences(value, now.get(key, "is missing"), f"{path}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif now != (pytest.approx(then, abs=1e-5) if isinstance(then, float) else then):
        yield f"{path}: {then!r}, now {now!r}"


def without(keys, value):
    if isinstance(value, dict):
        return {key: without(keys, each) for key, each in value.items() if key not in keys}
    return [without(keys, each) for each in value] if isinstance(value, list) else value


def where_labels_are_live(then, now):
    """Bounds from labels on other traffic are now wider, and a collapse makes earlier labels stale."""
    for name in ("estimates", "segments"):
        live = {
            (e["app"], e["dimension"], e["window"], e["segment"]) for e in now[name] if e["basis"] == "live"
        }
        then[name] = [
            e
            if (e["app"], e["dimension"], e["window"], e["segment"]) in live
            else without(FROM_OTHER_TRAFFIC, e)
            for e in then[name]
        ]
    for report in (then, now):
        for holder in (report, *report.get("incidents", ())):
            holder["alerts"] = [e for e in holder["alerts"] if e["name"] != "RagGoldStale" or e["ended_at"]]
        report["alert_states"] = [e for e in report["alert_states"] if e["name"] != "RagGoldStale"]


def without_tenants_alerts(report):
    """The releases watched no tenant. Its alert also moves the ids of those that follow."""
    for holder in (report, *report.get("incidents", ())):
        holder["alerts"] = without(["id"], [e for e in holder["alerts"] if "tenant=" not in e["segment"]])
    report["alert_states"] = [e for e in report["alert_states"] if "tenant=" not in e["segment"]]


def rows_by_table(connection):
    tables = [name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {name: connection.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in tables}


def untouched_by_other_apps(report):
    """The parts of a report that do not depend on where an app's windows end, and all of the newest app's."""
    lists = ("estimates", "segments", "drift", "alert_states", "labels")
    return {
        "counts": report["counts"],
        "baselines": report["baselines"],
        "alerts": [e | {"ended_at": None} if e["name"] == "RagQueryDrift" else e for e in report["alerts"]],
    } | {
        name: [e for e in report[name] if e["app"] == "help" and e.get("name") not in INGEST_ALERTS]
        for name in lists
    }


def without_ingest_and_suspects(report):
    """Suspects are looked for anew as the analysis goes on, and that search may improve.

    Drift waits for a new baseline, as the queries hold numbers that are now embedded in another way."""
    left_out = (*INGEST_ALERTS, "RagQueryDrift")
    return report | {
        "drift": [each["status"] for each in report["drift"]],
        "alert_states": [each for each in report["alert_states"] if each["name"] not in left_out],
        "incidents": [each | {"suspects": None, "looked_at": None} for each in report["incidents"]],
    }


async def take_for_the_recorded_topics(path, broker, names):
    """A topic's id is stored with its offsets, and Kafka gives each new topic another."""
    client = AIOKafkaClient(bootstrap_servers=broker.address)
    await client.bootstrap()
    topics = await existing(client, names)
    await client.close()
    update = (
        "UPDATE positions SET position = json_replace(position, '$.topic_id', ?) WHERE stream = ? || '/0'"
    )
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executemany(update, [(topics.ids[name], name) for name in names])


def outcomes(path):
    with closing(open_database(path)) as db:
        return Counter(
            {(app, name): n for app, each in counts.by_app(db).items() for name, n in each.items()}
        )


def all_events(db):
    return list(texts.load_events(db, range(100_000)).values())


def test_every_event_is_the_same_once_its_passages_are_shared(released, monkeypatch):
    monkeypatch.setattr("monitor.store.texts._SHORTEST_PASSAGE", 1)
    with closing(sqlite3.connect(released)) as untouched:
        contexts = [json.loads(each or "null") for (each,) in untouched.execute("SELECT contexts FROM texts")]
    with closing(open_database(released)) as db:
        before = all_events(db)
        assert [None if each.contexts is None else list(each.contexts) for each in before] == contexts
        while texts.share_older_passages(db, 500):
            pass
        assert all_events(db) == before
        shared = {text for each in before for text in (*(each.contexts or ()), each.instructions) if text}
        assert db["passages"].count == len(shared) > 0


def schema_of(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def test_a_backup_and_a_check_leave_the_way_back_to_the_release_open(release, released, cli):
    assert cli("backup", "copy.db").exit_code == cli("check", "--source", "log.jsonl").exit_code == 0
    assert schema_of(released) == schema_of("copy.db") == int(release.name)


def test_no_command_migrates_the_database_under_the_releases_daemon(release, released, cli):
    with sole_daemon(released):
        refused = cli("rejects", "list")
    assert (refused.exit_code, schema_of(released)) == (2, int(release.name))
    assert "upgrade and restart" in refused.stderr


def test_the_database_opens_with_every_row(release, released):
    with closing(sqlite3.connect(released)) as untouched:
        before = rows_by_table(untouched)
    empty = [name for name, rows in before.items() if not rows]
    assert empty == (["late_scores"] if release == FIRST else [])
    with closing(open_database(released)) as db:
        assert list(differences(before, rows_by_table(db))) == []
        assert db.execute("PRAGMA foreign_key_check").fetchall() == []


@pytest.mark.parametrize("command", OPENING_COMMANDS)
def test_commands_print_what_the_release_printed(release, released, cli, command):
    """`score` loads the folders from `judge train`."""
    then, printed = recorded_outputs(release)[command], cli(*command.split()).stdout
    # The release printed this count as a time.
    then = re.sub(
        r'(?<="looked_at": )"(.*?)"', lambda at: f"{datetime.fromisoformat(at[1]).timestamp():.0f}", then
    )
    if command == "gold export":
        assert printed.splitlines() == then.splitlines()
    else:
        kept = without(DECIDED_ANEW.get(command.split()[0], ()), json_values(then))
        assert list(differences(kept, json_values(printed))) == []


@pytest.mark.parametrize("has_numbers", [True, False])
def test_an_app_keeps_its_embeddings_unless_numbers_in_its_queries_change_them(released, has_numbers):
    versions = (
        "SELECT version FROM embeddings JOIN events USING (seq) WHERE app = 'shop' "
        "UNION SELECT version FROM drift_baselines UNION SELECT version FROM drift_baseline_queries"
    )
    with closing(sqlite3.connect(released, isolation_level=None)) as untouched:
        untouched.execute("UPDATE texts SET query = 'Is the iPhone 15 in stock?' WHERE NOT ?", [has_numbers])
        [(before,)], rows = untouched.execute(versions), rows_by_table(untouched)
    with closing(open_database(released)) as db:
        assert db.execute(versions).fetchall() == [(before if has_numbers else before + VERSION_SUFFIX,)]
        assert db["drift_baseline_queries"].count == rows["drift_baseline_queries"]


def open_alerts(report):
    return {(each["name"], each["dimension"]) for each in report["alerts"] if each["ended_at"] is None}


def test_a_file_the_queue_a_waiting_trace_and_the_analysis_resume(release, released, cli):
    before, versions = outcomes(released), cli("judge", "status", "--json").stdout
    resume_log(released.parent)
    assert cli(*RESUME).exit_code == 0
    assert outcomes(released) - before == {("shop", "scored"): 3 + 80, ("help", "scored"): 1}
    recorded, now = recorded_outputs(release), json.loads(cli("report", "--json").stdout)
    at_rest, then = json.loads(recorded["report --json"]), json.loads(recorded["resumed"])
    assert ("RagGoldStale", "answer_faithfulness") in open_alerts(now)
    where_labels_are_live(then, now)
    without_tenants_alerts(then)
    without_tenants_alerts(now)
    if release == FIRST:
        # It moved every app on to the time of help's last event, 25 days after shop's. That emptied shop's
        # and chat's windows and ended shop's drift alert. Each app now keeps its own time.
        assert list(differences(untouched_by_other_apps(then), untouched_by_other_apps(now))) == []
    else:
        assert list(differences(*map(without_ingest_and_suspects, (then, now)))) == []
    assert {each["app"] for each in now["estimates"]} == {"chat", "help", "shop"}
    assert ("RagQueryDrift", None) in open_alerts(at_rest) & open_alerts(now)
    assert len(now["alerts"]) > len(at_rest["alerts"])
    assert [(each["version"], each["since"]) for each in json.loads(versions)] == [
        (each["version"], each["since"]) for each in json.loads(cli("judge", "status", "--json").stdout)
    ]


def test_a_judge_trained_from_the_accurate_profile_still_tells_true_from_false(cli, monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_JUDGES__PROFILE", "fast")  # For the other dimensions.
    monkeypatch.setenv("RAG_MONITOR_JUDGES__ANSWER_FAITHFULNESS", str(SECOND / "accurate_judge"))
    texts = [
        ("What does a repair cost?", "A repair costs 120 euros.", "You will be charged {} euros."),
        (
            "Was kostet eine Reparatur?",
            "Eine Reparatur kostet 120 Euro.",
            "Sie müssen dafür {} Euro bezahlen.",
        ),
    ]
    rows = [
        json.dumps({"query": query, "contexts": [context], "answer": answer.format(price)})
        for query, context, answer in texts
        for price in (120, 450)
    ]
    scored = json_values(cli("score", "-", input="\n".join(rows)).stdout)
    assert [each["scores"]["answer_faithfulness"] > 0.5 for each in scored] == [True, False, True, False]


def test_kafka_offsets_and_workers_deliveries_resume(release, released, cli, broker):
    before, messages = outcomes(released), recorded_messages(release)
    events, scores = topics = ("released-events", "released-scores")
    for topic in topics:
        broker.recreate_topic(topic)
    broker.produce(events, [*[b"read before"] * 803, record("-new")])
    broker.produce(scores, messages * 2, headers=[("rag-monitor-scores", b"1")])
    asyncio.run(take_for_the_recorded_topics(released, broker, topics))
    for topic in topics:
        assert cli("run", "--once", "--source", f"kafka://{broker.address}/{topic}").exit_code == 0
    added = outcomes(released) - before
    assert added["shop", "scored"] == 3 + 1
    assert added["shop", "rejected"] == 0
    reports = len(messages) - 2  # But for the lost records and the progress.
    assert {name: n for (app, name), n in added.items() if app == "chat"} == {"redelivered": reports}


async def test_second_opinions_keep_their_spending_and_pace(released, monkeypatch):
    monkeypatch.delenv("RAG_MONITOR_EVALUATORS__USE")
    settings = load_settings().evaluators
    with closing(StoreThread(released, "test")) as store:
        stored = await store.run(state.get, "evaluators.sample")
        now = stored["pace"]["at"]
        day = (await store.run(state.get, "evaluators.spent"))[0] * DAY
        cap = SpendingCap(settings, store, EvaluatorMetrics(settings, CollectorRegistry(), LiveStatus()))
        with patch.object(clock, "now", lambda: day):
            assert await cap.spent() == Usage(calls=120, input_tokens=12_950, output_tokens=4_408)
        assert (await store.run(AuditSample, load_settings(), now)).pace.tokens == pytest.approx(120)


def test_the_scores_topic_is_written_with_the_values_that_the_release_wrote(release):
    assert VERSION == b"1"
    for message in recorded_messages(release):
        assert list(differences(json.loads(message), json.loads(encode(decode(message, VERSION))))) == []


def test_messages_of_the_scores_topic_are_stored_as_the_release_stored_them(release, released, db):
    messages = recorded_messages(release)
    records = [Record(raw=raw, stream="s", position="p", id="1", report_version=b"1") for raw in messages]
    Admission(Settings()).admit(db, Chunk(records))
    queries = (
        "SELECT id, status, timestamp, variant, conversation_id, trace_id, metadata, retrieval_status, "
        "query_hash, contexts_hash, context_count, probability, refusal, query, answer, "
        "feedback, latency, cost, version, vector FROM events JOIN texts USING (seq) "
        "LEFT JOIN embeddings USING (seq) WHERE app = 'chat' AND trace_id IS NOT id",
        "SELECT dimension, score, reason, unsupported FROM scores LEFT JOIN claims "
        "USING (seq, dimension, judge_version) WHERE judge_version = 'worker-1'",
        "SELECT event_id, position, reason, raw FROM rejects "
        "WHERE app = 'chat' AND reason NOT LIKE '%trace%'",
        "SELECT key FROM sampled_out",
        "SELECT value FROM state WHERE key LIKE 'delivered.%'",
    )
    with closing(open_database(released)) as then:
        for query in queries:
            assert db.execute(query).fetchall() == then.execute(query).fetchall() != []
        assert set(map(repr, all_events(db))) <= set(map(repr, all_events(then)))
