"""Faithfulness on model-written chat answers, each beside a twin with one wrong fact."""

import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dev.written.chat import OWN_WORDS, Scenario, edited, kind_of, scenarios, twins
from monitor.config import load_settings
from monitor.events.event import ANSWER_FAITHFULNESS, Event
from monitor.events.files.reader import read_rows
from monitor.judges.judgement import Score
from monitor.judges.panel import Panel
from monitor.release.gate import Criteria
from monitor.release.gate_pairs import run_paired_gate
from monitor.stats.classification import Bootstrap, auroc

GATED_ANSWERS = 200


def twins_in(panel: Panel, file: Path) -> None:
    """Each line has a `good` answer, and the `edit` that makes its twin."""
    rows = [row.fields for row in read_rows(file)]
    pairs = ([edited(row, []), edited(row, [{"kind": "fault", **row["edit"]}])] for row in rows)
    measure(panel, file.name, [event for pair in pairs for event in pair])


def held_out_twins(panel: Panel) -> None:
    held_out = scenarios("test")
    for kind in dict.fromkeys(map(kind_of, held_out)):
        own = [scenario for scenario in held_out if kind_of(scenario) == kind]
        measure(panel, f"held-out twins, {kind}", list(twins(own, faults=2)))


def measure(panel: Panel, name: str, events: Sequence[Event]) -> None:
    found = panel.judges[ANSWER_FAITHFULNESS].score(events)
    labels = np.array([event.labels[ANSWER_FAITHFULNESS] for event in events], dtype=float)
    scores = np.array([1.0 if score.value is None else score.value for score in found])
    area = Bootstrap(labels, [event.id for event in events]).interval(auroc, scores)
    caught, failed = (((scores < 0.5) & (labels == label)).sum() for label in (0, 1))
    named = sum(map(names_the_fault, events, found))
    print(
        f"{name}: AUROC {area.value:.3f} ({area.low:.3f} to {area.high:.3f})\n"
        f"  {caught} of {(labels == 0).sum()} faults are caught, {named} of them "
        f"by their own words, and {failed} of {(labels == 1).sum()} good answers fail",
        flush=True,
    )


def names_the_fault(event: Event, score: Score) -> bool:
    named = (words for claim in score.unsupported for words in claim.words)
    spans = event.metadata["unsupported_spans"]
    return any(start < words.end and words.start < end for words in named for start, end in spans)


def gate(panel: Panel) -> None:
    """`gate --against`, on chat answers whose subjects were not trained on."""
    rng = random.Random(0)
    test, others = (
        [s for s in scenarios(side) if kind_of(s) != OWN_WORDS] for side in ("test", "validation")
    )
    chosen = [*test, *rng.sample(others, len(others))][:GATED_ANSWERS]
    old = [edited(scenario, []) for scenario in chosen]
    wrong = set(rng.sample(range(len(chosen)), len(chosen) // 6))
    runs = {
        "a sixth got a wrong fact": [one_fault(s) if i in wrong else old[i] for i, s in enumerate(chosen)],
        "harmless edits": list(twins(chosen, faults=0)),
    }
    criteria = Criteria(dimensions=[ANSWER_FAITHFULNESS])
    for name, new in runs.items():
        records = (scored(panel, events) for events in (new, old))
        (result,) = run_paired_gate(load_settings(), criteria, *records, others=()).results
        print(f"gate on {len(old)} answers, {name}:", *result.lines(), sep="\n  ", flush=True)


def one_fault(scenario: Scenario) -> Event:
    return edited(scenario, [random.Random(scenario["id"]).choice(scenario["faults"])])


def scored(panel: Panel, events: Sequence[Event]) -> list[dict[str, object]]:
    """With their scores, so that the gate need not load the judges again."""
    return [
        {
            "id": event.id,
            "query": event.query,
            "answer": event.answer,
            "scores": {ANSWER_FAITHFULNESS: s.value},
        }
        for event, s in zip(events, panel.judges[ANSWER_FAITHFULNESS].score(events), strict=True)
    ]
