import csv
import json
from pathlib import Path

from dev.harness import lines, record
from monitor.labels.messages import parse_labels
from monitor.store import label_requests, labels
from monitor.store.label_requests import LabelRequest
from tests.fakes import make_event, store_scored

CONFIG = '[evaluators.criteria.on_brand]\ndescription = "It sounds like us."\nsteps = ["Read it."]'


def test_a_criterion_is_exported_imported_and_counted(cli, db, db_path):
    Path("config.toml").write_text(CONFIG)
    [seq] = store_scored(db, [make_event()])
    label_requests.save_draws(db, [LabelRequest(seq, 0.5, 0.5, 1)], 0)
    [row] = csv.DictReader(cli("gold", "export", "--db", db_path).stdout.splitlines())
    assert row["on_brand"] == ""
    Path("live.jsonl").write_text(json.dumps(row | {"on_brand": "no"}))
    Path("gold.jsonl").write_bytes(record(1, labels={"On brand": 1}))
    for file in ("live.jsonl", "gold.jsonl"):
        assert cli("gold", "import", file, "--db", db_path).exit_code == 0
    votes = labels.votes(db, "default", "on_brand")
    assert [(vote.reference, vote.value) for vote in votes] == [(True, 1), (False, 0)]
    assert "on_brand" in cli("gold", "status", "--db", db_path).stdout


def test_a_message_labels_a_criterion():
    [label] = parse_labels(b'{"id": "e1", "labels": {"on_brand": 1}}', own=["on_brand"])
    assert (label.dimension, label.value) == ("on_brand", 1)


def test_an_audit_sets_a_criterion_against_the_files_labels(cli, server):
    Path("config.toml").write_text(CONFIG)
    Path("gold.jsonl").write_bytes(lines(record(n, labels={"on_brand": n % 2}) for n in range(4)))
    server.answer = lambda _: {"score": 5}
    report = json.loads(cli("audit", "gold.jsonl", "--endpoint", server.url, "--json").stdout)
    assert report["on_brand"]["agreements"][0]["labels"] == 4
