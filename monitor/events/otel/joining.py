"""Joins the spans of a trace into one record. It keeps no state and reads no clock."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from monitor.events.content.prompts import opening
from monitor.events.content.reasoning import without_reasoning
from monitor.events.otel.spans import NAMING, SpanPart

# What a grader, a router or a guardrail replies: a word or two, a number, a bare JSON object.
_VERDICT = re.compile(
    r"\W*(?:\w+\W+)?(?:yes|no|true|false|(?:un)?safe|(?:ir)?relevant|(?:un)?grounded|pass|fail|ok|allow|block)"
    r"(?:ed)?\W*(?:S\d+\W*)*|\s*(?:\d|10|[01]\.\d+)\s*|\s*(?:```json\s*)?\{.*\}[\s`]*",
    re.IGNORECASE | re.DOTALL,
)
_DEEPEST = 100
OPEN_TRACES = 5_000  # A file's trace is taken as it is once so many later ones have begun.


class Trace:
    """Finds, among whichever spans came, those that hold the user's question and the answer they saw."""

    def __init__(self, parts: Iterable[SpanPart]) -> None:
        self._by_id = {part.span_id: part for part in parts}  # A span may be delivered twice.
        self.parts = sorted(self._by_id.values(), key=lambda part: (part.end, part.span_id))
        self._lineage: dict[str, set[str]] = {}
        self._roots = [part for part in self.parts if not part.parent_id]
        self._root = next(iter(self._roots), None)
        self._searches = [part for part in self.parts if part.role in ("retriever", "reranker")]
        self._tools = [part for part in self.parts if "tool_results" in part.fields]
        self._models = [part for part in self.parts if part.role == "model"]
        # A model that ends before the search, or inside one, only rewrote the question or sifted documents.
        searched = next((part.end for part in self._searches or self._tools), 0)
        self._later_models = [
            model
            for model in self._models
            if model.end >= searched and not any(self._encloses(search, model) for search in self._searches)
        ]

    @property
    def is_complete(self) -> bool:
        """True once the root span, the contexts and the model's answer have all come, in any order."""
        if not (self._root and self._later_models and (self._searches or self._context_sources)):
            return False
        if _first("answer", self._wrappers):
            return True
        # A chain that streams ends before its answer does, so a verdict may be all that has come yet.
        return self._reply is not None and (self._root.role != "chain" or not _is_verdict(self._reply))

    @property
    def is_rag(self) -> bool:
        """False for other work that a framework traces, such as splitting documents for its index."""
        if self._root and self._root.role == "chain" and self._root.is_exported:
            return True  # Someone exported it, and is to be told if it cannot be read.
        return any(
            part.role in ("retriever", "reranker", "model") or part.fault or "query" in part.fields
            for part in self.parts
        )

    @property
    def is_step(self) -> bool:
        """True where each call has a trace of its own, and this one only asked for a tool."""
        only_calls = self._root and self._models and not (self._tools or self._searches)
        return bool(only_calls) and all("is_step" in model.fields for model in self._models)

    def sources(self) -> dict[str, list[SpanPart]]:
        """The spans from which the query, the contexts and the answer are read."""
        found = {"query": _first("query", self._query_sources), "answer": self._answer_source}
        return {name: [part] if part else [] for name, part in found.items()} | {
            "contexts": self._context_sources
        }

    def record(self) -> dict[str, Any]:
        """The trace as a record in the event format. It may lack the query or the answer."""
        name_sources = [
            *self._wrappers,
            *filter(None, [self._reply]),
            *sorted(self.parts, key=lambda part: bool(part.parent_id)),
        ]
        answer = _value("answer", filter(None, [self._answer_source]))
        retrieval_failed = bool(self._searches) and all(search.failed for search in self._searches)
        metadata: dict[str, Any] = {}
        for part in reversed(name_sources):
            metadata |= part.fields.get("metadata", {})
        given = self._given_to_the_model()
        if given["contexts"] is None:
            given["contexts"] = _value("stuffed", filter(None, [self._reply]))
        return {name: _value(name, name_sources) for name in (*NAMING, "feedback")} | {
            "id": self.parts[0].trace_id,
            "trace_id": self.parts[0].trace_id,
            "timestamp": _value("timestamp", filter(None, [self._root])) or self.parts[-1].end,
            "query": _value("query", self._query_sources),
            "answer": "" if answer is None and retrieval_failed else answer,
            **given,
            "history": _value("history", self._query_sources),
            "instructions": _value("instructions", filter(None, [self._reply])),
            "retrieval_query": _value("query", self._searches),
            "retrieval_status": "error" if retrieval_failed else "ok",
            "latency": self._latency(),
            "cost": self._cost(),
            "metadata": metadata,
        }

    def shortfall(self, record: Mapping[str, Any]) -> str | None:
        """The reason to reject the trace's record if it lacks its query or answer, or else None."""
        lacking = next((name for name in ("answer", "query") if record[name] is None), None)
        if lacking is None:
            return None
        if fault := next((part.fault for part in self.parts if part.fault), None):
            cause = fault
        elif any(model.failed for model in self._models):
            cause = "the call to the model failed"
        elif lacking == "answer" and self._models and "is_step" in self._models[-1].fields:
            cause = "the model's last call asked for a tool"
        elif self._later_models:
            cause = "the model's span does not hold it, so turn on content capture in its instrumentation"
        else:
            kinds = ", ".join(sorted({part.role for part in self.parts}))
            cause = f"spans are missing, and only these kinds came: {kinds}"
        return f"the trace has no {lacking}: {cause}"

    def _encloses(self, outer: SpanPart, inner: SpanPart) -> bool:
        """By time, as spans between the two may be gone, or by descent, as a stream outlasts its parent."""
        if outer is inner:
            return False
        # Times that were rounded to the second may all be equal.
        by_time = outer.start <= inner.start and inner.end <= outer.end and outer.start < outer.end
        return by_time or outer.span_id in self._ancestors(inner)

    def _ancestors(self, part: SpanPart) -> set[str]:
        found = self._lineage.setdefault(part.span_id, set())
        while part.parent_id and part.parent_id not in found and len(found) < _DEEPEST:
            found.add(part.parent_id)
            part = self._by_id.get(part.parent_id, part)
        return found

    def _spans_it_all(self, part: SpanPart) -> bool:
        """Langfuse exports steps that stand side by side with no parent."""
        return not part.parent_id and len(self._roots) == 1

    def _is_in_a_tool(self, part: SpanPart) -> bool:
        return any(self._encloses(tool, part) for tool in self._tools)

    @cached_property
    def _replies(self) -> list[SpanPart]:
        """The calls that may have written the answer. One inside a tool wrote for the agent, not the user."""
        replies = [model for model in self._later_models if "answer" in model.fields]
        if any(not self._is_in_a_tool(model) for model in self._later_models):
            replies = [reply for reply in replies if not self._is_in_a_tool(reply)]
        contexts = self._retrieved("contexts") or ()
        worded = [reply for reply in replies if not _is_verdict(reply)]
        if contexts and all("prompt" in reply.fields and not _held(contexts, reply) for reply in worded):
            # No other call saw the contexts, so a bare "Yes." to all of them is the answer.
            worded = [reply for reply in replies if len(_held(contexts, reply)) == len(contexts)] or worded
        return worded or replies

    @cached_property
    def _reply(self) -> SpanPart | None:
        """The last call that was shown the contexts, unless it only went over an earlier call's answer."""
        contexts = self._retrieved("contexts") or ()
        shown = {reply.span_id: _held(contexts, reply) for reply in self._replies}
        grounded = [reply for reply in self._replies if shown[reply.span_id]] or self._replies
        chosen = None
        for reply in grounded:
            # Refining an answer quotes it too, but beside contexts that are new.
            if not (chosen and _quotes(reply, chosen) and shown[reply.span_id] <= shown[chosen.span_id]):
                chosen = reply
        summaries = (
            reply
            for reply in reversed(self._replies)
            if len({draft.fields["answer"] for draft in grounded if _quotes(reply, draft)}) > 1
            and not shown[reply.span_id]
        )
        return next(summaries, chosen)

    @cached_property
    def _chains_around_the_reply(self) -> list[SpanPart]:
        """Outermost first."""
        chains = [part for part in self.parts if part.role == "chain" and not self._is_in_a_tool(part)]
        calls = [self._reply] if self._reply else self._later_models[-1:]
        around = [
            chain
            for chain in chains
            if self._spans_it_all(chain) or all(self._encloses(chain, c) for c in calls)
        ]
        return sorted(around, key=lambda part: (bool(part.parent_id), part.start, -part.end))

    @cached_property
    def _wrappers(self) -> list[SpanPart]:
        """The chains that run from the question to the answer."""
        steps = self._searches or self._tools
        return [
            chain
            for chain in self._chains_around_the_reply
            if self._spans_it_all(chain) or all(self._encloses(chain, step) for step in steps)
        ]

    @cached_property
    def _answer_source(self) -> SpanPart | None:
        wrapper, reply = _first("answer", self._wrappers), self._reply
        if wrapper and reply and _is_verdict(wrapper) and not _is_verdict(reply):
            return reply  # The chain's last step is a guardrail.
        return wrapper or reply

    @cached_property
    def _query_sources(self) -> list[SpanPart]:
        # An agent words its own searches, and its first call has the question as it was asked.
        is_agent = bool(self._tools) or any("tool_messages" in model.fields for model in self._models)
        first = sorted(self._models, key=lambda model: model.start)[:1] if is_agent else []
        contexts = self._retrieved("contexts") or ()
        inner = [
            chain
            for chain in self._chains_around_the_reply
            if not any(context in chain.fields.get("query", "") for context in contexts)
        ]
        # The answering call comes last, as its prompt holds contexts and instructions beside the question.
        last = [self._reply] if self._reply and not first else []
        side_by_side = len(self._roots) > 1
        opener = [root for root in self._roots[:1] if side_by_side and root.role == "chain"]
        return [*self._wrappers, *first, *opener, *inner, *self._searches, *last]

    @cached_property
    def _final_searches(self) -> list[SpanPart]:
        searches = [search for search in self._searches if not search.failed]
        ids = {search.span_id for search in searches}
        outer = [search for search in searches if not ids & self._ancestors(search)]
        reranked = max((search.end for search in outer if search.role == "reranker"), default=0)
        return [search for search in outer if search.role == "reranker" or search.end >= reranked]

    def _retrieved(self, name: str) -> list[str] | None:
        """The contexts or ids that the searches found. None if any is unknown, so no answer is blamed."""
        final = self._final_searches
        if not final or any(name not in search.fields for search in final):
            return None
        return list(dict.fromkeys(each for search in final for each in search.fields[name]))

    @cached_property
    def _context_sources(self) -> list[SpanPart]:
        """Without a retriever's span: a chain that returns its documents, or else what tools returned."""
        if self._searches:
            return self._final_searches
        if chain := _first("contexts", self._wrappers):
            return [chain]
        tools = [tool for tool in self._tools if tool.fields["tool_results"]]
        return tools or [reply for reply in [self._reply] if reply and "tool_messages" in reply.fields]

    def _given_to_the_model(self) -> dict[str, list[str] | None]:
        if not self._searches:
            sources = [part.fields for part in self._context_sources]
            names = ("contexts", "tool_results", "tool_messages")
            texts = [text for fields in sources for name in names for text in fields.get(name, ())]
            return {
                "contexts": list(dict.fromkeys(texts)) if sources else None,
                "context_ids": _value("context_ids", self._context_sources),
            }
        return {"contexts": self._retrieved("contexts"), "context_ids": self._retrieved("context_ids")}

    def _latency(self) -> float | None:
        """The root span's duration, and on to the end of an answer that streamed after it."""
        if not (self._root and 0 < self._root.start < self._root.end):
            return None
        return round(max(self._root.end, self._reply.end if self._reply else 0) - self._root.start, 6)

    def _cost(self) -> float | None:
        """A span's cost covers those under it."""
        costs = {part.span_id: part.fields["cost"] for part in self.parts if "cost" in part.fields}
        outer = [cost for key, cost in costs.items() if not costs.keys() & self._ancestors(self._by_id[key])]
        return sum(outer) if outer else None


def _is_verdict(part: SpanPart) -> bool:
    return bool(_VERDICT.fullmatch(without_reasoning(part.fields["answer"])))


def _quotes(later: SpanPart, earlier: SpanPart) -> bool:
    answer = without_reasoning(earlier.fields["answer"])
    return later.start >= earlier.end and answer in later.fields.get("prompt", "")


def _held(contexts: Sequence[str], call: SpanPart) -> set[int]:
    """The numbers of the contexts that are in the call's prompt."""
    prompt = call.fields.get("prompt", "")
    return {number for number, context in enumerate(contexts) if opening(context) in prompt}


def _first(name: str, parts: Iterable[SpanPart]) -> SpanPart | None:
    return next((part for part in parts if name in part.fields), None)


def _value(name: str, parts: Iterable[SpanPart]) -> Any:
    part = _first(name, parts)
    return part and part.fields[name]
