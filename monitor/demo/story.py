"""Two and a half days at the help centre: calm, a new topic, a bad release and its rollback."""

import random
from dataclasses import dataclass, replace
from typing import Any

from monitor.demo.traffic import Conditions, as_chat, generate
from monitor.times import HOUR

APP = "tarnwick-cycles"
EVENTS_AN_HOUR = 45


@dataclass(frozen=True, slots=True)
class Act:
    hours: int
    caption: str
    conditions: Conditions


_USUAL = Conditions(hallucinated=0.04, retrieval_missed=0.03, unanswerable=0.025, broken_article=0.025)

ACTS = (
    Act(
        24,
        "An ordinary day. About 94% of answers are faithful, and a baseline forms. No article covers "
        "insurance, and the one on gift cards is cut off.",
        _USUAL,
    ),
    Act(10, "The shop starts to sell holidays, and people ask about them.", replace(_USUAL, new_topic=0.35)),
    Act(
        10,
        "Release v2 goes out, and makes things up in 45% of its answers.",
        replace(_USUAL, new_topic=0.35, hallucinated=0.45, variant="v2"),
    ),
    Act(16, "v2 is rolled back.", replace(_USUAL, new_topic=0.35)),
)


@dataclass(frozen=True, slots=True)
class Story:
    records: list[dict[str, Any]]  # In the order of their times, each with its true labels.
    act_starts: list[float]


def tell(end: float, seed: int = 0) -> Story:
    chance = random.Random(seed)
    start = end - sum(act.hours for act in ACTS) * HOUR
    story = Story([], [])
    for act in ACTS:
        story.act_starts.append(start)
        for offset in sorted(chance.uniform(0, act.hours * HOUR) for _ in range(act.hours * EVENTS_AN_HOUR)):
            key = {"id": f"demo-{len(story.records)}", "app": APP, "timestamp": start + offset}
            story.records.append(as_chat(key | generate(chance, act.conditions)))
        start += act.hours * HOUR
    return story
