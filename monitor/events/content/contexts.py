"""What the model was given: retrieved documents, rows of data and the results of tools."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from monitor.events.content.shapes import has_text, role_of, text_of
from monitor.events.fields import NAMES, first_at, folded, follow
from monitor.events.values import (
    MAX_NESTING,
    TOO_DEEP,
    WITHHELD,
    BadRecordError,
    is_blank,
    kind_of,
    plain,
    unpacked,
    unpacked_object,
)

_ID_KEYS = ("id", "id_", "node_id", "_id", "segment_id")
# An object with no more than these points to a document, and says nothing of its text.
_POINTER_KEYS = {"id", "nodeid", "docid", "documentid", "chunkid", "score", "distance", "rank", "index"}
_POINTER_KEYS |= {"metadata", "source", "url", "uri", "title", "page", "type", "embedding"}
_TOOL_PARTS = ("tool_result", "tool-result", "tool_call_response", "function_call_output")
_UNTYPED_RESULTS = ("functionResponse", "function_response", "toolResult")  # Gemini's and Bedrock's.
_WRAPPED = ("content", "output", "response", "result", "kwargs", "data", "value", "text", "json")
_ATTACHMENTS = ("search_result", "document")


def documents_of(value: Any, limit: int) -> list[Any]:
    value = unpacked(value)
    if isinstance(value, Mapping) and not has_text(value):
        value = documents_within(value) or value
    if not isinstance(value, list | tuple):
        return [_document(value)]
    documents: list[Any] = []
    for item in value:
        if isinstance(item, list | tuple):  # A list for each search, or a (document, score) pair.
            documents.extend(_document(each) for each in item if not isinstance(each, int | float))
        elif isinstance(item, int | float) and not is_blank(item):
            raise BadRecordError(f"contexts holds {kind_of(item)} where a text belongs")
        else:
            documents.append(_document(item))
        check_count(len(documents), limit)
    return documents


def check_count(contexts: int, limit: int) -> None:
    if contexts > limit:
        raise BadRecordError(f"the record has more than {limit:,} contexts (events.max_contexts)")


def _document(item: Any) -> Any:
    if isinstance(item, str) and has_text(spelled := unpacked_object(item)):
        # Only a document's own class is unpacked. Other JSON is content, of which no field may be lost.
        return spelled if spelled.keys() & {"node", "page_content", "document.content"} else item
    if isinstance(item, Mapping):
        return {str(key).removeprefix("document."): each for key, each in item.items()}
    return item


def documents_within(value: Any) -> list[Any] | None:
    """The list that an object holds under one of the names for contexts."""
    key = documents_key(value := unpacked(value))
    return None if key is None else list(unpacked(value[key]))


def documents_key(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return None
    keys = {folded(key): key for key in value}
    found = (keys[name] for name in (*NAMES["contexts"], "docs") if name in keys)
    return next((key for key in found if isinstance(unpacked(value[key]), list)), None)


def document_id(document: Any) -> str | int | None:
    if not isinstance(document, Mapping):
        return None
    if isinstance(node := document.get("node"), Mapping):
        document = node
    return next((document[key] for key in _ID_KEYS if isinstance(document.get(key), str | int)), None)


def context_text(document: Any) -> str:
    """A document's text. An object that has none, such as a row of a database, is read field by field."""
    is_data = isinstance(document, Mapping) and not has_text(document)
    if is_data and not _POINTER_KEYS.issuperset(map(folded, document)):
        return _as_prose(plain(document))
    return text_of(document, "contexts")


def _as_prose(value: Any) -> str:
    if isinstance(value, dict):
        pairs = ((key.replace("_", " "), _as_prose(each)) for key, each in value.items())
        return ", ".join(f"{name}: {text}" for name, text in pairs if text)
    if isinstance(value, list):
        return "; ".join(map(_as_prose, value))
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def tool_results(messages: Any, depth: int = 1) -> Iterator[str]:
    """What tools returned in a chat, and the documents attached to it, in any vendor's shape."""
    if depth > MAX_NESTING:
        raise BadRecordError(TOO_DEEP)
    value = unpacked(messages) if depth == 1 else messages
    if isinstance(value, list | tuple):
        for each in value:
            yield from tool_results(each, depth + 1)
    elif not isinstance(value, Mapping):
        return
    elif name := next((name for name in _UNTYPED_RESULTS if value.get(name)), None):
        yield from result_texts(first_at(value[name], "response content"))
    elif value.get("type") in _TOOL_PARTS or (role_of(value) == "tool" and "parts" not in value):
        yield from result_texts(value)
    elif (text := _attached(value)) is not None:
        yield text
    else:
        for key in ("messages", "contents", "input", "content", "parts"):
            yield from tool_results(value.get(key), depth + 1)


def _attached(part: Mapping[str, Any]) -> str | None:
    """The text of a document in a message to Anthropic or Bedrock. That of a PDF is not known."""
    file = part if part.get("type") in _ATTACHMENTS else part.get("document", part.get("searchResult"))
    if not isinstance(file, Mapping) or "source" not in file:
        return None
    is_plain = follow(file, ["source", "type"]) == "text"
    text = first_at(file, "source.data" if is_plain else "content source.content source.text")
    if text is None:  # A tool's own result may name its source too.
        return WITHHELD if isinstance(file["source"], Mapping) else None
    return text_of(text, "contexts")


def result_texts(result: Any, depth: int = 1) -> list[str]:
    """A tool's result, bare or in its message, as a text for each item."""
    if depth > MAX_NESTING:
        raise BadRecordError(TOO_DEEP)
    if _is_wrapper(result := unpacked(result)):
        inner = next((result[key] for key in _WRAPPED if key in result), None)
        return result_texts(inner, depth + 1)
    texts = []
    for item in result if isinstance(result, list | tuple) else [result]:
        if _is_wrapper(item):
            texts += result_texts(item, depth + 1)
        elif isinstance(item, Mapping) and (text := _attached(item)) is not None:
            texts.append(text)
        elif isinstance(item, Mapping) and ("page_content" in item or item.get("type") == "text"):
            texts.append(context_text(item))
        else:
            texts.append(_as_prose(plain(item)))
    return [text for text in texts if not is_blank(text)]


def _is_wrapper(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    is_typed = value.keys() == {"type", "value"} and value["type"] in ("json", "text", "content")  # Vercel's.
    is_bare = value.keys() in ({"text"}, {"json"})  # Bedrock's.
    # A row of data may have a role or a type such as "customer".
    keys = _WRAPPED if role_of(value) == "tool" else ("content", "kwargs") if role_of(value) else ()
    is_message = not value.keys().isdisjoint(keys)
    return is_typed or is_bare or is_message or value.get("type") in _TOOL_PARTS
