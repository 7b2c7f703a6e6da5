"""Fine-tunes and calibrates a judge on labelled events, and saves it as a folder."""

import logging
import random
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from monitor.config.judges import SHIPPED, JudgeSettings
from monitor.errors import InputError
from monitor.events.event import Event
from monitor.judges.card import (
    DELTA_FILE,
    OTHER_LANGUAGES,
    Blueprint,
    Calibration,
    find_judge,
    fingerprint,
    write_card,
)
from monitor.judges.loading import Loader
from monitor.judges.models.classifier import Classifier
from monitor.judges.models.deltas import save_delta, save_factors
from monitor.judges.routing import all_english
from monitor.training.adapters import add_adapters, learnt
from monitor.training.calibration import calibrate
from monitor.training.datasets import LABELLED_BY
from monitor.training.examples import Example, examples, refusal_examples, split_by_group
from monitor.training.finetune import FineTuning, Recipe

log = logging.getLogger(__name__)

_VALIDATION_SHARE = 0.2
_MOST_VALIDATION_PAIRS = 2000  # For early stopping. Calibration uses all.
_CACHED_LOGITS = 1_000_000


@dataclass(frozen=True, slots=True)
class TrainingPlan:
    training: Sequence[Event]
    validation: Sequence[Event]
    epochs: int
    recipe: Recipe
    trained_on: tuple[str, ...] = ()

    def only(self, keeps: Callable[[Event], bool]) -> "TrainingPlan":
        training, validation = (list(filter(keeps, side)) for side in (self.training, self.validation))
        return replace(self, training=training, validation=validation)


class TooFewRowsError(InputError):
    pass


def train_judge(
    start: Blueprint, plan: TrainingPlan, folder: Path, checkpoints: Path, settings: JudgeSettings
) -> None:
    """Each part of a judge learns from the rows that it would be given. One with too few stays as it was."""
    dimension = start.card.dimension
    plan = plan.only(lambda event: dimension in event.labels)
    parts = [(start, plan, folder)]
    if others := start.other_languages:
        parts = [
            (start, plan.only(lambda event: all_english(dimension, event)), folder),
            (others, plan.only(lambda event: not all_english(dimension, event)), folder / OTHER_LANGUAGES),
        ]
    skipped = 0
    for index, (part, own, place) in enumerate(parts):
        loader = Loader(settings.model_copy(update={"cache_entries": _CACHED_LOGITS}))
        try:
            calibration = _train_part(part, own, place, checkpoints / f"{dimension}-{index}.pt", loader)
        except TooFewRowsError:
            if (skipped := skipped + 1) == len(parts) or not part.delta:
                raise
            if rows := len(own.training) + len(own.validation):
                log.warning(
                    "%d rows in %s are too few to train on", rows, ("English", "other languages")[index]
                )
            place.mkdir(parents=True, exist_ok=True)
            save_factors(place / DELTA_FILE, {}, on_top_of=part)
            calibration = part.card.calibration
        changes = {
            "weights": DELTA_FILE,
            "calibration": calibration,
            "trained_at": float(int(time.time())),
            "trained_on": tuple(sorted({*part.card.trained_on, *plan.trained_on})),
        }
        write_card(place, part.card.model_copy(update=changes))


def train_weights(
    start: Blueprint,
    classifier: Classifier,
    epochs: Sequence[Sequence[Example]],
    validation: Sequence[Example],
    *,
    recipe: Recipe,
    out: Path,
    checkpoint: Path,
    loader: Loader,
) -> None:
    """Trains `classifier`, which was loaded from `start`, and saves how it differs from its base model."""
    if start.card.reader:
        add_adapters(classifier, recipe.seed)
    FineTuning(classifier, loader.runtime_for(start.card), recipe, checkpoint).run(epochs, validation)
    out.parent.mkdir(parents=True, exist_ok=True)
    if start.card.reader:
        save_factors(out, learnt(classifier), on_top_of=start)
    else:
        base = loader.classifier(replace(start, delta=None), to_train=True)
        save_delta(out, classifier.state_dict(), base.state_dict())


def _train_part(
    start: Blueprint, plan: TrainingPlan, folder: Path, checkpoint: Path, loader: Loader
) -> Calibration:
    dimension, out = start.card.dimension, folder / DELTA_FILE
    _need_both(dimension, *([e.labels[dimension] for e in side] for side in (plan.training, plan.validation)))
    classifier = loader.classifier(start, to_train=True)
    judge = loader.part(start, classifier)
    rows, held_out = examples(judge, plan.training), examples(judge, plan.validation)
    _need_both(dimension, *([t.label for row in side for t in row.targets] for side in (rows, held_out)))
    epochs = [rows + refusal_examples(judge, plan.training)] * plan.epochs
    held_out += refusal_examples(judge, plan.validation)
    random.Random(plan.recipe.seed).shuffle(held_out)
    held_out = held_out[:_MOST_VALIDATION_PAIRS]
    train_weights(
        start, classifier, epochs, held_out, recipe=plan.recipe, out=out, checkpoint=checkpoint, loader=loader
    )
    # Calibrated as it will be loaded, with its weights rounded.
    return calibrate(loader.part(replace(start, delta=out, beneath=None)), plan.validation)


def _need_both(dimension: str, training: Sequence[float], validation: Sequence[float]) -> None:
    for side, labels in (("training", training), ("validation", validation)):
        if len(set(labels)) < 2:
            raise TooFewRowsError(
                f"the {side} rows for {dimension} need both good and bad examples: add more rows"
            )


def train_custom(
    dimension: str, events: Sequence[Event], recipe: Recipe, epochs: int, settings: JudgeSettings
) -> Path:
    """Returns the new judge's folder, which is named for its version and so never changes."""
    rows = [replace(event, scores={}) for event in events if dimension in event.labels]
    real = [event for event in rows if "synthetic" not in event.metadata]
    by_model = sum(LABELLED_BY in event.metadata for event in real)
    counts = (len(rows) - len(real), by_model, len(real) - by_model)
    log.info("%s: %d synthetic, %d model-labelled and %d labelled rows", dimension, *counts)
    training, validation = split_by_group(rows, _VALIDATION_SHARE)
    plan = TrainingPlan(training, validation, epochs, recipe, tuple(map(fingerprint, real)))
    unfinished = settings.folder / f"{dimension}.unfinished"
    start = find_judge(dimension, settings.base_model or SHIPPED, settings)
    train_judge(start, plan, unfinished / "judge", unfinished, settings)
    version = find_judge(dimension, str(unfinished / "judge"), settings).version
    folder = settings.folder / f"{dimension}-{version}"
    if not folder.exists():
        (unfinished / "judge").rename(folder)
    shutil.rmtree(unfinished)
    return folder
