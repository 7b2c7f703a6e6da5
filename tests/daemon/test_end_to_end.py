"""Nothing faked: the command, the models, the broker and the database."""

import json
import random
import signal
from pathlib import Path

import pytest

from dev.harness import endpoints_in, eventually, lines, process
from monitor.demo.traffic import Conditions, generate

pytestmark = pytest.mark.slow

FAITHFULNESS = {"dimension": "answer_faithfulness", "window": "1h", "segment": ""}


def test_gold_and_kafka_traffic_give_an_interval_that_holds_the_truth(cli, broker, topic, db_path, tmp_path):
    Path("config.toml").write_text("[judges]\nprofile = 'fast'\n")
    chance = random.Random(0)
    records = [generate(chance, Conditions(hallucinated=0.25)) for _ in range(300)]
    raws = [json.dumps(record).encode() for record in records]
    Path("gold.jsonl").write_bytes(lines(raws[:150]))
    broker.produce(topic, raws[150:], compression="zstd")
    labels = [record["labels"].get("answer_faithfulness") for record in records[150:]]
    truth = labels.count(1) / (labels.count(0) + labels.count(1))

    output = tmp_path / "output.log"
    run = ("run", "--source", f"kafka://{broker.address}/{topic}", "--db", db_path, "--listen", "127.0.0.1:0")
    with process(*run, log=output, real_judges=True) as daemon:
        endpoints = endpoints_in(output)
        assert cli("gold", "import", "gold.jsonl", "--db", db_path).exit_code == 0

        def settled():
            scored = endpoints.metric("rag_records_total", outcome="scored")
            return scored == 150 and (endpoints.metric("rag_quality_labels", **FAITHFULNESS) or 0) > 120

        eventually(settled, timeout=400)
        low, high = (endpoints.metric(f"rag_quality_ci_{bound}", **FAITHFULNESS) for bound in ("low", "high"))
        assert endpoints.get("/readyz")[0] == 200
        daemon.send_signal(signal.SIGTERM)
        assert daemon.wait() == 0
    assert low < truth < high
    assert high - low < 0.35  # Gold from other traffic adds 0.05 on each side.
    report = json.loads(cli("report", "--db", db_path, "--json").stdout)
    assert report["counts"] == {"scored": 150, "sampled_out": 0, "rejected": 0, "duplicate": 0}
