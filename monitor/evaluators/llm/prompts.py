"""What several evaluators ask of the model, and how their metrics add up to an assessment."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, WithJsonSchema, create_model

from monitor.evaluators.contract import Assessment, Evaluator
from monitor.evaluators.llm.language_model import LanguageModel, Texts
from monitor.evaluators.llm.replies import ReplyError
from monitor.events.event import Event

TOP_GRADE = 5
YES, NO, UNSURE = "yes", "no", "unsure"
_RECENT_TURNS = 6

SPLIT = (
    "Rewrite the text as a list of short statements. Each holds one fact and can be understood alone, so "
    "use names in place of pronouns. Add nothing and leave out no fact. A text that only greets or declines "
    'has no statements. Reply as {"statements": [...]}.'
)
VERDICTS = '{question} Give {count} verdicts, one for each, in order. Reply as {{"verdicts": [...]}}.'


def _bare_number(value: object) -> object:
    value = value.get("score") if isinstance(value, dict) else value  # Some models nest a reason beside it.
    if isinstance(value, bool):
        raise ValueError("a number is needed")
    return value


def _readable(text: str) -> str:
    return text.encode(errors="replace").decode().replace("&lt;", "<").strip()


Grade = Annotated[
    float,
    Field(ge=0, le=TOP_GRADE, allow_inf_nan=False),
    BeforeValidator(_bare_number),
    WithJsonSchema({"type": "integer", "enum": list(range(TOP_GRADE + 1))}),
]
Reason = Annotated[str, BeforeValidator(lambda reason: _readable(str(reason or "")))]  # Accepts any value.
Lines = Annotated[list[str], AfterValidator(lambda texts: list(filter(None, map(_readable, texts))))]


class _Statements(BaseModel):
    statements: Lines


@dataclass(frozen=True, slots=True)
class Finding:
    """One metric's score, and the steps that led to it."""

    score: float | None
    steps: Mapping[str, Any] = field(default_factory=dict)


def asked(event: Event) -> dict[str, str | Sequence[str] | None]:
    """The query, after the turns that it may depend on."""
    turns = [f"{turn.role}: {turn.content}" for turn in event.history[-_RECENT_TURNS:]]
    return {"earlier_turns": turns or None, "query": event.query}


def retrieved(event: Event) -> list[str] | None:
    """The event's non-blank contexts, or None if retrieval was skipped or not logged."""
    if event.retrieval_status == "skipped" or (event.contexts is None and event.retrieval_status != "error"):
        return None
    return [context for context in event.contexts or () if context.strip()]


def expected(event: Event) -> str | None:
    return event.reference if event.reference and event.reference.strip() else None


async def statements(model: LanguageModel, event: Event, text: str) -> list[str]:
    if not text.strip():
        return []
    reply = await model.ask(SPLIT, asked(event) | {"text": text}, _Statements)
    return list(dict.fromkeys(reply.statements))


async def verdicts(
    model: LanguageModel, question: str, texts: Texts, count: int, choices: tuple[str, ...] = (YES, NO)
) -> list[str]:
    """One of `choices` for each of `count` items. Any other number of verdicts cannot be matched to them."""
    if not count:
        return []
    reply: Any = await model.ask(
        VERDICTS.format(question=question, count=count), texts, _verdict_shape(count, choices)
    )
    return list(reply.verdicts)


@cache
def _verdict_shape(count: int, choices: tuple[str, ...]) -> type[BaseModel]:
    def known(verdict: object) -> str:
        word = (YES if verdict else NO) if isinstance(verdict, bool) else str(verdict).strip().casefold()
        if word not in choices:
            raise ValueError(f"each must be one of {', '.join(choices)}")
        return word

    verdict = Annotated[
        str, BeforeValidator(known), WithJsonSchema({"type": "string", "enum": list(choices)})
    ]
    return create_model("Verdicts", verdicts=(list[verdict], Field(min_length=count, max_length=count)))


async def gather_findings(evaluator: Evaluator, work: Mapping[str, Awaitable[Finding]]) -> Assessment:
    """Awaits each metric in `work`, recording failures one by one. Other metrics get no score."""
    scores: dict[str, float | None] = dict.fromkeys(evaluator.metrics)
    metadata, failures = {}, {}
    for metric, result in zip(
        work, await asyncio.gather(*work.values(), return_exceptions=True), strict=True
    ):
        if isinstance(result, ReplyError):
            failures[metric] = str(result)
        elif isinstance(result, BaseException):
            raise result
        else:
            scores[metric] = result.score
            metadata[metric] = dict(result.steps)
    return Assessment(evaluator.name, evaluator.version, scores, metadata, failures)
