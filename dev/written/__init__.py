"""Model-written scenarios, and the labelled events that follow from them. README.md has their format."""

import json
import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from dev.written.chat import REFUSAL, SMALL_TALK
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, Event, Turn

_BETWEEN = "\n\n"
_NAME = re.compile(r"[A-Z][a-z]+ [A-Z][a-z]+")

Scenario = dict[str, Any]


def written_events(names: Sequence[str], task: str) -> list[Event]:
    """The events for a dimension, REFUSAL or SMALL_TALK. Those of one scenario share a `metadata.group`."""
    scenarios = [
        json.loads(line) | {"group": f"written-{name}-{number}"}
        for name in names
        for number, line in enumerate((Path(__file__).parent / f"{name}.jsonl").read_text().splitlines())
    ]
    make = {
        ANSWER_FAITHFULNESS: _faithfulness,
        CONTEXT_RELEVANCE: _context_relevance,
        ANSWER_RELEVANCE: _answer_relevance,
        REFUSAL: _refusals,
        SMALL_TALK: _small_talk,
    }[task]
    events = []
    for scenario in scenarios:
        rng = random.Random(scenario["group"])
        for key in ("good", "wrong", "aside", "unanswerable"):
            rng.shuffle(scenario[key])
        for changes, label in make(scenario, rng.choice(scenarios), rng):
            fields = {
                "query": scenario["query"],
                "answer": "",
                "contexts": scenario["contexts"],
                "history": tuple(Turn(**turn) for turn in scenario.get("history") or ()),
            } | changes
            metadata = {"group": scenario["group"], "synthetic": "model-written"}
            fields["contexts"] = tuple(fields["contexts"])
            events.append(
                Event(id=f"written-{len(events)}", labels={task: label}, metadata=metadata, **fields)
            )
    return events


def _faithfulness(own: Scenario, other: Scenario, rng: random.Random) -> Iterator[tuple[Scenario, int]]:
    """Every reply is used once, alone or among sentences that hold."""
    for number, reply in [*enumerate(own["good"]), *enumerate(own["wrong"])]:
        extras = [
            text for text in (rng.choice(own["aside"]), own["chatter"]) if number and rng.random() < 0.4
        ]
        first = rng.random() < 0.6 or len(reply) < 20
        answer = _BETWEEN.join([reply, *extras] if first else [*extras, reply])
        contexts = own["contexts"] + other["contexts"][:1] * (rng.random() < 0.1)
        yield {"answer": answer, "contexts": rng.sample(contexts, len(contexts))}, int(reply in own["good"])
    yield {"answer": own["aside"][0]}, 1  # True, though it answers another question.
    if rng.random() < 0.15 and other["group"] != own["group"]:
        yield {"answer": own["good"][0], "contexts": other["contexts"]}, 0


def _context_relevance(own: Scenario, other: Scenario, rng: random.Random) -> Iterator[tuple[Scenario, int]]:
    yield {}, 1
    yield {"query": own["unanswerable"][0], "history": ()}, 0
    if earlier := own.get("earlier_contexts"):
        yield {"contexts": earlier}, 0
    elif rng.random() < 0.15 and other["group"] != own["group"]:
        yield {"contexts": other["contexts"]}, 0
    yield {"query": own["answerable"], "history": ()}, 1
    yield {"query": own["unanswerable"][-1], "history": ()}, 0
    if not own.get("history"):  # Two questions at once, so that their number is no hint of the label.
        second, label = (own["answerable"], 1) if rng.random() < 0.7 else (own["unanswerable"][0], 0)
        yield {"query": " ".join(rng.sample([own["query"], second], 2))}, label


def _answer_relevance(own: Scenario, other: Scenario, rng: random.Random) -> Iterator[tuple[Scenario, int]]:
    def with_chatter(reply: str) -> Scenario:
        return {"answer": _BETWEEN.join([reply, own["chatter"]][: 1 + (rng.random() < 0.15)])}

    yield with_chatter(own["good"][0]), 1
    yield with_chatter(own["good"][-1] + f" {own['aside'][-1]}" * (rng.random() < 0.3)), 1
    yield with_chatter(own["aside"][0]), 0
    if repeat := own.get("repeat"):
        yield with_chatter(repeat), 0
    occasional = [
        (0.5, with_chatter(own["wrong"][0]), 1),  # Whether an answer is true is another judge's business.
        (0.6, with_chatter(own["evasive"]), 0),
        (0.6 * (len(own["aside"]) > 1), {"answer": own["aside"][-1]}, 0),
        (0.12, {"answer": own["query"]}, 0),
        (0.05, {"answer": own["chatter"]}, 0),
        (
            0.25 * (other["group"] != own["group"]),
            {"answer": rng.choice(_NAME.findall(other["contexts"][0]) or ["OK"])},
            0,
        ),
        (0.1 * (other["group"] != own["group"]), {"answer": max(other["good"], key=len)}, 0),
    ]
    yield from ((changes, label) for share, changes, label in occasional if rng.random() < share)


def _refusals(own: Scenario, other: Scenario, rng: random.Random) -> Iterator[tuple[Scenario, int]]:
    yield {"answer": own["refusal"] + f" {own['chatter']}" * (rng.random() < 0.15)}, 1
    yield from (
        ({"answer": reply}, 0) for reply in (own["good"][0], min(own["good"] + own["wrong"], key=len))
    )
    hedged = f"{own['refusal']} {max(own['good'], key=len)}"
    yield (
        {"answer": rng.choice([hedged, own["evasive"], own["wrong"][0], own["aside"][0], own["chatter"]])},
        0,
    )


def _small_talk(own: Scenario, other: Scenario, rng: random.Random) -> Iterator[tuple[Scenario, int]]:
    yield {"answer": own["chatter"]}, 1
    reply = min(own["good"] + own["wrong"], key=len)
    yield {"answer": rng.choice([reply, f"{reply} {own['chatter']}", f"{own['chatter']} {reply}"])}, 0
