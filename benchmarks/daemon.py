"""The daemon beside the bare judges, and how soon /metrics answers while they are saturated.

python -m benchmarks.daemon ragtruth_qa_test.jsonl
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from dev.harness import endpoints_in, process
from dev.kafka import Broker
from monitor.config import load_settings
from monitor.events.files.reader import read_events
from monitor.judges.start import load_judges

SETTINGS = load_settings()
BATCH = SETTINGS.queue.batch_size
SECONDS_BETWEEN_SCRAPES = 0.5


def bare_rate(events):
    """Fresh judges, so that their caches are cold. The first batch is a warm-up, here and in the daemon."""
    judges = load_judges(SETTINGS.judges)
    judges.judge(events[:BATCH])
    started = time.perf_counter()
    for first in range(BATCH, len(events), BATCH):
        judges.judge(events[first : first + BATCH])
    return (len(events) - BATCH) / (time.perf_counter() - started)


def daemon_rate(source, count, folder, latencies):
    log, finished_at = folder / "daemon.log", {}
    run = ("run", "--source", source, "--db", folder / "monitor.db", "--listen", "127.0.0.1:0")
    with process(*run, log=log, real_judges=True) as daemon:
        endpoints = endpoints_in(log)
        while count not in finished_at:
            if daemon.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(SECONDS_BETWEEN_SCRAPES)
            started = time.perf_counter()
            _, text = endpoints.get("/metrics")
            if finished_at:
                latencies.append(time.perf_counter() - started)
            samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
            scored = int(
                float(samples.get('rag_judge_score_count{app="default",dimension="answer_relevance"}', 0))
            )
            if scored and (at := samples.get('rag_last_success_timestamp_seconds{task="scoring"}')):
                finished_at[scored] = float(at)
    first = min(finished_at)
    return (count - first) / (finished_at[count] - finished_at[first])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=Path)
    parser.add_argument("--batches", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    count = arguments.batches * BATCH
    events = [event for _, event in read_events(arguments.events, SETTINGS.events)][:count]
    bare, daemon, latencies = [], [], []
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "kafka")) as broker:
        broker.create_topic("events")
        broker.produce("events", arguments.events.read_bytes().splitlines()[:count])
        for number in range(arguments.rounds):
            bare.append(bare_rate(events))
            (home := Path(folder, str(number))).mkdir()
            daemon.append(daemon_rate(f"kafka://{broker.address}/events", count, home, latencies))
            print(f"round {number + 1}: bare judges {bare[-1]:.2f} events/s, daemon {daemon[-1]:.2f}")
    print(f"the daemon reaches {sum(daemon) / sum(bare):.1%} of the bare judges")
    median, slowest = 1000 * statistics.median(latencies), 1000 * max(latencies)
    print(f"/metrics under load, {len(latencies)} scrapes: median {median:.0f} ms, slowest {slowest:.0f} ms")


if __name__ == "__main__":
    main()
