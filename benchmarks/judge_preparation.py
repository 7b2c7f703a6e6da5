"""The work before and after the models, which is the ceiling for any device: in one process, and in two.

python -m benchmarks.judge_preparation ragtruth_qa_test.jsonl [--profile fast] [--against CHECKOUT]

The models are taken out, and each process has one core. Each round is a new process, so all caches are cold.
`--against` also times another checkout of this project, such as `git worktree add ../old 20d6ccc`.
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

ROUNDS = 7
BATCH = 32


def without_models(settings):
    """Finds what it replaces through the panel, as an older checkout has it in another module."""
    import torch

    from monitor.judges.panel import Panel

    panel = Panel(settings)

    def zeros(_, lengths, forward):
        return torch.zeros(len(lengths), 384 if "Embedder" in forward.__qualname__ else max(lengths))

    type(panel._embedder._runtime).map_batches = zeros
    gc.collect()  # What loading has left to collect is no part of an event's cost.
    return panel


def one_round(file, profile, processes):
    from monitor.config.judges import JudgeSettings
    from monitor.events.event import Event

    rows = {row["query"]: row for row in map(json.loads, file.read_text().splitlines())}.values()
    events = [Event(id="", query=r["query"], answer=r["answer"], contexts=tuple(r["contexts"])) for r in rows]
    settings = JudgeSettings(device="cpu").model_copy(update={"profile": profile, "processes": processes})
    judges = without_models(settings)
    if processes > 1:
        from monitor.judges.processes import ParallelJudges

        judges = ParallelJudges(judges, settings, without_models).start()
    judges.judge(events[:2])
    started = time.perf_counter()
    for first in range(2, len(events), BATCH * processes):
        judges.judge(events[first : first + BATCH * processes])
    print((len(events) - 2) / (time.perf_counter() - started))


def rate(arguments, checkout, processes):
    environment = {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    options = ["--profile", arguments.profile, "--one-round", str(processes)]
    command = [sys.executable, "-P", __file__, arguments.file, *options]
    return float(subprocess.check_output(command, env=os.environ | environment))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--profile", choices=("accurate", "fast"), default="fast")
    parser.add_argument("--against", type=Path, help="timed with its default judges")
    parser.add_argument("--one-round", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one_round:
        one_round(arguments.file, arguments.profile, arguments.one_round)
        return
    here = Path(__file__).parent.parent
    contenders = {"one process": (here, 1), "two processes": (here, 2)}
    if arguments.against:
        contenders["the other checkout"] = (arguments.against, 1)
    rounds = [[rate(arguments, *each) for each in contenders.values()] for _ in range(ROUNDS)]
    for index, name in enumerate(contenders):
        rates = [each[index] for each in rounds]
        ratio = statistics.median(each[index] / each[0] for each in rounds)
        print(
            f"{name}: {statistics.median(rates):.0f} events a second ({min(rates):.0f} to {max(rates):.0f}), "
            f"{ratio:.2f} times one process"
        )


if __name__ == "__main__":
    main()
