"""Trains and calibrates a shipped reader from its table of sources."""

import logging
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from os.path import relpath
from pathlib import Path
from typing import NamedTuple

from scipy.special import logit

from dev.distilling import taught
from dev.second_passes import second_examples
from dev.written import written_events
from dev.written.chat import KINDS, REFUSAL, SMALL_TALK, chat_events, kind_of, scenarios, twins
from monitor.config.judges import SHIPPED, JudgeSettings
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, DIMENSIONS, Event
from monitor.judges.card import (
    SECOND_READER,
    Blueprint,
    Calibration,
    Card,
    Reader,
    find_judge,
    write_card,
)
from monitor.judges.hub import locate
from monitor.judges.loading import Loader
from monitor.judges.models.deltas import compact
from monitor.judges.scoring import Judge
from monitor.judges.text.close_reading import DECLINES, ONLY_CHATS
from monitor.judges.text.pairs import Pair
from monitor.judges.text.passes import stated
from monitor.training.calibration import calibrate
from monitor.training.datasets import read_all, read_labelled
from monitor.training.examples import Example, examples, labelled, split_by_group
from monitor.training.finetune import Recipe
from monitor.training.train import train_weights

log = logging.getLogger(__name__)

VALIDATION_SHARE = 0.15
# The share of good events that scores are shifted to. The balanced files would make every score too low.
# For faithfulness, 0.6 makes a score of 0.5 fail most faults and about a tenth of the true validation rows.
_GOOD_SHARES = {CONTEXT_RELEVANCE: 0.7, ANSWER_FAITHFULNESS: 0.6, ANSWER_RELEVANCE: 0.7}
_LONGEST_REFUSAL = 500  # Characters.
_CHECKED_SHARE = 0.25  # Of the validation rows, for early stopping.
_RECIPE = Recipe(learning_rate=4e-5, accumulation=3, rows=2)
SHORT = ("support", "knowledge", "tables", "software", "conversations", "quantities", "applied", "bare")
EXPLANATIONS, INDIRECT, FOREIGN_INDIRECT = ("explanations",), ("indirect",), ("indirect-world",)
FOREIGN_SHORT = ("european", "world", "applied-world")

ByTask = dict[str, list[Event]]


class Source(NamedTuple):
    task: str
    name: str | tuple[str, ...]  # A public file, or the model-written ones.
    training: int  # Rows, at most.
    validation: int
    rewrite: Callable[[str, Sequence[Event]], Iterable[Event]] = lambda task, events: events


@dataclass(frozen=True, slots=True)
class Part:
    name: str
    folder: str
    base: str
    reader: Reader
    sources: Sequence[Source]
    english_only: bool = False
    distilled: bool = False  # It also learns from the shipped English reader of the accurate profile.
    rank: int = 112  # At most, as each round of training adds to it. A first reader then takes 13 MB.

    @property
    def is_second(self) -> bool:
        return self.folder == SECOND_READER.name


def split_source(data: Path, task: str, name: str | tuple[str, ...]) -> tuple[list[Event], list[Event]]:
    """All of a source's training and validation events, shuffled."""
    if name in KINDS:
        training, held_out = (
            [s for s in scenarios(side) if kind_of(s) == name] for side in ("training", "validation")
        )
        rng = random.Random(0)
        rng.shuffle(held_out)
        checked = list(twins(held_out)) if task == ANSWER_FAITHFULNESS else chat_events(held_out, task, rng)
        return chat_events(training, task, rng), checked
    if isinstance(name, tuple):
        events = written_events(name, task)
    elif task == REFUSAL:
        events = [replace(e, labels={task: int(e.metadata["refusal"])}) for e in read_all(data / name)]
    else:
        events = read_labelled(data / name)
    random.Random(0).shuffle(events)
    return split_by_group(events, VALIDATION_SHARE)


def build(part: Part, data: Path, out: Path, checkpoints: Path) -> None:
    """Goes on from the weights in `out`, if there are any."""
    training, validation = events_of(part, data)
    weights = out / f"{part.name}.safetensors"
    _train(part, training, validation, weights, checkpoints / f"{part.name}.pt")
    compact(weights, part.rank)
    if part.is_second:  # The judges that use it calibrate it.
        card = _blueprint(part, ANSWER_FAITHFULNESS, weights).card
        folder = out / ANSWER_FAITHFULNESS / part.folder
        write_card(folder, card.model_copy(update={"weights": relpath(weights, folder)}))
    else:
        write_cards(part, validation, weights)


def events_of(part: Part, data: Path) -> tuple[ByTask, ByTask]:
    """Those for training, and those for validation."""
    training: ByTask = defaultdict(list)
    validation: ByTask = defaultdict(list)
    for source in part.sources:
        sides = split_source(data, source.task, source.name)
        own, held_out = (source.rewrite(source.task, side) for side in sides)
        if source.task == REFUSAL:
            own = _balanced(list(own), source.training)
        training[source.task] += islice(own, source.training)
        validation[source.task] += islice(held_out, source.validation)
    return training, validation


def write_cards(part: Part, validation: ByTask, weights: Path) -> None:
    loader, out = Loader(JudgeSettings()), weights.parent
    for dimension in filter(validation.get, DIMENSIONS):
        folder, events = out / dimension / part.folder, validation[dimension]
        start = _blueprint(part, dimension, weights)
        if (inner := out / dimension / SECOND_READER.name).is_dir():
            card = start.card.model_copy(update={"calibration": Calibration(second_weight=0.5)})
            second = find_judge(dimension, str(inner), JudgeSettings())
            start = replace(start, card=card, second=second)
        calibration = calibrate(loader.part(start), events)
        good = sum(event.labels[dimension] for event in events) / len(events)
        shift = logit(_GOOD_SHARES[dimension]) - logit(good)
        name = "answer_intercept" if dimension == ANSWER_FAITHFULNESS else "intercept"
        shifted = {name: round(getattr(calibration, name) + shift, 4)}
        changes = {
            "calibration": calibration.model_copy(update=shifted),
            "weights": relpath(weights, folder),
        }
        write_card(folder, start.card.model_copy(update=changes))


def _train(
    part: Part,
    training: ByTask,
    validation: ByTask,
    out: Path,
    checkpoint: Path,
) -> None:
    loader = Loader(JudgeSettings())
    start = _blueprint(part, ANSWER_FAITHFULNESS, out if out.is_file() else None)
    classifier = loader.classifier(start)
    judges = {
        dimension: loader.part(_blueprint(part, dimension, None), classifier) for dimension in DIMENSIONS
    }
    rows, checked, make = [], [], second_examples if part.is_second else _examples
    for task, events in training.items():
        rows += make(judges.get(task), events)
        checked += make(judges.get(task), validation[task][:: round(1 / _CHECKED_SHARE)])
        log.info("%s: %d events", task, len(events))
    if part.distilled:
        teacher = loader.runner(find_judge(ANSWER_FAITHFULNESS, SHIPPED, JudgeSettings(profile="accurate")))
        rows = list(map(taught, rows, teacher.span_logits([row.pair for row in rows])))
    train_weights(
        start, classifier, [rows], checked, recipe=_RECIPE, out=out, checkpoint=checkpoint, loader=loader
    )


def _examples(judge: Judge | None, events: Sequence[Event]) -> list[Example]:
    if judge:  # Before its training, a reader cannot be trusted to say which answers are refusals.
        return examples(judge, events, [stated(event.answer) for event in events])
    hypotheses = {REFUSAL: DECLINES, SMALL_TALK: ONLY_CHATS}
    return [
        labelled(Pair(hypotheses[task], event.answer.strip()[:_LONGEST_REFUSAL]), label)
        for event in events
        for task, label in event.labels.items()
    ]


def _balanced(events: Sequence[Event], rows: int) -> list[Event]:
    refusals = [event for event in events if event.labels[REFUSAL]][: rows * 2 // 5]
    return refusals + [event for event in events if not event.labels[REFUSAL]]


def _blueprint(part: Part, dimension: str, weights: Path | None) -> Blueprint:
    card = Card(dimension=dimension, base=part.base, reader=part.reader, english_only=part.english_only)
    return Blueprint(card, locate(part.base), weights, version="")
