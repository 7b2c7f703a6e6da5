"""Evaluators that need no LLM."""

import asyncio
from dataclasses import replace

from monitor.config.evaluators import CLASSIFIERS
from monitor.evaluators.builtin import formulas
from monitor.evaluators.contract import Assessment, fingerprint
from monitor.evaluators.llm.prompts import expected
from monitor.events.event import CONTEXT_RELEVANCE, Event
from monitor.judges.judgement import Judges

_RECALLS = {f"recall_at_{k}": k for k in (1, 3, 5, 10)}


class Retrieval:
    name = "retrieval"
    version = "1"
    metrics = dict.fromkeys([*_RECALLS, "reciprocal_rank"]) | {"recall_at_10": CONTEXT_RELEVANCE}

    async def assess(self, event: Event) -> Assessment:
        found, wanted = event.context_ids, event.reference_context_ids
        if found is None or not wanted or event.retrieval_status == "skipped":
            return Assessment(self.name, self.version, dict.fromkeys(self.metrics))
        scores = {name: formulas.recall_at(k, found, wanted) for name, k in _RECALLS.items()}
        scores["reciprocal_rank"] = formulas.reciprocal_rank(found, wanted)
        missed = [source for source in wanted if source not in found]
        return Assessment(self.name, self.version, scores, {"missed": missed})


class Match:
    name = "match"
    version = "1"
    metrics = dict.fromkeys(("exact_match", "token_f1"))

    async def assess(self, event: Event) -> Assessment:
        reference = expected(event)
        if reference is None:
            return Assessment(self.name, self.version, dict.fromkeys(self.metrics))
        scores = {
            "exact_match": formulas.exact_match(event.answer, reference),
            "token_f1": formulas.token_f1(event.answer, reference),
        }
        return Assessment(self.name, self.version, scores)


class Classifiers:
    """The classifiers as an evaluator, so that an audit of a file can set them beside the others."""

    name = CLASSIFIERS

    def __init__(self, judges: Judges) -> None:
        self.version = fingerprint(dict(judges.versions))[:12]
        self.metrics = {dimension: dimension for dimension in judges.versions}
        self._judges = judges
        self._one_at_a_time = asyncio.Lock()

    async def assess(self, event: Event) -> Assessment:
        async with self._one_at_a_time:
            [judgement] = await asyncio.to_thread(self._judges.judge, [replace(event, scores={})])
        scores = {dimension: score.value for dimension, score in judgement.scores.items()}
        return Assessment(self.name, self.version, scores, {"refusal": judgement.refusal})
