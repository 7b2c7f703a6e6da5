"""The recipe of the accurate profile's judges: two readers for every task, and a second reader.

No test file is opened. Nor are WiCE, SummEdits, ePQA and ALCE, which show what to expect on new traffic."""

import logging
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from os.path import relpath
from pathlib import Path
from typing import NamedTuple

from scipy.special import logit

from dev.asides import with_asides
from dev.near_misses import across_languages, one_change
from dev.second_passes import second_examples
from dev.written import written_events
from dev.written.chat import REFUSAL, SMALL_TALK, chat_events, kind_of, scenarios, twins
from monitor.config.judges import JudgeSettings
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, DIMENSIONS, Event
from monitor.judges.card import (
    EMBEDDERS,
    OTHER_LANGUAGES,
    READER_FORMAT,
    RERANKER,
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
from monitor.judges.text.close_reading import DECLINES, ONLY_CHATS, stated
from monitor.judges.text.pairs import Pair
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
_SHIPPED_RANK = 144  # At most, as each round of training adds to it. Two such readers take 33 MB.
_RECIPE = Recipe(learning_rate=4e-5, accumulation=3, rows=2)
_ENGLISH = ("support", "knowledge", "tables", "software", "conversations", "quantities")
_OTHERS = ("european", "world")
_CHAT, _FOREIGN_CHAT = "English", "other languages"
_LONG_CHAT, _LONG_ANSWERS = "long contexts", "long answers"
_XQUAD = "more/xquad_pairs.jsonl.xz"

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
    fast_weight: float = 0.0


_ENGLISH_HELPERS = Reader(ranker=RERANKER, finder=EMBEDDERS["fast"], format=READER_FORMAT)
SECOND = Part(
    "second",
    SECOND_READER.name,
    "MoritzLaurer/deberta-v3-large-zeroshot-v2.0@cf44676c28ba7312e5c5f8f8d2c22b3e0c9cdae2",
    _ENGLISH_HELPERS,
    [
        Source(ANSWER_FAITHFULNESS, _CHAT, 2600, 130),
        Source(ANSWER_FAITHFULNESS, _LONG_ANSWERS, 80, 48),
        Source(ANSWER_FAITHFULNESS, _FOREIGN_CHAT, 590, 72),
        Source(ANSWER_FAITHFULNESS, "ragtruth_qa_train.jsonl", 400, 90),
        Source(ANSWER_FAITHFULNESS, "more/attributionbench_dev.jsonl.gz", 500, 50),
        Source(ANSWER_FAITHFULNESS, "more/factcheck_bench.jsonl.gz", 160, 0),
        Source(ANSWER_FAITHFULNESS, _ENGLISH, 260, 0),
        Source(ANSWER_FAITHFULNESS, _OTHERS, 50, 0),
        Source(ANSWER_FAITHFULNESS, _CHAT, 60, 0, with_asides),
    ],
)
PARTS = (
    Part(
        "english",
        ".",
        "MoritzLaurer/deberta-v3-base-zeroshot-v2.0@8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8",
        _ENGLISH_HELPERS,
        [
            Source(ANSWER_FAITHFULNESS, _CHAT, 5660, 130),
            Source(ANSWER_FAITHFULNESS, _LONG_CHAT, 190, 30),
            Source(ANSWER_FAITHFULNESS, _LONG_ANSWERS, 0, 48),
            Source(ANSWER_FAITHFULNESS, "ragtruth_qa_train.jsonl", 2470, 90),
            Source(ANSWER_FAITHFULNESS, "more/ragtruth_extra_train.jsonl.gz", 110, 0),
            Source(ANSWER_FAITHFULNESS, "more/attributionbench_dev.jsonl.gz", 520, 50),
            Source(ANSWER_FAITHFULNESS, "more/factcheck_bench.jsonl.gz", 680, 0),
            Source(ANSWER_FAITHFULNESS, _ENGLISH, 2510, 100),
            Source(CONTEXT_RELEVANCE, "more/squad2_dev_half.jsonl.gz", 550, 30),
            Source(CONTEXT_RELEVANCE, "more/selqa_dev.jsonl.gz", 560, 50),
            Source(CONTEXT_RELEVANCE, "clapnq_dev.jsonl", 330, 50),
            Source(CONTEXT_RELEVANCE, _ENGLISH, 1590, 70),
            Source(CONTEXT_RELEVANCE, _CHAT, 180, 40),
            Source(ANSWER_RELEVANCE, "more/feedbackqa_dev.jsonl.xz", 700, 100),
            Source(ANSWER_RELEVANCE, "more/feedbackqa_train.jsonl.xz", 120, 0),
            Source(ANSWER_RELEVANCE, _ENGLISH, 2080, 120),
            Source(ANSWER_RELEVANCE, _CHAT, 170, 50),
            Source(REFUSAL, "more/refusals_delucionqa.jsonl.gz", 300, 30),
            Source(REFUSAL, _ENGLISH, 1040, 60),
            Source(REFUSAL, _CHAT, 440, 40),
            Source(SMALL_TALK, _ENGLISH, 290, 20),
            Source(SMALL_TALK, _CHAT, 140, 0),
            Source(ANSWER_FAITHFULNESS, "ragtruth_qa_train.jsonl", 130, 0, one_change),
            Source(ANSWER_FAITHFULNESS, _CHAT, 260, 0, with_asides),
        ],
        fast_weight=0.15,  # On the validation rows, more gains on RAGTruth and loses on chat answers.
    ),
    Part(
        "multilingual",
        OTHER_LANGUAGES,
        "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7@b5113eb38ab63efdd7f280f8c144ea8b13f978ce",
        Reader(
            ranker="cross-encoder/mmarco-mMiniLMv2-L12-H384-v1@1427fd652930e4ba29e8149678df786c240d8825",
            finder=EMBEDDERS["accurate"],
            format=READER_FORMAT,
        ),
        [
            Source(ANSWER_FAITHFULNESS, _FOREIGN_CHAT, 2640, 72),
            Source(ANSWER_FAITHFULNESS, _CHAT, 1120, 0),
            Source(ANSWER_FAITHFULNESS, "ragtruth_qa_train.jsonl", 160, 0),
            Source(ANSWER_FAITHFULNESS, "more/jhars.jsonl.gz", 50, 0),
            Source(ANSWER_FAITHFULNESS, _OTHERS, 770, 80),
            Source(ANSWER_FAITHFULNESS, _OTHERS, 200, 0, one_change),
            Source(ANSWER_FAITHFULNESS, _FOREIGN_CHAT, 100, 0, with_asides),
            Source(ANSWER_FAITHFULNESS, _ENGLISH, 1080, 0),
            Source(CONTEXT_RELEVANCE, "more/nomiracl_multi_train.jsonl.xz", 520, 90),
            Source(CONTEXT_RELEVANCE, "more/squad2_es_dev.jsonl.gz", 150, 0),
            Source(CONTEXT_RELEVANCE, _XQUAD, 150, 15),
            Source(CONTEXT_RELEVANCE, _OTHERS, 430, 60),
            Source(CONTEXT_RELEVANCE, _FOREIGN_CHAT, 70, 25),
            Source(CONTEXT_RELEVANCE, _ENGLISH, 200, 0),
            Source(ANSWER_RELEVANCE, "more/feedbackqa_dev.jsonl.xz", 100, 25),
            Source(ANSWER_RELEVANCE, _OTHERS, 630, 90),
            Source(ANSWER_RELEVANCE, _FOREIGN_CHAT, 130, 36),
            Source(ANSWER_RELEVANCE, _ENGLISH, 1090, 0),
            Source(REFUSAL, _OTHERS, 480, 60),
            Source(REFUSAL, _FOREIGN_CHAT, 380, 40),
            Source(REFUSAL, _ENGLISH, 400, 0),
            Source(SMALL_TALK, _OTHERS, 210, 20),
            Source(SMALL_TALK, _FOREIGN_CHAT, 110, 0),
            Source(ANSWER_FAITHFULNESS, _XQUAD, 1130, 0, across_languages),
            Source(CONTEXT_RELEVANCE, _XQUAD, 200, 0, across_languages),
            Source(ANSWER_RELEVANCE, _XQUAD, 440, 20, across_languages),
        ],
    ),
)


def split_source(data: Path, task: str, name: str | tuple[str, ...]) -> tuple[list[Event], list[Event]]:
    """All of a source's training and validation events, shuffled."""
    if name in (_CHAT, _FOREIGN_CHAT, _LONG_CHAT, _LONG_ANSWERS):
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
    compact(weights, _SHIPPED_RANK)
    if part.name == SECOND.name:  # The judges that use it calibrate it.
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
        own, held_out = (list(source.rewrite(source.task, side)) for side in sides)
        if source.task == REFUSAL:
            own = _balanced(own, source.training)
        training[source.task] += own[: source.training]
        validation[source.task] += held_out[: source.validation]
    return training, validation


def write_cards(part: Part, validation: ByTask, weights: Path) -> None:
    loader, out = Loader(JudgeSettings()), weights.parent
    for dimension in DIMENSIONS:
        folder, events = out / dimension / part.folder, validation[dimension]
        start = _blueprint(part, dimension, weights)
        if dimension == ANSWER_FAITHFULNESS:
            card = start.card.model_copy(update={"calibration": Calibration(second_weight=0.5)})
            second = find_judge(dimension, str(out / dimension / SECOND.folder), JudgeSettings())
            start = replace(start, card=card, second=second)
        calibration = calibrate(loader.part(start), events)
        good = sum(event.labels[dimension] for event in events) / len(events)
        shift = logit(_GOOD_SHARES[dimension]) - logit(good)
        name = "answer_intercept" if dimension == ANSWER_FAITHFULNESS else "intercept"
        shifted = {name: round(getattr(calibration, name) + shift, 4)}
        if dimension == ANSWER_FAITHFULNESS:
            shifted["fast_weight"] = part.fast_weight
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
    rows, checked, make = [], [], second_examples if part.name == SECOND.name else _examples
    for task, events in training.items():
        rows += make(judges.get(task), events)
        checked += make(judges.get(task), validation[task][:: round(1 / _CHECKED_SHARE)])
        log.info("%s: %d events", task, len(events))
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
    card = Card(dimension=dimension, base=part.base, reader=part.reader)
    return Blueprint(card, locate(part.base), weights, version="")
