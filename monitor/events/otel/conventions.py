"""What a span holds, by the conventions of OpenTelemetry's GenAI and of tracing libraries."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from monitor.events.content.calls import handed_in, last_call
from monitor.events.content.contexts import documents_within, result_texts, tool_results
from monitor.events.content.prompts import in_message
from monitor.events.content.shapes import chat_of, has_text, instructions_of
from monitor.events.fields import follow
from monitor.events.otel.otlp import Span
from monitor.events.otel.payloads import answer_in, documents_in, question_in
from monitor.events.values import BadRecordError, unpacked

# A tool's span is "other", with the field `tool_results`. Workers send roles, so the list is fixed.
Role = Literal["retriever", "reranker", "model", "chain", "other"]

# Where each library states a span's kind, what the step was given, and what it gave back.
_KINDS = (
    *("openinference.span.kind", "gen_ai.operation.name", "llm.request.type", "span_kind"),
    *("ai.operationId", "langfuse.observation.type", "mlflow.spanType", "langsmith.span.kind"),
)
_GIVEN = (
    *("input.value", "traceloop.entity.input", "gen_ai.task.input", "ai.prompt"),
    *("langfuse.observation.input", "langfuse.trace.input", "mlflow.spanInputs"),
)
_GAVE = (
    *("output.value", "gen_ai.completion", "gen_ai.tool.call.result", "ai.toolCall.result"),
    *("langfuse.observation.output", "langfuse.trace.output", "mlflow.spanOutputs"),
)
_VERCEL_CALLS = ("ai.generatetext", "ai.streamtext", "ai.generateobject", "ai.streamobject")
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("reranker", "rerank"), "reranker"),
    **dict.fromkeys(("retriever", "retrieval", "vector_db_retrieve"), "retriever"),
    **dict.fromkeys(("llm", "chat", "completion", "text_completion", "generate_content"), "model"),
    **dict.fromkeys(("generation", "chat_model"), "model"),
    **{f"{call}.{step}": "model" for call in _VERCEL_CALLS for step in ("dogenerate", "dostream")},
    **dict.fromkeys(("chain", "agent", "invoke_agent", "invoke_workflow", "execute_task"), "chain"),
    **dict.fromkeys(_VERCEL_CALLS, "chain"),
}
_TOOLS = ("tool", "execute_tool", "ai.toolcall")
_FUNCTIONS = ("span", "unknown")  # The kind of a decorated function, unless its author names another.
_MODEL_NAMES = ("gen_ai.request.model", "gen_ai.response.model", "llm.model_name")
_NO_REPLY = re.compile("embed|rerank|guardrail|evaluat|moderat|agent|image|audio|speech")
_SEARCH = re.compile("retriev|(?<![a-z])search(?![_ -]?(?:quer|term|keyword|plan))")
# For spans that state no kind: older instrumentation, or a kind dropped at the SDK's attribute limit.
_ROLE_PREFIXES: dict[tuple[str, ...], Role] = {
    ("retrieval.documents.", "gen_ai.retrieval.documents"): "retriever",
    ("llm.output_messages.", "gen_ai.output.messages", "gen_ai.completion"): "model",
}
_ITEM = re.compile(r"([0-9]{1,6})\.(.+)")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_REACT_ACTION = re.compile(r"^Action Input:", re.MULTILINE)  # ReAct asks for a tool in plain text.
_TOOL_CALL = re.compile(r"(?:llm\.output_messages|gen_ai\.completion)\.0\..*(?:tool_calls|function_call)")


def role_of(span: Span) -> Role:
    attributes, kind = span.attributes, _kind(span)
    if role := _ROLES.get(kind):
        # LlamaIndex's instrumentation also calls the thread that saves a chat's history an LLM.
        return "other" if role == "model" and span.name.endswith("write_response_to_history") else role
    if is_tool(span):
        return "other"
    if _stored_documents(span):
        return "retriever"
    if not kind and (role := _role_by_content(span)):
        return role
    if kind in _FUNCTIONS or (not kind and "traceloop.span.kind" in attributes):
        return _role_of_task(span)
    # A call in a convention that is not known is kept, so that its trace is rejected and not lost.
    is_call = _first(attributes, *_MODEL_NAMES) and not _NO_REPLY.search(f"{kind} {span.name.lower()}")
    return "model" if is_call else "other"


def _kind(span: Span) -> str:
    return str(_first(span.attributes, *_KINDS) or "").strip('" ').lower()  # MLflow writes it as JSON.


def _role_by_content(span: Span) -> Role | None:
    if any(name in ("gen_ai.choice", "gen_ai.content.completion") for name, _ in span.events):
        return "model"
    roles = (
        role for starts, role in _ROLE_PREFIXES.items() for key in span.attributes if key.startswith(starts)
    )
    return next(roles, None)


def _role_of_task(span: Span) -> Role:
    """A decorated function, or to OpenLLMetry a step of LlamaIndex, is known by its name and result."""
    given, gave = map(unpacked, _given_and_gave(span.attributes))
    if isinstance(gave, list) and _SEARCH.search(span.name.lower()):
        return "retriever"
    if isinstance(gave, list) and follow(gave, ["0", "node"]) and follow(given, ["nodes"]):
        return "reranker"
    return "model" if isinstance(gave, Mapping) and {"text", "delta"} <= gave.keys() else "chain"


def is_tool(span: Span) -> bool:
    kind = _kind(span) or str(span.attributes.get("traceloop.span.kind")).lower()
    return kind in _TOOLS or span.name.endswith("Tool.task")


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
        documents = None if span.truncated else _stored_documents(span) or _documents(attributes, gave)
        return {"query": question_in(query)["query"]} | documents_in(documents)
    messages, said = _input_messages(span, attributes), _output_messages(span, attributes)
    replies = chat_of(said, "answer")
    if role == "chain":
        # A chain's own input comes first, as OpenInference copies only a part of it into the messages.
        asked = question_in(given)
        found = asked if asked["query"] else question_in(messages)
        documents = _items(attributes, "retrieval.documents.") or documents_within(gave)
        return found | {"answer": answer_in(gave) or answer_in(replies and said)} | documents_in(documents)
    reply = answer_in(gave) if replies is None else replies[0].content if replies else None
    call = last_call(said or gave)
    if is_step := call is not None or _calls_a_tool(attributes, reply):
        reply = handed_in(call) if call else None
    found = question_in(messages or given)
    instructions = _instructions(attributes, messages or given)
    sent = [unpacked(messages or attributes.get("llm.prompts") or given), instructions]
    stuffed = in_message(found["query"] or "")
    return found | {
        "answer": answer_in(reply) or reply,
        "is_step": (is_step and reply is None) or None,
        "prompt": None if span.truncated else _prompt(sent),
        "instructions": instructions,
        "tool_messages": list(tool_results(messages or given)) or None,
        "stuffed": stuffed.sources if stuffed and stuffed.is_template() else None,
    }


def _instructions(attributes: Mapping[str, Any], messages: Any) -> str | None:
    own = {"role": "system", "content": unpacked(attributes.get("gen_ai.system_instructions"))}
    with suppress(BadRecordError):
        return instructions_of([own], messages)
    return None


def _given_and_gave(attributes: Mapping[str, Any]) -> tuple[Any, Any]:
    given, gave = (
        _first(attributes, *_GIVEN),
        _first(attributes, "traceloop.entity.output", "gen_ai.task.output"),
    )
    if "output.value" in attributes or gave is None:
        gave = _first(attributes, *_GAVE)
    else:
        # OpenLLMetry wraps both, and learns a streamed chain's input only at its end.
        gave = unpacked(gave)
        given = follow(gave, ["kwargs", "inputs"]) or given
        if isinstance(gave, Mapping) and "kwargs" in gave:
            gave = gave.get("outputs", gave.get("output", gave))
    return follow(given, ["inputs"]) or given, gave


def _stored_documents(span: Span) -> list[Any]:
    """What OpenLLMetry saw a vector store return. Pinecone has the text in the metadata, if anywhere."""
    documents = []
    for result in (attributes for name, attributes in span.events if name == "db.query.result"):
        metadata = unpacked(result.get("db.query.result.metadata"))
        if not (text := result.get("db.query.result.document") or (has_text(metadata) and metadata)):
            return []
        documents.append({"id": result.get("db.query.result.id"), "content": text})
    return documents


def _documents(attributes: Mapping[str, Any], gave: Any) -> list[Any] | None:
    for prefix in ("reranker.output_documents.", "retrieval.documents."):
        if items := _items(attributes, prefix):
            return list(items)
    value = unpacked(_first(attributes, "gen_ai.retrieval.documents", "retrieval.documents") or gave)
    if value is None and "openinference.span.kind" in attributes:
        return []  # Flattened into attributes, an empty list leaves no trace.
    value = follow(value, ["output"]) or value  # LangSmith wraps what a function returns.
    return value if isinstance(value, list) else documents_within(value)


def _calls_a_tool(attributes: Mapping[str, Any], reply: str | None) -> bool:
    kinds = follow(attributes.get("gen_ai.output.messages"), ["0", "parts", "*", "type"]) or ()
    is_stated = "tool_call" in kinds or any(map(_TOOL_CALL.match, attributes))
    return is_stated or bool(_REACT_ACTION.search(reply or ""))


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
        _first(attributes, "gen_ai.input.messages", "gen_ai.prompt", "ai.prompt.messages")
        or _flattened_messages(attributes, "llm.input_messages.", "user")
        or _flattened_messages(attributes, "gen_ai.prompt.", "user")
        or [
            {"role": match[1], "content": event.get("content")}
            for name, event in span.events
            if (match := _MESSAGE_EVENT.fullmatch(name))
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
        or _vercel_reply(attributes)
    )


def _vercel_reply(attributes: Mapping[str, Any]) -> list[dict[str, Any]]:
    text, calls = (
        _first(attributes, "ai.response.text", "ai.response.object"),
        attributes.get("ai.response.toolCalls"),
    )
    return [{"role": "assistant", "content": text, "tool_calls": unpacked(calls)}] if text or calls else []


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
    total = follow(attributes.get("langfuse.observation.cost_details"), ["total"]) if total is None else total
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
