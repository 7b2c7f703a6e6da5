"""More events over HTTP than the judges can take: refusals, the work that waits, and the estimate's bias.

python -m benchmarks.http_overload [--otlp] [--minutes 10] [--rate 500] [--judge-rate 10]

The judges are stand-ins that sleep. Traffic surges and ebbs, and its answers are worse in a surge, so a mean
without weights is too high.
"""

import argparse
import json
import random
import statistics
import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import httpx

from dev.harness import daemon_settings, eventually, lines, record, run_once, running
from monitor.analysis.snapshot import load_snapshot
from monitor.events.event import ANSWER_FAITHFULNESS
from monitor.store.database import open_database
from tests.fakes import SleepingJudges

REQUESTS_A_SECOND = 5
PHASE_SECONDS = 60
PHASES = ((0.4, 0.9), (1.6, 0.5))  # In turn: the multiple of the rate, and the share of good answers.


def as_events(scores):
    return lines(record(number, metadata={"score": score}) for number, score in scores.items()).decode()


def as_traces(scores):
    """A retriever's span, a model's and a root for each."""

    def span(trace, number, kind, attributes):
        pairs = {"openinference.span.kind": kind, **attributes}
        return {
            "traceId": f"{trace + 1:032x}",
            "spanId": f"{number:016x}",
            "parentSpanId": f"{1:016x}" if number > 1 else "",
            "startTimeUnixNano": time.time_ns(),
            "endTimeUnixNano": time.time_ns(),
            "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in pairs.items()],
        }

    spans = []
    for trace, score in scores.items():
        texts = {"input.value": f"When does order {trace} come?", "output.value": "On Monday."}
        spans += [
            span(trace, 2, "RETRIEVER", {"retrieval.documents.0.document.content": "It comes on Monday."}),
            span(trace, 3, "LLM", {"output.value": "On Monday."}),
            span(trace, 1, "CHAIN", texts | {"metadata": json.dumps({"score": score})}),
        ]
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})


def send(daemon, arguments):
    """Returns every event's score, the requests' statuses, and how many events waited in each second."""
    path, encode = ("/v1/traces", as_traces) if arguments.otlp else ("/v1/events", as_events)
    rng, numbers, scores, statuses, waiting = random.Random(0), count(), [], [], []
    with httpx.Client(
        base_url=daemon.url, headers={"Content-Type": "application/json"}, timeout=60
    ) as client:
        started = time.monotonic()
        for request in range(round(arguments.minutes * 60 * REQUESTS_A_SECOND)):
            due = request / REQUESTS_A_SECOND
            time.sleep(max(0, started + due - time.monotonic()))
            multiple, good = PHASES[int(due // PHASE_SECONDS) % len(PHASES)]
            size = round(multiple * arguments.rate / REQUESTS_A_SECOND)
            batch = {next(numbers): 0.9 if rng.random() < good else 0.1 for _ in range(size)}
            statuses.append(client.post(path, content=encode(batch)).status_code)
            scores += batch.values()
            if request % REQUESTS_A_SECOND == 0:
                waiting.append(client.get("/v1/status").json()["pending"])
    print(f"{len(scores):,} events in {time.monotonic() - started:.0f} s")
    return scores, statuses, waiting


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--otlp", action="store_true")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=float, default=500, help="events a second, on average")
    parser.add_argument("--judge-rate", type=float, default=10, help="events a second")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        settings = daemon_settings(Path(folder, "monitor.db"), queue={"flush_after": "1s"})
        with running(settings, SleepingJudges(arguments.judge_rate)) as daemon:
            # A daemon learns its judges' rate from their first batch.
            httpx.post(f"{daemon.url}/v1/events", content=record("first"))
            eventually(lambda: daemon.metric("rag_batch_duration_seconds_count"))
            scores, statuses, waiting = send(daemon, arguments)
            eventually(lambda: daemon.metric("rag_pending_events") == 0)
        outcomes = run_once(settings)
        with closing(open_database(settings.store.path)) as db:
            estimate = load_snapshot(db, settings).estimate("default", ANSWER_FAITHFULNESS)
            rows = db.execute(
                "SELECT score, 1 / e.probability FROM events e JOIN scores USING (seq) WHERE dimension = ?",
                [ANSWER_FAITHFULNESS],
            ).fetchall()
    kept, weights = zip(*rows, strict=True)
    worth = sum(weights) ** 2 / sum(weight**2 for weight in weights)
    print(f"{sum(status != 200 for status in statuses)} of {len(statuses):,} requests refused; {outcomes}")
    work = [events / arguments.judge_rate for events in waiting]
    print(f"seconds of work waiting: median {statistics.median(work):.0f}, most {max(work):.0f}")
    print(f"the weights add up to {sum(weights) / len(scores):.3f} of the events, and are worth {worth:,.0f}")
    error = statistics.pstdev(scores) / worth**0.5
    print(
        f"mean score: {statistics.fmean(scores):.4f} of all events, {estimate.judge_mean:.4f} estimated "
        f"(standard error {error:.4f}), {statistics.fmean(kept):.4f} unweighted"
    )


if __name__ == "__main__":
    main()
