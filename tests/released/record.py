"""Records what a release stores and prints, for the tests beside this file. It uses public commands alone.

python -m tests.released.record tests/released/3

The folder must hold `scores-topic.jsonl`, one message of each kind as that release's workers write it.
One of them is an event of the app `shop` on which a judge failed.
"""

import csv
import io
import json
import lzma
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path

import httpx

from dev.harness import ROOT, endpoints_in, eventually, lines, process
from dev.kafka import Broker
from tests.evaluators.scripted import GRADES, ScriptedServer
from tests.events import traces
from tests.judges.tiny import save_tiny_model
from tests.released.release import OPENING_COMMANDS, RESUME, recorded_messages, resume_log

DIMENSIONS = ("context_relevance", "answer_faithfulness", "answer_relevance")
START, HOUR, EVENTS_AN_HOUR = 1_767_571_200, 3_600, 20
SETTINGS = """\
[source]
apps = {{ released-events = "shop" }}
trace_timeout = "100000d"

[judges]
context_relevance = "{context_relevance}"
answer_faithfulness = "{answer_faithfulness}"
answer_relevance = "{answer_relevance}"
embedding = "model"
rescore_events = 100

[evaluators]
use = ["rubric", "match"]
model = "judge"
daily_calls = 120

[store]
keep_events = "100000d"

[analysis]
step = "1h"
windows = ["8h", "7d"]
segment_by = ["tenant"]
baseline_events = 100

[drift]
baseline_size = 200
window_size = 100

[labels]
daily_budget = 150
"""


def command(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, "-m", "monitor", *arguments],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        text=True,
    )
    assert done.returncode in (0, 1), arguments  # 1 is a gate that fails.
    return done.stdout


def write(name, rows):
    Path(name).write_bytes(lines(json.dumps(row).encode() for row in rows))
    return name


def event(rng, name, hour, *, faithful=0.92, relevant=0.9, variant="v1", new_topic=False):
    """With its true labels, and scores of its own that follow them."""
    order, price = rng.randrange(10**4), rng.randrange(100, 500)
    rates = dict(zip(DIMENSIONS, (0.9, faithful, relevant), strict=True))
    labels = {dimension: int(rng.random() < rate) for dimension, rate in rates.items()}
    subject = "quizzy fuzzy jazz buzz" if new_topic else rng.choice(("refund", "delivery", "repair"))
    return {
        "id": name,
        "timestamp": START + round(hour * HOUR),
        "query": f"What does {subject} {order} cost?",
        "contexts": [f"It costs {price} euros."],
        "answer": f"That is {price if labels['answer_faithfulness'] else price + 7} euros.",
        "reference": f"{price} euros",
        "variant": variant,
        "feedback": labels["answer_relevance"],
        "latency": price / 100,
        "cost": price / 10**5,
        "metadata": {"tenant": rng.choice(("north", "south"))},
        "scores": {name: round(rng.uniform(0, 0.4) + 0.6 * label, 2) for name, label in labels.items()},
        "labels": labels,
    }


def traffic(rng):
    """16 healthy hours, 8 with a bad variant, and 16 after its rollback.

    Those end on a new topic and with irrelevant answers, so that alerts are open."""
    for number in range(40 * EVENTS_AN_HOUR):
        hour = number / EVENTS_AN_HOUR
        release = {"variant": "v2", "faithful": 0.15} if 16 <= hour < 24 and number % 4 else {}
        ending = {"new_topic": number % 2, "relevant": 0.2} if hour >= 34 else {}
        yield event(rng, f"e{number}", hour, **release, **ending)


def without(row, *names):
    return {name: value for name, value in row.items() if name not in names}


def train_judges(rng, gold):
    save_tiny_model("model")
    rows = [event(rng, f"t{n}", 0, faithful=0.5) for n in range(100)]
    for row in rows:
        row["labels"] = dict.fromkeys(DIMENSIONS, row["labels"]["answer_faithfulness"])
        row["metadata"] = {"synthetic": "prices"}
    training = write("training.jsonl", [*rows, *gold[:5]])
    options = ("--epochs", "2", "--learning-rate", "0.003")
    folders = command("judge", "train", training, *options, RAG_MONITOR_JUDGES__BASE_MODEL="model").split()
    Path("config.toml").write_text(SETTINGS.format(**dict(zip(DIMENSIONS, folders, strict=True))))


def train_accurate_judge(target):
    """Only one, as each takes megabytes."""
    rows = [
        {
            "query": f"What does repair {price} cost?",
            "contexts": [f"It costs {price} euros."],
            "answer": f"You will be charged {price if good else price + 7} euros.",
            "labels": {"answer_faithfulness": good},
        }
        for price in range(100, 112)
        for good in (0, 1)
    ]
    options = ("--dimension", "answer_faithfulness", "--epochs", "1")
    folder = command("judge", "train", write("training.jsonl", rows), *options).strip()
    shutil.copytree(folder, target / "accurate_judge")


def label_the_queue(events):
    truth = {row["id"]: row["labels"] for row in events}
    for annotator, last in (("first", -8), ("second", 20)):
        command("gold", "export", "sheet.jsonl", "--annotator", annotator, "--app", "shop")
        rows = [json.loads(line) for line in Path("sheet.jsonl").read_text().splitlines()]
        command("gold", "import", write("sheet.jsonl", (r | {"labels": truth[r["id"]]} for r in rows[:last])))
        Path("sheet.jsonl").unlink()


def label_in_the_browser(client):
    """Leaves a comment, a stored upload and a leased sheet."""
    form = {"annotator": "third", "app": "shop"}
    client.cookies = client.post("/label/name", data=form).cookies
    sheet = client.post("/label/sheet/download", data=form | {"rows": 4, "format": "csv"}).text
    rows = list(csv.DictReader(io.StringIO(sheet.removeprefix("\ufeff"))))
    verdict = {"id": rows[0]["id"], "label.answer_faithfulness": 1, "comment": "The price is right."}
    assert client.post("/label", data=form | verdict).is_redirect
    filled = io.StringIO()
    csv.writer(filled).writerows([rows[1], (rows[1] | {"answer_faithfulness": 0}).values()])
    upload = {"file": ("labels.csv", filled.getvalue().encode())}
    client.post("/label/sheet/upload", params=form, files=upload).raise_for_status()
    assert client.post("/label/sheet/store", data=form | {"upload": 1}).is_redirect


def crash_with_a_late_score(daemon):
    """Kills the daemon between the scoring of a retried event and the analysis of its scores."""
    retry = [sys.executable, "-m", "monitor", "rejects", "retry", "--app", "shop"]
    with closing(sqlite3.connect("rag-monitor.db")) as db, subprocess.Popen(retry):
        eventually(lambda: db.execute("SELECT 1 FROM late_scores").fetchall())
        daemon.kill()


def fill_database(rng, gold, messages):
    events = list(traffic(rng))
    renamed = [without(event(rng, f"r{n}", 39), "answer") | {"reply": "It is free."} for n in range(3)]
    raws = [json.dumps(row).encode() for row in (*events, *renamed)]
    command("gold", "import", write("gold.jsonl", gold[:-2]), "--app", "shop")
    with Broker(Path("kafka").absolute()) as broker:

        def read(topic, values, **send):
            broker.produce(topic, values, **send)
            command("run", "--once", "--source", f"kafka://{broker.address}/{topic}")

        broker.create_topic("released-events")
        broker.create_topic("released-scores")
        read("released-events", raws[: 16 * EVENTS_AN_HOUR])
        command("baseline", "set", "--app", "shop", "--from", str(START), "--by", "on-call")
        time.sleep(2)  # So that the baseline's events expire, and only a sample keeps its texts.
        expire = {"RAG_MONITOR_STORE__KEEP_EVENTS": "2s"}
        command("run", "--once", "--source", f"kafka://{broker.address}/released-events", **expire)
        read("released-events", raws[16 * EVENTS_AN_HOUR :])
        read("released-scores", messages, headers=[("rag-monitor-scores", b"1")])
    label_the_queue(events)
    unscored = (without(event(rng, f"f{n}", 39, faithful=0.5), "scores", "id") for n in range(8))
    command("run", "--once", "--source", write("log.jsonl", (row | {"app": "help"} for row in unscored)))

    retrieval, *rest = traces.record_rag({"rag.app": "help"})[1:]
    with process("run", "--listen", "127.0.0.1:0", log=Path("run.log"), real_judges=True) as daemon:
        endpoints = endpoints_in(Path("run.log"))
        eventually(lambda: endpoints.get("/readyz")[0] == 200)
        with httpx.Client(base_url=endpoints.url, timeout=60, trust_env=False) as client:
            early = json.dumps({"id": "n0", "app": "shop", "feedback": "down"}).encode()
            for body in (traces.as_json([retrieval]), early):
                client.post("/v1/events", content=body).raise_for_status()
            label_in_the_browser(client)
        crash_with_a_late_score(daemon)
    command("rejects", "retry", "--app", "shop", RAG_MONITOR_EVENTS__FIELDS='{"answer": "reply"}')
    command("gold", "import", write("gold.jsonl", gold[-2:]), "--app", "shop")
    later = (event(rng, f"n{n}", 40 + n / EVENTS_AN_HOUR, faithful=0.1) | {"app": "shop"} for n in range(80))
    Path("later.jsonl").write_bytes(lines([traces.as_json(rest), *(json.dumps(r).encode() for r in later)]))


def record(target):
    rng = random.Random(0)
    gold = [event(rng, f"g{n}", 0, faithful=0.8) for n in range(64)]
    train_judges(rng, gold)
    fill_database(rng, gold, recorded_messages(target))
    command("backup", "copy.db")
    (target / "rag-monitor.db.xz").write_bytes(lzma.compress(Path("copy.db").read_bytes()))
    for name in ("config.toml", "log.jsonl", "later.jsonl"):
        shutil.copy(name, target)
    for name in ("model", "judges"):
        shutil.copytree(name, target / name, dirs_exist_ok=True)
    outputs = {line: command(*line.split()) for line in OPENING_COMMANDS}
    resume_log(Path())
    command(*RESUME)
    outputs |= {"resumed": command("report", "--json"), "folder": str(Path.cwd())}
    (target / "outputs.json.xz").write_bytes(lzma.compress(json.dumps(outputs).encode()))


if __name__ == "__main__":
    target, grades = Path(sys.argv[1]).absolute(), random.Random(0)
    os.environ["PYTHONPATH"] = str(ROOT)
    with tempfile.TemporaryDirectory() as folder, chdir(folder), ScriptedServer() as server:
        server.answer = lambda _: GRADES | {"groundedness": grades.randrange(6)}
        os.environ["RAG_MONITOR_EVALUATORS__ENDPOINT"] = server.url
        record(target)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        train_accurate_judge(target)
