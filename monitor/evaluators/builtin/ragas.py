"""The metrics of RAGAS (Es et al., 2023), with this project's prompts and local encoders."""

import asyncio
from collections.abc import Awaitable, Sequence
from statistics import fmean
from typing import Protocol

from pydantic import BaseModel

from monitor.evaluators.builtin import formulas
from monitor.evaluators.contract import Assessment
from monitor.evaluators.llm.language_model import LanguageModel
from monitor.evaluators.llm.prompts import (
    SPLIT,
    VERDICTS,
    YES,
    Finding,
    Lines,
    asked,
    expected,
    gather_findings,
    retrieved,
    statements,
    verdicts,
)
from monitor.evaluators.llm.replies import ReplyError
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, Event

_ENTAILED = 0.5
_QUESTIONS = (
    'Write "questions": three questions that someone may have asked to get this answer. Then set '
    '"noncommittal" to true if the answer evades, declines or says that it does not know, else to false.'
)
_USEFUL = 'Does the context help to reach the reference answer to the query? Say "yes" or "no".'
_STATED = 'For each of the statements, does the source state or imply it? Say "yes" or "no".'


class Encoders(Protocol):
    """Both calls block, and may come from any thread."""

    version: str

    def support(self, claims: Sequence[str], query: str, contexts: Sequence[str]) -> list[float]:
        """The probability that the contexts entail each claim."""

    def cosines(self, text: str, others: Sequence[str]) -> list[float]: ...


class _Questions(BaseModel):
    questions: Lines
    noncommittal: bool


class Ragas:
    name = "ragas"

    def __init__(self, model: LanguageModel, encoders: Encoders) -> None:
        self.version = model.version(SPLIT, VERDICTS, _QUESTIONS, _USEFUL, _STATED, encoders.version)
        self.metrics = {
            "faithfulness": ANSWER_FAITHFULNESS,
            "answer_relevance": ANSWER_RELEVANCE,
            "context_precision": CONTEXT_RELEVANCE,
            "context_recall": CONTEXT_RELEVANCE,
            "answer_correctness": None,
        }
        self._model = model
        self._encoders = encoders

    async def assess(self, event: Event) -> Assessment:
        contexts, reference = retrieved(event), expected(event)
        work: dict[str, Awaitable[Finding]] = {"answer_relevance": self._relevance(event)}
        if contexts is not None or reference:
            # These are tasks because two metrics await each of them.
            claims = asyncio.create_task(statements(self._model, event, event.answer))
            if contexts is not None:
                work["faithfulness"] = self._faithfulness(event, claims, contexts)
            if reference:
                facts = asyncio.create_task(statements(self._model, event, reference))
                work["answer_correctness"] = self._correctness(event, reference, claims, facts)
                if contexts is not None:
                    work["context_precision"] = self._precision(event, reference, contexts)
                    work["context_recall"] = self._recall(facts, contexts)
        return await gather_findings(self, work)

    async def _faithfulness(self, event: Event, split: Awaitable[list[str]], contexts: list[str]) -> Finding:
        claims = await split
        support = [0.0] * len(claims)
        if claims and contexts:
            support = await asyncio.to_thread(
                self._encoders.support, claims, event.standalone_query, contexts
            )
        score = formulas.share([each > _ENTAILED for each in support])
        return Finding(score, {"support": dict(zip(claims, support, strict=True))})

    async def _relevance(self, event: Event) -> Finding:
        if not event.answer.strip():
            return Finding(0.0, {"questions": [], "noncommittal": True})
        # Without the query, which the model would only repeat.
        reply = await self._model.ask(_QUESTIONS, {"answer": event.answer}, _Questions)
        if reply.noncommittal:
            return Finding(0.0, reply.model_dump())
        if not reply.questions:
            raise ReplyError("the reply holds no questions")
        cosines = await asyncio.to_thread(self._encoders.cosines, event.standalone_query, reply.questions)
        return Finding(formulas.clipped(fmean(cosines)), reply.model_dump() | {"cosines": cosines})

    async def _precision(self, event: Event, reference: str, contexts: list[str]) -> Finding:
        useful = []
        for context in contexts:
            texts = asked(event) | {"reference": reference, "context": context}
            useful.append(await verdicts(self._model, _USEFUL, texts, 1) == [YES])
        return Finding(formulas.rank_weighted_precision(useful), {"useful": useful})

    async def _recall(self, split: Awaitable[list[str]], contexts: list[str]) -> Finding:
        found = await self._stated(await split, contexts)
        return Finding(formulas.share(list(found.values())), {"in_contexts": found})

    async def _correctness(
        self, event: Event, reference: str, claims: Awaitable[list[str]], facts: Awaitable[list[str]]
    ) -> Finding:
        claimed, wanted = await asyncio.gather(claims, facts)
        if not wanted:
            return Finding(None)
        right = await self._stated(claimed, reference)
        covered = await self._stated(wanted, event.answer)
        hits = sum(right.values())
        f1 = formulas.f1(hits, len(right) - hits, len(covered) - sum(covered.values()))
        similarity = 0.0
        if event.answer.strip():
            [similarity] = await asyncio.to_thread(self._encoders.cosines, reference, [event.answer])
        steps = {"in_reference": right, "in_answer": covered, "f1": f1, "similarity": similarity}
        return Finding(formulas.answer_correctness(f1, similarity), steps)

    async def _stated(self, claims: list[str], source: str | list[str]) -> dict[str, bool]:
        if not source:
            return dict.fromkeys(claims, False)
        said = await verdicts(self._model, _STATED, {"source": source, "statements": claims}, len(claims))
        return {claim: verdict == YES for claim, verdict in zip(claims, said, strict=True)}
