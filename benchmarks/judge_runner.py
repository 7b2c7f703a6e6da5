"""The runner beside CrossEncoder.predict, its share of the matrix-multiply peak, and what batching gains.

python -m benchmarks.judge_runner ragtruth_qa_test.jsonl [--device cuda] [--offline]

On a GPU it also compares scores with the CPU's. Contenders take turns, and nothing is cached.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.stand_ins import use_stand_ins
from monitor.config.judges import JudgeSettings
from monitor.events.event import CONTEXT_RELEVANCE, Event
from monitor.judges.card import RERANKER, find_judge
from monitor.judges.judgement import Judges
from monitor.judges.models.classifier import Classifier, Runner
from monitor.judges.models.runtime import Runtime
from monitor.judges.start import load_judges
from monitor.judges.text.answers import read_answer
from monitor.judges.text.pairs import Pair
from monitor.judges.text.reading import claim_checks
from monitor.training.datasets import read_labelled

ROUNDS = 3
COMPARED_WITH_THE_CPU = 64


def race(*contenders: Callable[[], object]) -> np.ndarray:
    """Each one's median seconds, after a round to warm up. All end by copying their results to the CPU."""
    seconds = np.zeros((ROUNDS + 1, len(contenders)))
    for row in seconds:
        for index, contender in enumerate(contenders):
            start = time.perf_counter()
            contender()
            row[index] = time.perf_counter() - start
    return np.median(seconds[1:], axis=0)


def claim_pairs(events: list[Event]) -> list[Pair]:
    read = (claim_checks(event, read_answer(event.answer)) for event in events)
    pairs = (claim.check.pair for claims in read if isinstance(claims, list) for claim in claims)
    return list(dict.fromkeys(Pair(pair.subject, pair.text) for pair in pairs))


def beside_cross_encoder(pairs: list[Pair], settings: JudgeSettings) -> None:
    import torch
    from sentence_transformers import CrossEncoder

    blueprint = find_judge(CONTEXT_RELEVANCE, RERANKER, settings)
    classifier, runtime = Classifier(blueprint, settings), Runtime.choose(settings)
    runner = Runner(classifier.requires_grad_(False), runtime)  # Not in int8, which the peak is not either.
    reference = CrossEncoder(str(blueprint.base.folder), device=settings.device)
    texts = [(pair.subject, pair.text) for pair in pairs]
    gap = np.abs(
        reference.predict(texts[:64], activation_fn=torch.nn.Identity()) - runner.logits(pairs[:64])
    ).max()
    side = 8192 if settings.device == "cuda" else 2048
    matrix = torch.randn(side, side, device=runtime.device, dtype=runtime.dtype)
    ours, theirs, product = race(
        lambda: runner.logits(pairs), lambda: reference.predict(texts), lambda: (matrix @ matrix)[0, 0].item()
    )
    lengths = np.array([len(tokens.ids) for tokens in classifier.tokenize(pairs)], dtype=float)
    config = classifier.model.config
    width, inner = config.hidden_size, config.intermediate_size
    # Neither padding nor the last layer, which serves one token, counts as work.
    each_layer = 2 * lengths.sum() * (4 * width**2 + 2 * width * inner) + 4 * width * (lengths**2).sum()
    done, peak = (config.num_hidden_layers - 1) * each_layer / ours, 2 * side**3 / product
    print(f"{len(pairs)} pairs: {theirs / ours:.2f} times CrossEncoder.predict, logits within {gap:.1g}")
    print(
        f"{lengths.sum() / ours:.0f} tokens a second: {done / peak:.0%} of a peak of "
        f"{peak / 1e9:.0f} GFLOP/s in {runtime.dtype}"
    )


def all_scores(judges: Judges, events: list[Event]) -> np.ndarray:
    return np.array(
        [[score.value for score in each.scores.values()] for each in judges.judge(events)], dtype=float
    )


def padding(judges: Judges, events: list[Event]) -> float:
    """The share of all the models' batches that is padding."""
    tokens, map_batches = np.zeros(2), Runtime.map_batches

    def counting(runtime: Runtime, lengths: list[int], forward: Callable) -> object:
        def counted(rows: list[int]) -> object:
            own = [lengths[row] for row in rows]
            tokens[:] += sum(own), len(own) * max(own)
            return forward(rows)

        return map_batches(runtime, lengths, counted)

    with patch.object(Runtime, "map_batches", counting):
        judges.judge(events)
    return 1 - tokens[0] / tokens[1]


def whole_profile(settings: JudgeSettings, events: list[Event]) -> None:
    judges = load_judges(settings)
    batched, singly = race(lambda: judges.judge(events), lambda: [judges.judge([event]) for event in events])
    print(
        f"{settings.profile}, processes = {settings.processes}: {len(events) / batched:.1f} events a second "
        f"batched, {singly / batched:.2f} times one at a time, {padding(judges, events):.0%} padding"
    )
    if settings.device == "cuda":
        on_cpu = load_judges(
            settings.model_copy(update={"device": "cpu", "precision": "float32", "processes": 1})
        )
        some = events[:COMPARED_WITH_THE_CPU]
        gaps = all_scores(judges, some) - all_scores(on_cpu, some)
        print(f"  scores within {np.nanmax(np.abs(gaps)):.4f} of the CPU's")


def main() -> None:
    import torch

    profiles = ("accurate", "fast")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--events", type=int, default=32, help="On a CPU. A GPU takes the whole file.")
    parser.add_argument("--profile", choices=profiles, nargs="+", default=profiles)
    parser.add_argument("--processes", type=int, help="by default 1 on a CPU, and half of the cores on a GPU")
    parser.add_argument("--offline", action="store_true", help="random weights in place of the downloads")
    arguments = parser.parse_args()
    on_gpu, everything = arguments.device == "cuda", read_labelled(arguments.file)
    events = list({event.query: event for event in everything}.values())[
        : None if on_gpu else arguments.events
    ]
    processes = arguments.processes or (max(1, torch.get_num_threads() // 2) if on_gpu else 1)
    print(torch.cuda.get_device_name() if on_gpu else "CPU", f"with {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as folder:
        if arguments.offline:
            texts = (text for event in everything for text in (event.answer, *(event.contexts or ())))
            use_stand_ins(texts, Path(folder))
        for profile in arguments.profile:
            settings = JudgeSettings(profile=profile, device=arguments.device, cache_entries=0)
            whole_profile(settings.model_copy(update={"processes": processes}), events)
        beside_cross_encoder(claim_pairs(everything if on_gpu else events), settings)


if __name__ == "__main__":
    main()
