"""What a span holds, by the conventions of OpenInference, OpenLLMetry and OpenTelemetry's GenAI."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from monitor.events.content.contexts import documents_within, result_texts, tool_results
from monitor.events.content.shapes import chat_of, instructions_of
from monitor.events.fields import follow
from monitor.events.otel.otlp import Span
from monitor.events.otel.payloads import answer_in, asks_for_a_tool, documents_in, question_in
from monitor.events.values import BadRecordError, unpacked

# A tool's span is "other", with the field `tool_results`. Workers send roles, so the list is fixed.
Role = Literal["retriever", "reranker", "model", "chain", "other"]

_KINDS = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type")
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("reranker", "rerank"), "reranker"),
    **dict.fromkeys(("retriever", "retrieval", "vector_db_retrieve"), "retriever"),
    **dict.fromkeys(("llm", "chat", "completion", "text_completion", "generate_content"), "model"),
    **dict.fromkeys(("chain", "agent", "invoke_agent", "invoke_workflow", "execute_task"), "chain"),
}
# For spans that state no kind: older instrumentation, or a kind dropped at the SDK's attribute limit.
_ROLE_PREFIXES: dict[tuple[str, ...], Role] = {
    ("retrieval.documents.", "gen_ai.retrieval.documents"): "retriever",
    ("llm.output_messages.", "gen_ai.output.messages", "gen_ai.completion"): "model",
}
_ITEM = re.compile(r"([0-9]{1,6})\.(.+)")
_TOOL_CALL = re.compile(r"(?:llm\.output_messages|gen_ai\.completion)\.0\..*(?:tool_calls|function_call)")


def role_of(span: Span) -> Role:
    attributes = span.attributes
    if kind := _first(attributes, *_KINDS):
        role = _ROLES.get(str(kind).lower(), "other")
        # LlamaIndex's instrumentation also calls the thread that saves a chat's history an LLM.
        return "other" if role == "model" and span.name.endswith("write_response_to_history") else role
    if any(name in ("gen_ai.choice", "gen_ai.content.completion") for name, _ in span.events):
        return "model"
    for prefixes, role in _ROLE_PREFIXES.items():
        if any(key.startswith(prefixes) for key in attributes):
            return role
    return _role_of_task(span) if "traceloop.span.kind" in attributes and not is_tool(span) else "other"


def _role_of_task(span: Span) -> Role:
    """To OpenLLMetry a step of LlamaIndex or a decorated function is a task, so its name and result tell."""
    given, gave = map(unpacked, _given_and_gave(span.attributes))
    if isinstance(gave, list) and "retriev" in span.name.lower():
        return "retriever"
    if isinstance(gave, list) and follow(gave, ["0", "node"]) and follow(given, ["nodes"]):
        return "reranker"
    return "model" if isinstance(gave, Mapping) and {"text", "delta"} <= gave.keys() else "chain"


def is_tool(span: Span) -> bool:
    kind = _first(span.attributes, *_KINDS, "traceloop.span.kind")
    return str(kind).lower() in ("tool", "execute_tool") or span.name.endswith("Tool.task")


def content_of(span: Span, role: Role) -> dict[str, Any]:
    """The event fields that a span holds. Those that it lacks are None."""
    attributes = dict(span.attributes)
    for name, more in span.events:
        if name.startswith(("gen_ai.content.", "gen_ai.client.")):
            attributes |= more
    given, gave = _given_and_gave(attributes)
    if role == "other":
        return {"tool_results": [] if span.failed else result_texts(gave)} if is_tool(span) else {}
    if role in ("retriever", "reranker"):
        query = _first(attributes, "gen_ai.retrieval.query.text", "reranker.query") or given
        documents = None if span.truncated else _documents(attributes, gave)
        return {"query": question_in(query)["query"]} | documents_in(documents)
    messages, replies = (
        _input_messages(span, attributes),
        chat_of(_output_messages(span, attributes), "answer"),
    )
    if role == "chain":
        # A chain's own input comes first, as OpenInference copies only a part of it into the messages.
        asked = question_in(given)
        found = asked if asked["query"] else question_in(messages)
        answer = answer_in(gave) or (answer_in(replies[-1].content) if replies else None)
        return found | {"answer": answer} | documents_in(documents_within(gave))
    reply = answer_in(gave) if replies is None else replies[0].content if replies else None
    return question_in(messages or given) | {
        "answer": None if _calls_a_tool(attributes, reply) else answer_in(reply) or reply,
        "prompt": None if span.truncated else _prompt(messages or attributes.get("llm.prompts") or given),
        "instructions": _instructions(attributes, messages or given),
        "tool_messages": list(tool_results(messages)) or None,
    }


def _instructions(attributes: Mapping[str, Any], messages: Any) -> str | None:
    own = {"role": "system", "content": unpacked(attributes.get("gen_ai.system_instructions"))}
    with suppress(BadRecordError):
        return instructions_of([own], messages)
    return None


def _given_and_gave(attributes: Mapping[str, Any]) -> tuple[Any, Any]:
    given = _first(attributes, "input.value", "traceloop.entity.input", "gen_ai.task.input")
    gave = _first(attributes, "output.value", "traceloop.entity.output", "gen_ai.task.output")
    if "output.value" in attributes or gave is None:
        gave = _first(attributes, "output.value", "gen_ai.completion", "gen_ai.tool.call.result")
    else:
        # OpenLLMetry wraps both, and learns a streamed chain's input only at its end.
        gave = unpacked(gave)
        given = follow(gave, ["kwargs", "inputs"]) or given
        if isinstance(gave, Mapping) and "kwargs" in gave:
            gave = gave.get("outputs", gave.get("output", gave))
    return follow(given, ["inputs"]) or given, gave


def _documents(attributes: Mapping[str, Any], gave: Any) -> list[Any] | None:
    for prefix in ("reranker.output_documents.", "retrieval.documents."):
        if items := _items(attributes, prefix):
            return list(items)
    value = unpacked(_first(attributes, "gen_ai.retrieval.documents", "retrieval.documents") or gave)
    if value is None and "openinference.span.kind" in attributes:
        return []  # Flattened into attributes, an empty list leaves no trace.
    return value if isinstance(value, list) else documents_within(value)


def _calls_a_tool(attributes: Mapping[str, Any], reply: str | None) -> bool:
    kinds = follow(attributes.get("gen_ai.output.messages"), ["0", "parts", "*", "type"]) or ()
    return "tool_call" in kinds or any(map(_TOOL_CALL.match, attributes)) or asks_for_a_tool(reply or "")


def _prompt(value: Any) -> str | None:
    """Every text that the model was sent, which shows what the call was for."""
    texts, pending = [], [unpacked(value)]
    while pending:
        if isinstance(each := pending.pop(), str):
            texts.append(each)
        elif isinstance(each, Mapping | list):
            pending.extend(each.values() if isinstance(each, Mapping) else each)
    return "\n".join(reversed(texts)) or None


def _input_messages(span: Span, attributes: Mapping[str, Any]) -> Any:
    return (
        _first(attributes, "gen_ai.input.messages", "gen_ai.prompt")
        or _flattened_messages(attributes, "llm.input_messages.", "user")
        or _flattened_messages(attributes, "gen_ai.prompt.", "user")
        or [
            {"role": name.split(".")[1], "content": event.get("content")}
            for name, event in span.events
            if name
            in (
                "gen_ai.system.message",
                "gen_ai.user.message",
                "gen_ai.assistant.message",
                "gen_ai.tool.message",
            )
        ]
    )


def _output_messages(span: Span, attributes: Mapping[str, Any]) -> Any:
    return (
        attributes.get("gen_ai.output.messages")
        or _flattened_messages(attributes, "llm.output_messages.", "assistant")
        or _flattened_messages(attributes, "gen_ai.completion.", "assistant")
        or [
            {"role": "assistant", "content": unpacked(_first(event, "message", "content"))}
            for name, event in span.events
            if name == "gen_ai.choice"
        ]
    )


def _flattened_messages(attributes: Mapping[str, Any], prefix: str, usual_role: str) -> list[dict[str, Any]]:
    return [
        {
            "role": _first(item, "message.role", "role") or usual_role,
            "content": _first(item, "message.content", "content")
            or [
                part["message_content.text"]
                for part in _items(item, "message.contents.")
                if "message_content.text" in part and part.get("message_content.type") != "reasoning"
            ],
        }
        for item in _items(attributes, prefix)
    ]


def cost_of(span: Span) -> float | None:
    attributes = span.attributes
    total = _first(attributes, "rag.cost", "llm.cost.total", "gen_ai.usage.cost")
    amounts = [attributes.get("llm.cost.prompt"), attributes.get("llm.cost.completion")]
    numbers = [each for each in (amounts if total is None else [total]) if isinstance(each, int | float)]
    return sum(numbers) if numbers else None


def feedback_of(span: Span) -> Any:
    """A user's thumbs or rating. OpenInference's annotations also hold reviewers' and models' verdicts."""
    given = [
        _first(item, "annotation.score", "annotation.label")
        for prefix in ("annotations.", "trace.annotations.")
        for item in _items(span.attributes, prefix)
        if "feedback" in str(item.get("annotation.name")).lower()
    ]
    return span.attributes.get("rag.feedback", given[-1] if given else None)


def _items(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The list that was flattened into PREFIX.0.name, PREFIX.1.name and so on."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and (match := _ITEM.fullmatch(key, len(prefix))):
            items.setdefault(int(match[1]), {})[match[2]] = value
    return [items[index] for index in sorted(items)]


def _first(attributes: Mapping[str, Any], *keys: str) -> Any:
    return next((attributes[key] for key in keys if attributes.get(key) is not None), None)
