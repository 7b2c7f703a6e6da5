"""All three judges and the embedding, beside the usual recipe for faithfulness alone.

python benchmarks/judge_speed.py ragtruth_qa_test.jsonl [--events 128] [--profile accurate|fast]

Both get the same events, one for each query, in turns of the daemon's batch size, with nothing cached.
"""

import argparse
import resource
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from monitor.config.daemon import QueueSettings
from monitor.config.judges import JudgeSettings
from monitor.events.event import ANSWER_FAITHFULNESS, Event
from monitor.judges.hub import locate
from monitor.judges.start import load_judges
from monitor.judges.text.sentences import sentences
from monitor.stats.classification import auroc
from monitor.training.datasets import read_labelled

RECIPE_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
TURN = QueueSettings().batch_size

Scorer = Callable[[list[Event]], list[float]]


def usual_recipe() -> Scorer:
    from transformers import pipeline

    classify = pipeline("text-classification", str(locate(RECIPE_MODEL).folder), device="cpu")

    def score(event: Event) -> float:
        """Less the number of sentences not entailed, which ranks better than their share."""
        context = " ".join(event.contexts or ())
        pairs = [{"text": context, "text_pair": sentence} for sentence in sentences(event.answer)]
        return -sum(result["label"] != "entailment" for result in classify(pairs, truncation=True))

    return lambda events: [score(event) for event in events]


def rag_monitor(profile: str) -> Scorer:
    judges = load_judges(JudgeSettings(profile=profile, device="cpu", cache_entries=0))

    def score(events: list[Event]) -> list[float]:
        values = (judgement.scores[ANSWER_FAITHFULNESS].value for judgement in judges.judge(events))
        return [1.0 if value is None else value for value in values]

    return score


def oversized(events: list[Event], times: int) -> Event:
    """A query of 19 kB with 20 contexts, or as many times that."""
    passages = list(dict.fromkeys(context for event in events for context in event.contexts or ()))
    query = " ".join(passages[::-1])[: 19_000 * times]
    return replace(events[0], query=f"{query} {events[0].query}", contexts=tuple(passages[: 20 * times]))


def cpu_seconds(score: Scorer, event: Event) -> float:
    start = time.process_time()
    score([event])
    return time.process_time() - start


def peak_gigabytes(score: Scorer, events: list[Event]) -> float:
    """The process's peak memory after a batch in English and one event in another language."""
    german = replace(events[0], query="Wie lange gilt die Garantie?", answer="Sie gilt zwei Jahre lang.")
    score([german])
    score(events[:TURN])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--events", type=int, default=128)
    parser.add_argument("--profile", choices=("accurate", "fast"), default="accurate")
    arguments = parser.parse_args()
    warm_up, *everything = {event.query: event for event in read_labelled(arguments.file)}.values()
    events = everything[: arguments.events]
    ours = rag_monitor(arguments.profile)
    # Before the recipe is loaded, as its memory would count too.
    print(f"{peak_gigabytes(ours, everything[::-1]):.2f} GB at most, with the models for all languages")
    contenders = {"usual recipe": usual_recipe(), "rag-monitor": ours}
    spent = {name: np.zeros(2) for name in contenders}
    scores: dict[str, list[float]] = {name: [] for name in contenders}
    for score in contenders.values():
        score([warm_up])
    for start in range(0, len(events), TURN):
        for name, score in contenders.items():
            spent[name] -= time.perf_counter(), time.process_time()
            scores[name] += score(events[start : start + TURN])
            spent[name] += time.perf_counter(), time.process_time()
    labels = np.array([event.labels[ANSWER_FAITHFULNESS] for event in events], dtype=float)
    for name, (wall, cpu) in spent.items():
        print(
            f"{name}: {len(events) / wall:.2f} events a second, {cpu / len(events):.3f} CPU seconds each, "
            f"AUROC {auroc(labels, np.array(scores[name])):.3f} on {len(events)} events"
        )
    print(
        "{:.1f} times as fast, and {:.1f} times by CPU time".format(
            *spent["usual recipe"] / spent["rag-monitor"]
        )
    )
    usual = spent["rag-monitor"][1] / len(events)
    large, larger = (cpu_seconds(ours, oversized(everything, times)) / usual for times in (1, 4))
    print(
        f"A 19 kB query with 20 contexts costs {large:.1f} events, and one four times as large {larger:.1f}"
    )


if __name__ == "__main__":
    main()
