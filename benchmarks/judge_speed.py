"""All three judges and the embedding, beside the usual recipe for faithfulness alone.

python -m benchmarks.judge_speed ragtruth_qa_test.jsonl [--events 128] [--profile accurate|fast]

Both get the same events, in turns of the daemon's batch size, with nothing cached. The workloads are the
file's events, one for each query, and model-written chat answers with 10 kB of contexts.
"""

import argparse
import random
import resource
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch

from dev.written.chat import Scenario, scenarios, twins
from monitor.config.daemon import QueueSettings
from monitor.config.judges import JudgeSettings
from monitor.events.event import ANSWER_FAITHFULNESS, DIMENSIONS, Event
from monitor.judges.hub import locate
from monitor.judges.routing import all_english
from monitor.judges.start import load_judges
from monitor.judges.text.languages import is_english
from monitor.judges.text.sentences import sentences
from monitor.stats.classification import auroc
from monitor.training.datasets import read_labelled

RECIPE_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
TURN = QueueSettings().batch_size
CHAT_KILOBYTES = 10
GROWING_KILOBYTES = (10, 30, 100)
GROWING_EVENTS = 2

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


@cache
def english_scenarios(side: str) -> list[Scenario]:
    """Some English answers have contexts in another language."""
    english = (each for each in scenarios(side) if each["language"] == "en")
    return [each for each in english if all(map(is_english, each["contexts"]))]


def chats(kilobytes: int) -> Iterator[Event]:
    """Held-out English answers, every second one with a wrong fact, among other scenarios' passages."""
    others = cycle(context for each in english_scenarios("training") for context in each["contexts"])
    for index, scenario in enumerate(english_scenarios("test") + english_scenarios("validation")):
        contexts = list(scenario["contexts"])
        while len("".join(contexts).encode()) < 1000 * kilobytes:
            contexts.append(next(others))
        random.Random(index).shuffle(contexts)
        yield replace(list(twins([scenario]))[index % 2], contexts=tuple(contexts))


def oversized(events: list[Event], times: int) -> Event:
    """A query of 19 kB with 20 contexts, or as many times that."""
    passages = list(dict.fromkeys(context for event in events for context in event.contexts or ()))
    query = " ".join(passages[::-1])[: 19_000 * times]
    return replace(events[0], query=f"{query} {events[0].query}", contexts=tuple(passages[: 20 * times]))


def processor() -> str:
    has = torch.cpu.get_capabilities()
    instructions = [name for name in ("avx2", "avx512_vnni", "avx512_bf16", "amx_bf16") if has.get(name)]
    return f"{has['cpu_name']} ({', '.join(instructions)}), threads: {torch.get_num_threads()}"


def cpu_seconds(score: Scorer, events: list[Event]) -> float:
    start = time.process_time()
    score(events)
    return (time.process_time() - start) / len(events)


def peak_gigabytes(score: Scorer, events: list[Event]) -> float:
    """The process's peak memory, once it has scored these too. It grows over the first few turns."""
    for start in range(0, len(events), TURN):
        score(events[start : start + TURN])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def compare(contenders: dict[str, Scorer], events: list[Event]) -> float:
    """Prints the speed of each, and returns rag-monitor's CPU seconds for an event."""
    spent = {name: np.zeros(2) for name in contenders}
    scores: dict[str, list[float]] = {name: [] for name in contenders}
    for start in range(0, len(events), TURN):
        for name, score in contenders.items():
            spent[name] -= time.perf_counter(), time.process_time()
            scores[name] += score(events[start : start + TURN])
            spent[name] += time.perf_counter(), time.process_time()
    labels = np.array([event.labels[ANSWER_FAITHFULNESS] for event in events], dtype=float)
    for name, (wall, cpu) in spent.items():
        print(
            f"  {name}: {len(events) / wall:.2f} events a second, {cpu / len(events):.3f} CPU seconds each, "
            f"AUROC {auroc(labels, np.array(scores[name])):.3f} on {len(events)} events"
        )
    by_clock, by_cpu = spent["usual recipe"] / spent["rag-monitor"]
    print(f"  {by_clock:.1f} times as fast, and {by_cpu:.1f} times by CPU time")
    return spent["rag-monitor"][1] / len(events)


def print_growth(score: Scorer) -> None:
    print("The same chat answers with more contexts")
    for kilobytes in GROWING_KILOBYTES:
        seconds = cpu_seconds(score, list(islice(chats(kilobytes), GROWING_EVENTS)))
        print(f"  {kilobytes} kB: {seconds:.3f} CPU seconds each, {1000 * seconds / kilobytes:.1f} ms a kB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--events", type=int, default=128, help="of each workload")
    parser.add_argument("--profile", choices=("accurate", "fast"), default="accurate")
    arguments = parser.parse_args()
    warm_up, *everything = {event.query: event for event in read_labelled(arguments.file)}.values()
    events, chat = everything[: arguments.events], list(islice(chats(CHAT_KILOBYTES), arguments.events))
    ours = rag_monitor(arguments.profile)
    print(processor())
    # Before the recipe is loaded, as its memory would count too.
    both = events + chat[: TURN // 2]
    batch = [event for event in both if all(all_english(dimension, event) for dimension in DIMENSIONS)]
    print(f"{peak_gigabytes(ours, batch):.2f} GB at most with English alone")
    german = replace(warm_up, query="Wie lange gilt die Garantie?", answer="Sie gilt zwei Jahre lang.")
    print(
        f"{peak_gigabytes(ours, [german, *batch[-TURN:]]):.2f} GB at most with the models for all languages"
    )
    contenders = {"usual recipe": usual_recipe(), "rag-monitor": ours}
    for score in contenders.values():
        score([warm_up])
    print(arguments.file.name)
    usual = compare(contenders, events)
    print(
        f"Chat answers with {CHAT_KILOBYTES} kB of contexts, of which the recipe reads the first 512 tokens"
    )
    compare(contenders, chat)
    print_growth(ours)
    large, larger = (cpu_seconds(ours, [oversized(everything, times)]) / usual for times in (1, 4))
    print(
        f"A 19 kB query with 20 contexts costs {large:.1f} events, and one four times as large {larger:.1f}"
    )


if __name__ == "__main__":
    main()
