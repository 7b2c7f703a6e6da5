"""The records of a whole JSON file, however its exporter laid them out."""

import json
import re
from typing import Any

from monitor.events.fields import NAMES, folded
from monitor.events.otel.exports import whole_trace
from monitor.events.values import TOO_DEEP, BadRecordError
from monitor.events.vendors import vendors_of

_GAP = re.compile(r"[\s,]*")
_ROW_NAMES = frozenset((*NAMES["query"], *NAMES["answer"], "labels", "spankind"))


def document_records(text: str) -> list[Any]:
    """The records in one JSON value, or in several in a row as jq prints them."""
    decoder = json.JSONDecoder(strict=False)
    values, position = [], 0
    while (gap := _GAP.match(text, position)) and gap.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at")
            raise BadRecordError(f"line {error.lineno}, column {error.colno}: not JSON: {cause}") from None
        except RecursionError:
            raise BadRecordError(TOO_DEEP) from None
        except ValueError:
            raise BadRecordError("it holds a number of thousands of digits") from None
        values.append(value)
    if len(values) == 1 and isinstance(values[0], dict):
        return _object_records(values[0])
    return [record for value in values for record in (value if isinstance(value, list) else [value])]


def _object_records(document: dict[str, Any]) -> list[Any]:
    values = list(document.values())
    if whole_trace(document):
        return [document]
    if _is_row(document):
        return _from_columns(document) or [document]
    if isinstance(columns := document.get("columns"), list) and isinstance(
        rows := document.get("data"), list
    ):
        names = list(map(str, columns))
        return [dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in rows]
    if values and all(map(_is_row, values)):
        return values
    lists = {
        key: each for key, each in document.items() if isinstance(each, list) and any(map(_is_row, each))
    }
    if len(lists) > 1:
        raise BadRecordError(f"it holds several lists of records ({', '.join(lists)}): save each as a file")
    return next(iter(lists.values()), [document])


def _is_row(value: object) -> bool:
    return isinstance(value, dict) and (
        any(folded(key) in _ROW_NAMES for key in value) or any(vendors_of(value))
    )


def _from_columns(document: dict[str, Any]) -> list[dict[str, Any]]:
    """Turns columns into records. A column is a list, as in RAGAS, or keyed by row number, as in pandas."""
    columns = list(document.values())
    if len(columns) < 2:
        return []
    if all(isinstance(each, dict) and each and all(map(str.isdecimal, each)) for each in columns):
        numbers = dict.fromkeys(number for column in columns for number in column)
        return [{name: column.get(number) for name, column in document.items()} for number in numbers]
    queries = [column for name, column in document.items() if folded(name) in NAMES["query"]]
    if not all(isinstance(each, list) for each in columns) or any(
        isinstance(query, dict) for column in queries for query in column
    ):
        return []
    if len(set(map(len, columns))) > 1:
        lengths = ", ".join(f"{name} {len(column)}" for name, column in document.items())
        raise BadRecordError(f"its columns differ in length: {lengths}")
    return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
