"""The work before and after the models, which is the ceiling for any device: in one process, and in two.

python -m benchmarks.judge_preparation ragtruth_qa_test.jsonl [--profile fast]

The models are taken out, and each process has one core. Each round is a new process, so all caches are cold.
"""

import argparse
import gc
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch

from monitor.config.judges import JudgeSettings
from monitor.events.event import Event
from monitor.judges.models.runtime import Runtime
from monitor.judges.panel import Panel
from monitor.judges.processes import ParallelJudges

ROUNDS = 7
BATCH = 32


def without_models(settings):
    panel = Panel(settings)

    def zeros(_, lengths, forward):
        return torch.zeros(len(lengths), 384 if "Embedder" in forward.__qualname__ else max(lengths))

    Runtime.map_batches = zeros
    gc.collect()  # What loading has left to collect is no part of an event's cost.
    return panel


def one_round(file, profile, processes):
    rows = {row["query"]: row for row in map(json.loads, file.read_text().splitlines())}.values()
    events = [Event(id="", query=r["query"], answer=r["answer"], contexts=tuple(r["contexts"])) for r in rows]
    settings = JudgeSettings(device="cpu", profile=profile, processes=processes)
    judges = ParallelJudges(without_models(settings), settings, without_models).start()
    judges.judge(events[:2])
    started = time.perf_counter()
    for first in range(2, len(events), BATCH * processes):
        judges.judge(events[first : first + BATCH * processes])
    print((len(events) - 2) / (time.perf_counter() - started))


def rate(arguments, processes):
    environment = {"OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    options = ["--profile", arguments.profile, "--one-round", str(processes)]
    command = [sys.executable, "-m", __spec__.name, arguments.file, *options]
    return float(subprocess.check_output(command, env=os.environ | environment))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--profile", choices=("accurate", "fast"), default="fast")
    parser.add_argument("--one-round", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one_round:
        one_round(arguments.file, arguments.profile, arguments.one_round)
        return
    contenders = {"one process": 1, "two processes": 2}
    rounds = [[rate(arguments, each) for each in contenders.values()] for _ in range(ROUNDS)]
    for index, name in enumerate(contenders):
        rates = [each[index] for each in rounds]
        ratio = statistics.median(each[index] / each[0] for each in rounds)
        print(
            f"{name}: {statistics.median(rates):.0f} events a second ({min(rates):.0f} to {max(rates):.0f}), "
            f"{ratio:.2f} times one process"
        )


if __name__ == "__main__":
    main()
