"""Reads dates such as 01/02/2026 by the whole file, in which one day over 12 settles the order."""

import json
import pickle
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from tempfile import TemporaryFile
from typing import Any

from monitor.config.events import DateOrder, EventSettings
from monitor.events.fields import FieldFinder
from monitor.events.files.tables import Row
from monitor.events.timestamps import date_orders, year_first
from monitor.events.values import BadRecordError, load_json

# A line of JSONL stays as bytes, so that it meets the same limits as in `run`.
Item = Row | tuple[str, bytes]

_SLASHED_VALUE = re.compile(rb'" ?[0-9]{1,2}(?:\\?/|-)[0-9]{1,2}(?:\\?/|-)[0-9]')


def with_dates_settled(items: Iterator[Item], settings: EventSettings, *, is_endless: bool) -> Iterator[Item]:
    """From the first doubtful date on, the items wait on disk until all are seen. A pipe's lines do not."""
    finder, seen = FieldFinder(settings.fields), set[DateOrder]()

    def orders(item: Item) -> set[DateOrder]:
        found = date_orders(finder.find(_fields(item)).get("timestamp"))
        seen.update(found if len(found) == 1 else ())
        return found

    for first in items:
        if not settings.date_order and (isinstance(first, Row) or not is_endless) and len(orders(first)) > 1:
            break
        yield first
    else:
        return
    with TemporaryFile() as waiting:
        doubtful = bytearray()
        for item in chain([first], items):
            doubtful.append(len(orders(item)) > 1)
            pickle.dump(item, waiting)
        waiting.seek(0)
        for is_doubtful in doubtful:
            item = pickle.load(waiting)
            yield _settled(item, finder, *seen) if is_doubtful and len(seen) == 1 else item


def _fields(item: Item) -> dict[str, Any]:
    if isinstance(item, Row):
        return item.fields
    with suppress(BadRecordError):
        if _SLASHED_VALUE.search(item[1]) and isinstance(fields := load_json(item[1]), dict):
            return fields
    return {}


def _settled(item: Item, finder: FieldFinder, order: DateOrder) -> Item:
    fields = _fields(item)
    written = finder.find(fields)["timestamp"]
    key = next((key for key in fields if finder.find({key: fields[key]}).get("timestamp") is written), None)
    if key is None or fields[key] is not written:
        return item
    fields = fields | {key: year_first(written, order)}
    return replace(item, fields=fields) if isinstance(item, Row) else (item[0], json.dumps(fields).encode())
