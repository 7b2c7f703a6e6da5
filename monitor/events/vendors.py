"""Where gateways and platforms keep an event's fields, in the records that they log."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from monitor.config.events import EventField
from monitor.events.content.shapes import has_text
from monitor.events.fields import NAMES, FieldFinder, first_at, folded, follow
from monitor.events.values import BadRecordError, unpacked


@dataclass(frozen=True, slots=True)
class Vendor:
    """Each text is a list of dotted paths, separated by spaces."""

    name: str
    marks: str = ""  # A record that has all of these is the vendor's.
    fields: Mapping[EventField, str] = field(default_factory=dict)  # The first path with a value counts.
    false_names: str = ""  # Keys that are one of our names, and mean something else.
    embeddings: str = ""  # Any of these marks a call that only embeds a text.
    # These two start in the record, its reply or its metadata, and need no marks.
    sources: str = ""  # What was retrieved.
    citations: str = ""  # Only what the answer cites, so an empty list says nothing of the search.


VENDORS = (
    Vendor(
        "Bedrock",
        "schemaType input.inputBodyJson",
        {
            "id": "requestId",
            "query": "input.inputBodyJson.inputText input.inputBodyJson",
            "answer": "output.outputBodyJson.results.0.outputText output.outputBodyJson",
            "latency_ms": "output.outputBodyJson.metrics.latencyMs",
            "metadata": "requestMetadata",
        },
        embeddings="output.outputBodyJson.embedding output.outputBodyJson.embeddings",
        sources="retrievalResults",
        citations="citations.*.retrievedReferences "
        "output.message.content.*.citationsContent.citations.*.sourceContent",
    ),
    Vendor(
        "LiteLLM",
        "call_type messages",
        {"timestamp": "startTime", "latency": "response_time"},
        embeddings="response.data.0.embedding",
        sources="vector_store_request_metadata.*.vector_store_search_response.data",
    ),
    Vendor(
        "OpenAI",
        "choices.0.message",
        {"answer": "choices.0", "timestamp": "created"},
        sources="output.*.results",
    ),
    Vendor(
        "OpenAI's completions",
        "choices.0.text model",
        {"query": "prompt", "answer": "choices.0", "timestamp": "created"},
    ),
    Vendor(
        "Azure On Your Data",
        sources="choices.0.message.context.citations choices.0.delta.context.citations "
        "message.context.citations context.citations",
    ),
    Vendor(
        "Azure's search demo",
        "context.data_points",
        {"answer": "message"},
        false_names="context",
        sources="context.data_points.text context.data_points",
    ),
    Vendor("Anthropic", "stop_reason", {"answer": "content"}, citations="content.*.citations.*.cited_text"),
    Vendor(
        "Gemini",
        "contents",
        {"query": "contents", "answer": "candidates.0"},
        citations="candidates.0.groundingMetadata.groundingChunks.*.retrievedContext.text",
    ),
    Vendor("Ollama's chat", "done message", {"query": "prompt", "answer": "message"}),
    Vendor("Ollama", "prompt response", {"query": "prompt"}),
    Vendor("Dify", "retriever_resources", {"feedback": "feedback.rating"}, sources="retriever_resources"),
    Vendor("RAGFlow", "reference.chunks", false_names="reference", sources="reference.chunks"),
    Vendor("RAGFlow's reply", "data.answer", {"answer": "data"}, sources="data.reference.chunks"),
    Vendor("Open WebUI", citations="sources.*.document"),
    Vendor("Others that list sources", citations="sources.*.page_content sources.*.text sources.*.content"),
    Vendor("LangSmith", "run_type inputs", {"timestamp": "start_time"}, false_names="session_id"),
    Vendor("LangSmith and Dify's workflows", "inputs outputs", {"query": "inputs", "answer": "outputs"}),
    Vendor("Haystack", "data documents", {"answer": "data"}),
    Vendor(
        "MLflow",
        "request spans",
        {
            "id": "trace_id request_id",
            "timestamp": "request_time timestamp_ms",
            "latency_ms": "execution_duration execution_time_ms",
        },
    ),
    Vendor(
        "Any gateway",
        "request response",
        {
            "query": "request.body request",
            "answer": "response.body",
            "timestamp": "response.created response.created_at response.body.created",
        },
    ),
    Vendor(
        "Any gateway's table",
        "request_body response_body",
        {"query": "request_body", "answer": "response_body"},
    ),
)
# The key under which a log driver or a connector keeps the line: Docker and Fluent Bit, CloudWatch,
# Vector and Filebeat, Google Cloud Logging, Elasticsearch, and Kafka Connect.
ENVELOPES = ("log", "message", "jsonPayload", "textPayload", "_source", "payload")
_SHIPPERS = {"input": {"type"}, "log": {"file", "offset"}, "@metadata": {"beat"}}

_MARKED = [(each, {path.split(".")[0] for path in each.marks.split()}) for each in VENDORS if each.marks]
_MARK_KEYS = {key for _, keys in _MARKED for key in keys}
_SOURCES = [path.split(".") for vendor in VENDORS for path in vendor.sources.split()]
_CITATIONS = [path.split(".") for vendor in VENDORS for path in vendor.citations.split()]


def without_envelope(record: Any, finder: FieldFinder) -> Any:
    """The line that a log driver wrapped, with the fields that stood beside it."""
    while isinstance(record, Mapping) and any(key in record for key in ENVELOPES):
        record = _without_shippers_fields(record) if "@timestamp" in record else record
        if not (key := next((key for key in ENVELOPES if key in record), None)):
            break
        if finder.find(record).keys() & {"query", "answer"} or any(vendors_of(record)):
            break
        if not isinstance(line := unpacked(record[key]), Mapping):
            if isinstance(line, str) and line.startswith('{"'):
                raise BadRecordError(f"{key} holds JSON that is cut off, as Docker cuts lines over 16 KB")
            break
        logged = {"created_at": record["time"]} if "time" in record else {}
        record = logged | {name: each for name, each in record.items() if name != key} | dict(line)
    return record


def _without_shippers_fields(record: Mapping[str, Any]) -> dict[str, Any]:
    """In Filebeat's and Logstash's records, these only say where the line was read."""
    return {
        name: each
        for name, each in record.items()
        if not (
            name in _SHIPPERS
            and isinstance(each, Mapping)
            and not _SHIPPERS[name].isdisjoint(each)
            and not has_text(each)
        )
    }


def vendors_of(record: Mapping[str, Any]) -> Iterator[Vendor]:
    for vendor, keys in () if _MARK_KEYS.isdisjoint(record) else _MARKED:
        if keys <= record.keys() and all(first_at(record, path) is not None for path in vendor.marks.split()):
            yield vendor


def with_vendor_fields(record: Mapping[str, Any], found: dict[EventField, Any]) -> dict[EventField, Any]:
    """Fills in what the record's own fields lack, and looks inside those that the vendor wraps."""
    for vendor in vendors_of(record):
        for key in record.keys() & vendor.false_names.split():
            found = {
                name: each
                for name, each in found.items()
                if each is not record[key] or folded(key) not in NAMES[name]
            }
        for name, paths in vendor.fields.items():
            if found.get(name) is None or found[name] is record.get(paths.split()[0].split(".")[0]):
                value = first_at(record, paths)
                found |= {} if value is None else {name: value}
    return found


def is_embedding(record: Mapping[str, Any]) -> bool:
    return any(first_at(record, vendor.embeddings) is not None for vendor in vendors_of(record))


def sources_in(holders: Iterable[Any]) -> list[Any] | None:
    """None if no holder lists any, which differs from a search that found nothing."""
    return next(_lists(holders, _SOURCES), None)


def citations_in(holders: Iterable[Any]) -> list[Any] | None:
    return next(filter(None, _lists(holders, _CITATIONS)), None)


def source_keys(holder: Any) -> set[str]:
    """The keys under which it holds retrieved text."""
    return {steps[0] for steps in (*_SOURCES, *_CITATIONS) if any(_lists([holder], [steps]))}


def _lists(holders: Iterable[Any], paths: list[list[str]]) -> Iterator[list[Any]]:
    for holder in holders:
        if isinstance(holder, Mapping):
            values = (unpacked(follow(holder, steps)) for steps in paths if steps[0] in holder)
            yield from (list(_flattened(value)) for value in values if isinstance(value, list))


def _flattened(items: list[Any]) -> Iterator[Any]:
    for item in items:
        yield from _flattened(item) if isinstance(item, list) else [item]
