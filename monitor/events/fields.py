"""Where a record keeps each field of an event: under a well-known name, at a set path, or by a guess."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, get_args

from monitor.config.events import EventField, EventSettings
from monitor.events.values import BadRecordError, is_blank, load_json, unpacked

# Names that a field may have besides its own, in order of preference.
_OTHER_NAMES: dict[EventField, str] = {
    "id": "event_id",
    "query": "question user_input input query_str user_query messages input.value attributes.input.value",
    "answer": "response actual_output result output generated_answer output.value attributes.output.value",
    "contexts": "retrieved_contexts retrieval_context source_documents source_nodes retrieved_documents "
    "documents document context "
    "retrieval.documents attributes.retrieval.documents gen_ai.retrieval.documents",
    "timestamp": "event_time created_at",
    "conversation_id": "session_id thread_id",
    "history": "chat_history",
    "instructions": "system_prompt system_message system_instruction system_instructions system",
    "retrieval_query": "generated_question standalone_question",
    "reference": "ground_truth ground_truths expected_output reference_answer",
    "context_ids": "retrieved_context_ids",
    "feedback": "user_feedback thumbs",
    "rating": "user_rating stars",
    "latency": "latency_seconds latency_s",
    "latency_ms": "duration_ms response_time_ms",
    "cost": "total_cost cost_usd response_cost",
}
_PREFIXED: tuple[EventField, ...] = ("metadata", "scores")
_SEPARATORS = re.compile(r"[\W_]+")
_INDEX = re.compile(r"-?[0-9]{1,9}")
_MOST_KEYS_CACHED = 200
_SHORTEST_PROSE = 6  # Characters.


def folded(name: object) -> str:
    """A name without case or separators, so that user_input, userInput and "User Input" are equal."""
    return _SEPARATORS.sub("", str(name)).casefold()


NAMES: dict[EventField, tuple[str, ...]] = {
    field: tuple(map(folded, [field, *_OTHER_NAMES.get(field, "").split()])) for field in get_args(EventField)
}
KNOWN_NAMES = frozenset(name for names in NAMES.values() for name in names)


@dataclass(frozen=True, slots=True)
class _Layout:
    keys: tuple[tuple[EventField, tuple[str, ...]], ...]
    # Columns such as metadata.tenant, as (field, key, name within the field).
    flattened: tuple[tuple[EventField, str, str], ...]


class FieldFinder:
    def __init__(self, paths: Mapping[EventField, str]) -> None:
        self._paths = {field: path.split(".") for field, path in paths.items()}
        self._claimed = {folded(path): field for field, path in paths.items()}
        self._cached_layout = lru_cache(maxsize=256)(self._layout)

    def find(self, record: Mapping[str, Any]) -> dict[EventField, Any]:
        """The fields that the record has. A path that leads nowhere falls back on the well-known names."""
        keys = tuple(record)
        layout = self._cached_layout(keys) if len(keys) <= _MOST_KEYS_CACHED else self._layout(keys)
        found: dict[EventField, Any] = {}
        for field, candidates in layout.keys:
            for key in candidates:
                if found.get(field) is None:
                    found[field] = record[key]
        for field, key, name in layout.flattened:
            whole = {} if is_blank(found.get(field)) else unpacked(found[field])
            cell = record[key]  # A blank score stays, as our judge must not fill it in.
            if isinstance(whole, Mapping) and (
                not is_blank(cell) or (field == "scores" and name not in whole)
            ):
                # A cell's padding would make "north " a segment of its own.
                found[field] = {**whole, name: cell.strip() if isinstance(cell, str) else cell}
        for field, steps in self._paths.items():
            if (value := follow(record, steps)) is not None:
                found[field] = value
        return found

    def _layout(self, keys: tuple[str, ...]) -> _Layout:
        by_name: dict[str, list[str]] = {}
        for key in sorted(keys, key=lambda key: not (str(key).islower() and str(key)[0].isalpha())):
            by_name.setdefault(folded(key), []).append(key)
        if "actualoutput" in by_name or "retrievalcontext" in by_name:
            by_name.pop("context", None)  # In DeepEval it is the ideal text, not what was retrieved.
        candidates = {
            field: tuple(
                key
                for name in names
                if self._claimed.get(name, field) == field
                for key in by_name.get(name, ())
            )
            for field, names in NAMES.items()
        }
        flattened = tuple(
            (field, key, key[len(field) + 1 :])
            for field in _PREFIXED
            for key in keys
            if str(key).lower().startswith(f"{field}.")
        )
        return _Layout(tuple(item for item in candidates.items() if item[1]), flattened)


def first_at(value: Any, paths: str) -> Any:
    """The first value that is not blank at any of these dotted paths, which spaces separate."""
    found = (follow(value, path.split(".")) for path in paths.split())
    return next((each for each in found if not is_blank(each)), None)


def follow(value: Any, steps: Sequence[str]) -> Any:
    """The value at a dotted path, or None."""
    if not steps:
        return value
    value = unpacked(value)
    if isinstance(value, Mapping):
        for count in range(len(steps), 0, -1):  # A key may itself hold dots.
            if (key := ".".join(steps[:count])) in value:
                return follow(value[key], steps[count:])
        name = folded(steps[0])
        return next((follow(each, steps[1:]) for key, each in value.items() if folded(key) == name), None)
    if not isinstance(value, list | tuple):
        return None
    if steps[0] == "*":
        found = [each for item in value if (each := follow(item, steps[1:])) is not None]
        return found if found or not value else None  # A wrong path must not read as an empty retrieval.
    if _INDEX.fullmatch(steps[0]) and -len(value) <= int(steps[0]) < len(value):
        return follow(value[int(steps[0])], steps[1:])
    return None


def guess_fields(raw: bytes, settings: EventSettings) -> dict[str, str]:
    """Paths for `events.fields`, going by the shape of the texts. They are to be shown, and never applied."""
    with suppress(BadRecordError):
        if isinstance(record := load_json(raw), dict):
            found = FieldFinder(settings.fields).find(record)
            others = {
                key: value for key, value in record.items() if folded(key) not in {*KNOWN_NAMES, "labels"}
            }
            texts = [each for each in _texts(others, "") if each[0] not in settings.fields.values()]
            return _guess(texts, {name for name in ("query", "contexts", "answer") if name not in found})
    return {}


def _guess(texts: list[tuple[str, str, bool]], missing: set[str]) -> dict[str, str]:
    texts.sort(key=lambda each: len(each[1]))
    lists = [path for path, _, in_a_list in texts if in_a_list]
    single = {path: text for path, text, in_a_list in texts if not in_a_list}
    guess = {}
    if "query" in missing and single:
        guess["query"] = next((path for path in single if "?" in single[path]), next(iter(single)))
        del single[guess["query"]]
    if "contexts" in missing and (lists or len(single) > ("answer" in missing)):
        guess["contexts"] = lists[-1] if lists else single.popitem()[0]
    if "answer" in missing and single:
        guess["answer"] = single.popitem()[0]
    return guess


def _texts(value: Any, path: str, *, in_a_list: bool = False) -> Iterator[tuple[str, str, bool]]:
    value = unpacked(value)
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _texts(each, f"{path}.{key}".removeprefix("."), in_a_list=in_a_list)
    elif isinstance(value, list) and value:
        yield from _texts(value[0], path if isinstance(value[0], str) else f"{path}.*", in_a_list=True)
    elif isinstance(value, str) and _is_prose(value):
        yield path, value, in_a_list


def _is_prose(text: str) -> bool:
    """Not an id, a name or a date."""
    has_words = " " in text or not text.isascii()
    return has_words and len(text) >= _SHORTEST_PROSE and 2 * sum(map(str.isalpha, text)) > len(text)
