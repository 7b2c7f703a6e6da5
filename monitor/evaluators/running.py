"""Running evaluators over events, so that a failure is a missing assessment and a repeat is free."""

import asyncio
import json
import logging
import re
import traceback
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from numbers import Real

from monitor.config.evaluators import BUILT_IN, EvaluatorSettings
from monitor.config.events import EventSettings
from monitor.evaluators.builtin.formulas import diagnosis
from monitor.evaluators.builtin.geval import GEval
from monitor.evaluators.contract import Assessment, Evaluator, fingerprint
from monitor.evaluators.llm.client import ChatClient, EndpointError
from monitor.evaluators.llm.replies import ReplyError, Usage
from monitor.events.event import Event, Turn
from monitor.events.redaction import Redactor

log = logging.getLogger(__name__)

_UNREAD = ("id", "timestamp", "trace_id", "conversation_id", "labels", "scores")
_UNREAD_BY_OURS = (*_UNREAD, "app", "variant", "metadata")
_MODEL_KEYS = ("model", "model_name", "generator", "generator_model", "ls_model_name", "gen_ai.request.model")
_MODEL_SUFFIX = re.compile(r"(\.gguf|:latest|-latest|-\d{4}-?\d\d-?\d\d)$")


def cache_key(evaluator: Evaluator, event: Event) -> str:
    """A hash of the evaluator's version and of the event's fields that it may read."""
    unread = _UNREAD_BY_OURS if evaluator.name in BUILT_IN or isinstance(evaluator, GEval) else _UNREAD
    read = {field: value for field, value in asdict(event).items() if field not in unread}
    return fingerprint(evaluator.name, evaluator.version, read)


def missing(evaluator: Evaluator, reason: str) -> Assessment:
    failures = dict.fromkeys(evaluator.metrics, reason)
    return Assessment(evaluator.name, evaluator.version, dict.fromkeys(evaluator.metrics), failures=failures)


async def assess(evaluator: Evaluator, event: Event) -> Assessment:
    """Assesses an event. Any failure but an EndpointError becomes an assessment without scores."""
    try:
        return _checked(evaluator, await evaluator.assess(event))
    except EndpointError:
        raise
    except ReplyError as error:
        return missing(evaluator, str(error))
    except Exception as error:
        # The error's message is left out, as it may quote the event.
        cause = f"unexpected {type(error).__name__}"
        log.error("%s in %s\n%s", cause, evaluator.name, "".join(traceback.format_tb(error.__traceback__)))
        return missing(evaluator, cause)


def _checked(evaluator: Evaluator, assessment: Assessment) -> Assessment:
    if unknown := {*assessment.scores, *assessment.failures} - set(evaluator.metrics):
        raise ReplyError(f"{min(unknown)} is not among the evaluator's metrics")
    scores: dict[str, float | None] = dict.fromkeys(evaluator.metrics)
    for metric, score in assessment.scores.items():
        if score is not None and metric not in assessment.failures:
            if not (isinstance(score, Real) and 0 <= score <= 1):
                raise ReplyError(f"{metric} is not a number from 0 to 1")
            scores[metric] = float(score)
    metadata = json.loads(json.dumps(dict(assessment.metadata), allow_nan=False))
    if quadrant := diagnosis(scores):
        metadata["diagnosis"] = quadrant
    return replace(
        assessment, evaluator=evaluator.name, version=evaluator.version, scores=scores, metadata=metadata
    )


@dataclass(slots=True)
class LoadedEvaluators:
    """Evaluators that are ready, and the client that they share."""

    evaluators: Sequence[Evaluator]
    client: ChatClient | None
    settings: EvaluatorSettings
    _warned: bool = False

    @property
    def model(self) -> str | None:
        return self.client.model if self.client else None

    @property
    def usage(self) -> Usage:
        return self.client.usage if self.client else Usage()

    async def assess_all(
        self,
        evaluator: Evaluator,
        events: Mapping[int, Event],
        done: Callable[[int, str, Assessment], None],
        cached: Callable[[list[str]], Awaitable[Mapping[str, Assessment]]] | None = None,
    ) -> int:
        """Calls `done` with each event's number, cache key and assessment. Returns how many were new."""
        generator = self.settings.generator_model
        if not self._warned and (warning := self_judging(self.model, generator, events.values())):
            log.warning(warning)
            self._warned = True
        repeats: dict[str, list[int]] = {}
        for number, event in events.items():
            repeats.setdefault(cache_key(evaluator, event), []).append(number)
        known = await cached(list(repeats)) if cached else {}
        queue = iter(repeats.items())

        async def work() -> None:
            for key, numbers in queue:
                assessment = known.get(key) or await assess(evaluator, events[numbers[0]])
                for number in numbers:
                    done(number, key, assessment)

        workers = [asyncio.create_task(work()) for _ in range(self.settings.concurrency)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
        return len(repeats.keys() - known.keys())


def redacted(events: Mapping[int, Event], settings: EventSettings) -> dict[int, Event]:
    """Redacts stored events again, as they may be older than the current redaction rules."""
    redactor = Redactor(settings)
    clean = redactor.clean
    return {
        number: replace(
            event,
            query=clean(event.query),
            answer=clean(event.answer),
            contexts=event.contexts and tuple(map(clean, event.contexts)),
            history=tuple(Turn(turn.role, clean(turn.content)) for turn in event.history),
            instructions=event.instructions and clean(event.instructions),
            retrieval_query=event.retrieval_query and clean(event.retrieval_query),
            reference=event.reference and clean(event.reference),
            metadata=redactor.clean_value(event.metadata),
        )
        for number, event in events.items()
    }


def self_judging(judge: str | None, generator: str | None, events: Iterable[Event]) -> str | None:
    """A warning, if the judge also wrote answers."""
    named = (name for e in events for name in (e.variant, *(e.metadata.get(key) for key in _MODEL_KEYS)))
    generators = {_bare_name(name) for name in (generator, *named) if isinstance(name, str)}
    if judge and judge != "default" and _bare_name(judge) in generators:
        return f"the judge and the generator are the same model, {judge}: models favour their own answers"
    return None


def _bare_name(model: str) -> str:
    return _MODEL_SUFFIX.sub("", model.casefold().rpartition("/")[2])
