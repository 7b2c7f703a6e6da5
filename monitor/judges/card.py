"""What a judge is made of, and the version that follows from it. Free of torch."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from monitor.config.judges import SHIPPED, JudgeSettings
from monitor.errors import InputError
from monitor.events.event import ANSWER_FAITHFULNESS, DIMENSIONS, Event
from monitor.judges.hub import ModelFiles, find_here, locate

CARD_FILE = "judge.json"
DELTA_FILE = "delta.safetensors"
OTHER_LANGUAGES = "other_languages"  # A judge inside a judge's folder, for the events that are not English.
SHIPPED_FOLDER = Path(__file__).parent / "shipped"
SECOND_READER = SHIPPED_FOLDER / "accurate" / ANSWER_FAITHFULNESS / "second_reader"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2@233902d25c440f23af6f7d6e94d2946bac0bee0a"
EMBEDDERS = {
    "accurate": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    "@e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "fast": "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}

# Raise these with any change to how texts become pairs or logits become scores: for all judges, or readers.
PREPROCESSING = 2
CLOSE_READING = 8
READER_FORMAT = 2


class Calibration(BaseModel):
    """Platt scaling of each pair's logit, and for faithfulness of the claims' combined logit too."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    slope: float = 1.0
    intercept: float = 0.0
    overlap: tuple[float, ...] = ()  # The weights of a claim's `overlap_features`, if it uses them.
    rank_slope: float = 0.0  # The weight of a pair's `rank`.
    answer_slope: float = 1.0
    answer_intercept: float = 0.0
    fast_weight: float = Field(0.0, exclude=True)  # Has no effect, but stored cards of format 1 hold it.
    doubt_slopes: tuple[float, ...] = ()  # The weights of a sentence's `doubts`, beside a reader's verdict.
    second_weight: float = 0.0  # The second reader's share of the verdict on a sentence that it reads.


class Reader(BaseModel):
    """The small models that choose what a reader reads. One that has none judges only faithfulness."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    ranker: str | None = None  # A cross-encoder, which ranks windows for a query.
    finder: str | None = None  # A sentence encoder, which finds the evidence in long contexts.
    format: int = 1  # 1 was trained to judge whole sentences, and 2 every token.


class Card(BaseModel):
    """A judge's judge.json."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    dimension: str
    base: str
    weights: str = DELTA_FILE  # From the judge's folder. The accurate profile's judges share theirs.
    reader: Reader | None = None  # Set if the model reads the whole answer with its evidence.
    calibration: Calibration = Calibration()
    subject_first: bool | None = None  # The order of a pair's texts. None: the usual one for the model.
    english_only: bool = False
    trained_at: float | None = None
    trained_on: tuple[str, ...] = ()  # The `fingerprint` of each event that people labelled.


@dataclass(frozen=True, slots=True)
class Blueprint:
    card: Card
    base: ModelFiles
    delta: Path | None
    version: str
    other_languages: "Blueprint | None" = None
    second: "Blueprint | None" = None
    beneath: Path | None = None  # The weights that take the place of the older ones inside `delta`.


def find_judge(dimension: str, source: str, settings: JudgeSettings) -> Blueprint:
    """Finds the judge that a setting names, and downloads its base model if that is not cached."""
    folder = SHIPPED_FOLDER / settings.profile / dimension if source == SHIPPED else Path(source).expanduser()
    if not (folder / CARD_FILE).is_file():
        base = locate(source)
        card = Card(dimension=dimension, base=base.source)
        return Blueprint(card, base, None, _version(card, base, None, settings.good_labels))
    card = read_card(folder)
    if card.dimension != dimension:
        raise InputError(f"{folder} judges {card.dimension}, not {dimension}")
    base = locate(card.base)
    delta = (folder / card.weights).resolve()
    if card.trained_at is not None and not delta.is_file():
        raise InputError(f"{folder} lacks its weights, {card.weights}")
    weights = delta if delta.is_file() else None
    inner = folder / OTHER_LANGUAGES
    others = find_judge(dimension, str(inner), settings) if inner.is_dir() else None
    if successor := _successor(card, settings):
        card = card.model_copy(
            update={"reader": successor.card.reader, "calibration": successor.card.calibration}
        )
    second = find_judge(dimension, str(SECOND_READER), settings) if card.calibration.second_weight else None
    parts = others, second
    version = _version(card, base, weights, tuple(part.version for part in (*parts, successor) if part))
    return Blueprint(card, base, weights, version, *parts, successor.delta if successor else None)


def _successor(card: Card, settings: JudgeSettings) -> Blueprint | None:
    """A reader of format 1 cannot judge tokens, so what its user taught it is added to the shipped reader."""
    if not card.reader or card.reader.format == READER_FORMAT or card.dimension != ANSWER_FAITHFULNESS:
        return None
    english = SHIPPED_FOLDER / "accurate" / card.dimension
    for folder in (english, english / OTHER_LANGUAGES):
        if (shipped := read_card(folder)).base == card.base and shipped.reader != card.reader:
            return find_judge(card.dimension, str(folder), settings)
    return None


def find_embedder(settings: JudgeSettings) -> ModelFiles:
    return locate(EMBEDDERS[settings.profile] if settings.embedding == SHIPPED else settings.embedding)


def find_judges(settings: JudgeSettings) -> dict[str, Blueprint]:
    return {
        dimension: find_judge(dimension, getattr(settings, dimension), settings) for dimension in DIMENSIONS
    }


def not_fetched(settings: JudgeSettings) -> list[str]:
    """The user's own models that have yet to be downloaded. Raises InputError for one that cannot load."""
    missing = []
    for name in (*DIMENSIONS, "embedding"):
        if (source := getattr(settings, name)) == SHIPPED:
            continue
        try:
            folder = Path(source).expanduser()
            base = read_card(folder).base if name in DIMENSIONS and (folder / CARD_FILE).is_file() else source
            if not find_here(base):
                missing.append(base)
            elif base != source:
                find_judge(name, source, settings)
        except InputError as error:
            raise InputError(f"judges.{name}: {error}") from None
    return missing


def prefetch(settings: JudgeSettings) -> list[Path]:
    """Downloads what `load_judges` needs, and returns the models' folders."""
    models = [model for blueprint in find_judges(settings).values() for model in models_of(blueprint)]
    models.append(find_embedder(settings))
    return list(dict.fromkeys(model.folder for model in models))


def models_of(blueprint: Blueprint) -> list[ModelFiles]:
    """Every model that the judge may come to load. Downloads those that are not cached."""
    reader = blueprint.card.reader
    parts = filter(None, (blueprint.other_languages, blueprint.second))
    helpers = map(locate, filter(None, (reader.ranker, reader.finder))) if reader else []
    return [blueprint.base, *helpers, *(model for part in parts for model in models_of(part))]


def fingerprint(event: Event) -> str:
    """A hash of an event's texts, which recognises the event under any id without revealing them."""
    return hashlib.sha256(json.dumps([event.query, event.answer, event.contexts]).encode()).hexdigest()[:16]


def read_card(folder: Path) -> Card:
    try:
        return Card.model_validate_json((folder / CARD_FILE).read_bytes())
    except FileNotFoundError:
        raise InputError(f"{folder} is no judge from `judge train`: it lacks {CARD_FILE}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{folder / CARD_FILE} is damaged: {problem['msg']} {problem['loc']}") from None


def write_card(folder: Path, card: Card) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CARD_FILE).write_text(card.model_dump_json(indent=2, exclude_defaults=True) + "\n")


def _version(card: Card, base: ModelFiles, delta: Path | None, extra: tuple[str, ...]) -> str:
    left_out: dict[str, Any] = dict.fromkeys(("base", "weights", "trained_at", "trained_on"), True)
    if not card.reader:  # Only readers use these, and they must not change the version of any other judge.
        left_out |= {"reader": True, "calibration": {"rank_slope", "doubt_slopes", "second_weight"}}
    reading = [PREPROCESSING, CLOSE_READING] if card.reader else PREPROCESSING
    parts = [reading, base.identity, card.model_dump(exclude=left_out), extra]
    digest = hashlib.sha256(json.dumps(parts).encode())
    if delta:
        with delta.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:12]
