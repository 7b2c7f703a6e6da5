"""G-Eval: a criterion of the user's own, graded by steps and weighted by token probabilities."""

import logging
import re
from collections.abc import MutableMapping, Sequence
from typing import Self

from pydantic import BaseModel

from monitor.config.evaluators import Criterion
from monitor.evaluators.builtin.formulas import expected_grade
from monitor.evaluators.contract import Assessment
from monitor.evaluators.llm.client import EndpointError
from monitor.evaluators.llm.language_model import LanguageModel
from monitor.evaluators.llm.prompts import TOP_GRADE, Grade, Lines, Reason, asked, expected, retrieved
from monitor.evaluators.llm.replies import ReplyError, Token
from monitor.events.event import Event

log = logging.getLogger(__name__)

VERSION_PREFIX = "geval-"
StepBook = MutableMapping[str, list[str]]  # Generated steps, by the model and criterion that they are for.

_PLAN = (
    "A reviewer will be shown the {reads}, and must grade them on this criterion: {description}\n"
    'Write three short steps for the reviewer to follow. Reply as {{"steps": [...]}}.'
)
_TASK = (
    "Grade the data on this criterion: {description}\nFollow these steps:\n{steps}\n"
    'Reply with "score", a whole number from 0 (fails it) to 5 (fully meets it), then "reason", '
    "one short sentence."
)
_GRADE_IN_REPLY = re.compile(r'(?:.*</think>)?.*?"score"\s*:\s*"?(\d)(?![\d.])', re.DOTALL)
_GRADE_TOKEN = re.compile(r'[\s":]*([0-5])[\s",}]*')


class _Plan(BaseModel):
    steps: Lines


class _Verdict(BaseModel):
    score: Grade  # Before the reason, which would leave the model no doubt to weigh.
    reason: Reason = ""


class GEval:
    def __init__(self, name: str, criterion: Criterion, model: LanguageModel, steps: Sequence[str]) -> None:
        numbered = "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
        self._task = _TASK.format(description=criterion.description, steps=numbered)
        self.name = name
        self.version = VERSION_PREFIX + model.version(self._task, *sorted(criterion.reads))
        self.metrics = {name: name}
        self._reads = criterion.reads
        self._model = model
        self._about = {"steps": list(steps), "steps_id": model.version(_plan_task(criterion))}
        if criterion.steps:
            del self._about["steps_id"]

    @classmethod
    async def create(cls, name: str, criterion: Criterion, model: LanguageModel, book: StepBook) -> Self:
        """Has the model write any missing steps, and keeps them in `book` so that the version is stable."""
        if criterion.steps:
            return cls(name, criterion, model, criterion.steps)
        task = _plan_task(criterion)
        key = model.version(task)
        if key not in book:
            try:
                steps = (await model.ask(task, {}, _Plan)).steps
                if not steps:
                    raise ReplyError("the list is empty")
            except ReplyError as error:
                raise EndpointError(
                    f"the model wrote no steps for {name} ({error}): set evaluators.criteria.{name}.steps"
                ) from None
            log.info("the model's steps for %s: %s", name, steps)
            book[key] = steps
        return cls(name, criterion, model, book[key])

    async def assess(self, event: Event) -> Assessment:
        fields = {"contexts": retrieved(event), "answer": event.answer, "reference": expected(event)}
        shown = {field: text for field, text in fields.items() if field in self._reads}
        if None in shown.values():
            return Assessment(self.name, self.version, {self.name: None})
        texts = (asked(event) if "query" in self._reads else {}) | shown
        verdict, reply = await self._model._send(self._task, texts, _Verdict, logprobs=True)
        logprobs = grade_logprobs(reply.tokens)
        weighted = any(grade == verdict.score for grade, _ in logprobs)
        score = min(1.0, (expected_grade(logprobs) if weighted else verdict.score) / TOP_GRADE)
        metadata = {"reason": verdict.reason, "grade": verdict.score, "weighted": weighted, **self._about}
        return Assessment(self.name, self.version, {self.name: score}, metadata)


def _plan_task(criterion: Criterion) -> str:
    return _PLAN.format(reads=", ".join(criterion.reads), description=criterion.description)


def grade_logprobs(tokens: Sequence[Token]) -> list[tuple[int, float]]:
    """The grades that the model weighed at the place where it wrote its score."""
    found = _GRADE_IN_REPLY.match("".join(token.token for token in tokens))
    end = 0
    for token in tokens:
        end += len(token.token)
        if found and end > found.start(1):
            grades = ((_GRADE_TOKEN.fullmatch(each.token), each.logprob) for each in token.top_logprobs or ())
            return [(int(grade[1]), logprob) for grade, logprob in grades if grade and logprob is not None]
    return []
