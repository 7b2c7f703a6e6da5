"""The LLM as an annotator: good or bad on every dimension, by the definitions that people label by."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema, create_model

from monitor.config import Settings
from monitor.config.analysis import Guideline
from monitor.config.evaluators import VERDICT
from monitor.evaluators.contract import Assessment
from monitor.evaluators.llm.language_model import LanguageModel
from monitor.evaluators.llm.prompts import Lines, Reason, asked, retrieved
from monitor.events.event import ANSWER_FAITHFULNESS, CONTEXT_RELEVANCE, Event
from monitor.events.labels import definitions, read_label
from monitor.events.values import BadRecordError
from monitor.judges.judgement import Words

_TASK = (
    "Label the exchange on each point. Length and style earn nothing.\n{points}\n"
    'Reply as {{"reason": "...", "unsupported": [...], "verdicts": {{{keys}}}}}. "reason" is one short '
    'sentence on the main fault, or on why there is none. "unsupported" quotes, word for word and as '
    "briefly as possible, each part of the answer that the contexts do not support. "
    'Each verdict is "good" for 1, "bad" for 0, or "blank" where its point says so.'
)
_WORDS = {"good": 1, "bad": 0, "blank": None}
_LONGEST_REASON = 500
_MOST_QUOTES = 20


def _as_label(word: object) -> int | None:
    try:
        return _WORDS[said] if (said := str(word).strip().casefold()) in _WORDS else read_label(word)
    except BadRecordError:
        raise ValueError("each must be good or bad") from None


_Label = Annotated[
    int, BeforeValidator(_as_label), WithJsonSchema({"type": "string", "enum": ["good", "bad"]})
]
_LabelOrBlank = Annotated[
    int | None, BeforeValidator(_as_label), WithJsonSchema({"type": "string", "enum": list(_WORDS)})
]


class VerdictEvaluator:
    name = VERDICT

    def __init__(self, model: LanguageModel, settings: Settings) -> None:
        self._points = {
            name: _point(name, definition, settings.labels.guidelines.get(name, Guideline()))
            for name, definition in definitions(settings).items()
            if name not in settings.evaluators.criteria  # The same model scores those already.
        }
        self.version = model.version(_TASK, *self._points.values())
        self.metrics = {name: name for name in self._points}
        self._model = model

    async def assess(self, event: Event) -> Assessment:
        contexts = retrieved(event)
        unknowable = (CONTEXT_RELEVANCE, ANSWER_FAITHFULNESS) if contexts is None else ()
        names = tuple(name for name in self._points if name not in unknowable)
        task = _TASK.format(
            points="\n".join(self._points[name] for name in names),
            keys=", ".join(f'"{name}": "..."' for name in names),
        )
        texts = {"instructions": event.instructions, **asked(event), "contexts": contexts}
        reply: Any = await self._model.ask(task, texts | {"answer": event.answer}, _reply_shape(names))
        scores = reply.verdicts.model_dump(by_alias=True)
        quotes = reply.unsupported[:_MOST_QUOTES] if scores.get(ANSWER_FAITHFULNESS) == 0 else ()
        said = {
            "model": self._model.name,
            "reason": reply.reason[:_LONGEST_REASON],
            "unsupported": [asdict(words) for words in dict.fromkeys(_located(quotes, event.answer))],
        }
        return Assessment(self.name, self.version, scores, said)


def _point(name: str, definition: str, own: Guideline) -> str:
    examples = [
        f"An example of {value}: {each}" for value, side in ((1, own.yes), (0, own.no)) for each in side
    ]
    return " ".join(filter(None, [f'"{name}": {definition}', own.text, *examples]))


@cache
def _reply_shape(dimensions: tuple[str, ...]) -> type[BaseModel]:
    # Aliases, as a user's dimension may have the name of one of pydantic's attributes.
    fields: dict[str, Any] = {
        f"point_{number}": (_LabelOrBlank if name == ANSWER_FAITHFULNESS else _Label, Field(alias=name))
        for number, name in enumerate(dimensions)
    }
    return create_model(
        "Reply",
        reason=(Reason, ""),
        unsupported=(Annotated[Lines, BeforeValidator(_as_list)], []),
        verdicts=(create_model("Verdicts", **fields), ...),
    )


def _as_list(quotes: object) -> list[str]:
    """Quotes in a wrong form are dropped, and do not cost the verdicts."""
    return [each for each in (quotes if isinstance(quotes, list) else [quotes]) if isinstance(each, str)]


def _located(quotes: Sequence[str], answer: str) -> Iterator[Words]:
    """Finds each quote whatever its case and spacing, but not within a word or number, as 5 is within 15."""
    for quote in quotes:
        if words := quote.strip("\"'“”‘’«»").split():
            edge = "(?:(?<![0-9a-z])|(?![0-9a-z]))"
            if found := re.search(edge + r"\s+".join(map(re.escape, words)) + edge, answer, re.IGNORECASE):
                yield Words(found[0], *found.span())
