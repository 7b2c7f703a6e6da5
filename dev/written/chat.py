"""Model-written chat scenarios, and the labelled events that follow from them. README.md has their format."""

import json
import random
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, Event, Turn
from monitor.judges.text.languages import width
from monitor.judges.text.sentences import sentences
from monitor.training.synthetic.spans import changed_span

REFUSAL, SMALL_TALK = "refusal", "small_talk"
CHAT, FOREIGN_CHAT, LONG_CHAT, OWN_WORDS = "English", "other languages", "long contexts", "own words"
LONG_ANSWERS, FOREIGN_LONG_ANSWERS = "long answers", "long answers in other languages"
KINDS = (CHAT, FOREIGN_CHAT, LONG_CHAT, OWN_WORDS, LONG_ANSWERS, FOREIGN_LONG_ANSWERS)
FOLDER = Path(__file__).parent / "chat"
# Nothing is trained on these subjects. The first four choose and calibrate, and the others are only measured.
VALIDATION_SUBJECTS = ("beekeeping-farming", "archives-genealogy", "mining-geology", "orchestras-choirs")
TEST_SUBJECTS = ("funeral-services", "sailing-marinas", "astronomy-observatories", "textiles-tailoring")
_LONG_CONTEXTS, _LONG_ANSWER = 5000, 800  # Characters.

Scenario = dict[str, Any]
Edit = dict[str, str]


def scenarios(side: str) -> list[Scenario]:
    """Those for "training", "validation" or "test"."""
    sides = dict.fromkeys(VALIDATION_SUBJECTS, "validation") | dict.fromkeys(TEST_SUBJECTS, "test")
    rows = (json.loads(line) for file in sorted(FOLDER.glob("*.jsonl")) for line in file.open())
    return [row for row in rows if sides.get(row["subject"], "training") == side]


def kind_of(scenario: Scenario) -> str:
    is_long = width(scenario["good"]) >= _LONG_ANSWER
    if scenario["language"] != "en":
        return FOREIGN_LONG_ANSWERS if is_long else FOREIGN_CHAT
    if scenario.get("own_words"):
        return OWN_WORDS
    if is_long:
        return LONG_ANSWERS
    return LONG_CHAT if width("".join(scenario["contexts"])) >= _LONG_CONTEXTS else CHAT


def edited(scenario: Scenario, edits: Iterable[Edit]) -> Event:
    """The good answer with each edit that overlaps no earlier one. An edit with a `kind` is a fault."""
    good, places = scenario["good"], []
    for edit in edits:
        start = good.index(edit["from"])
        end = start + len(edit["from"])
        if all(end <= low or high <= start for low, high, _ in places):
            places.append((start, end, edit))
    answer, done, spans = "", 0, []
    for start, end, edit in sorted(places, key=lambda place: place[0]):
        answer += good[done:start]
        if "kind" in edit:
            spans.append([len(answer) + place for place in changed_span(edit["from"], edit["to"])])
        answer, done = answer + edit["to"], end
    return _event(scenario, ANSWER_FAITHFULNESS, int(not spans), spans, answer=answer + good[done:])


def twins(chosen: Sequence[Scenario], faults: int = 1) -> Iterator[Event]:
    """Each answer with some harmless edits, and then the same with one fault, for that many faults."""
    for scenario in chosen:
        rng = random.Random(scenario["id"])
        harmless = [edit for edit in scenario["harmless"] if rng.random() < 0.3]
        yield edited(scenario, harmless)
        for fault in rng.sample(scenario["faults"], min(faults, len(scenario["faults"]))):
            yield edited(scenario, [fault, *harmless])


def chat_events(chosen: Sequence[Scenario], task: str, rng: random.Random) -> list[Event]:
    """Shuffled, but with one event of each scenario before the second of any."""
    make = {
        ANSWER_FAITHFULNESS: _faithfulness,
        CONTEXT_RELEVANCE: _context_relevance,
        ANSWER_RELEVANCE: _answer_relevance,
        REFUSAL: _refusals,
        SMALL_TALK: _statements,
    }[task]
    usable = [each for each in chosen if task == ANSWER_FAITHFULNESS or "refusal" in each]
    made = (enumerate(make(scenario, rng.choice(usable), rng)) for scenario in usable)
    turns = sorted((each for own in made for each in own), key=lambda each: each[0] + rng.random())
    return [event for _, event in turns]


def _faithfulness(own: Scenario, other: Scenario, rng: random.Random) -> Iterator[Event]:
    """Up to four faults at a time, or eight in a long answer. Each comes once before any comes again."""
    faults, scale = [], 2 if width(own["good"]) >= _LONG_ANSWER else 1
    for count in [*rng.sample([rng.choice((0, 1, 2)), rng.choice((2, 3, 4))], 2), 2, 1]:
        faults = faults or rng.sample(own["faults"], len(own["faults"]))
        drawn, faults = faults[: scale * count], faults[scale * count :]
        yield edited(own, drawn + [edit for edit in own["harmless"] if rng.random() < 0.55])


def _context_relevance(own: Scenario, other: Scenario, rng: random.Random) -> Iterator[Event]:
    failure = {"query": own["unanswered"], "history": ()}
    if other["subject"] != own["subject"] and rng.random() < 0.4:
        failure = {"contexts": tuple(other["contexts"])}
    yield rng.choice([_event(own, CONTEXT_RELEVANCE, 1), _event(own, CONTEXT_RELEVANCE, 0, **failure)])


def _answer_relevance(own: Scenario, other: Scenario, rng: random.Random) -> Iterator[Event]:
    failure = {"query": own["unanswered"], "history": ()}
    if other["subject"] != own["subject"] and rng.random() < 0.4:
        failure = {"answer": other["good"]}
    yield rng.choice([_event(own, ANSWER_RELEVANCE, 1), _event(own, ANSWER_RELEVANCE, 0, **failure)])


def _refusals(own: Scenario, other: Scenario, rng: random.Random) -> Iterator[Event]:
    """A refusal alone, with a statement on either side, and an answer's opening."""
    refusal, fact = own["refusal"], _fact(own, rng)
    others = [
        f"{refusal} {fact}",
        f"{refusal}\n\n{fact}",
        f"{fact} {refusal}",
        " ".join(sentences(own["good"])[:2]),
    ]
    pair = [_event(own, REFUSAL, 1, answer=refusal), _event(own, REFUSAL, 0, answer=rng.choice(others))]
    yield from rng.sample(pair, 2)


def _statements(own: Scenario, other: Scenario, rng: random.Random) -> Iterator[Event]:
    yield _event(own, SMALL_TALK, 0, answer=_fact(own, rng, "offer"))


def _fact(own: Scenario, rng: random.Random, kind: str = "") -> str:
    """A sentence that surely states something, as it holds a fault: one of `kind`, if there is one."""
    fault = rng.choice([each for each in own["faults"] if each["kind"] == kind] or own["faults"])
    parts = sentences(edited(own, [fault]).answer)
    return min((part for part in parts if fault["to"] in part), key=width, default=max(parts, key=width))


def _event(scenario: Scenario, task: str, label: int, spans: Sequence[Any] = (), **changes: Any) -> Event:
    fields = {
        "query": scenario["query"],
        "answer": scenario["good"],
        "contexts": tuple(scenario["contexts"]),
        "history": tuple(Turn(**turn) for turn in scenario.get("history", ())),
        "instructions": scenario.get("instructions"),
    }
    metadata = {"group": scenario["id"], "synthetic": "model-written", "unsupported_spans": spans}
    return Event(id=scenario["id"], labels={task: label}, metadata=metadata, **fields | changes)
