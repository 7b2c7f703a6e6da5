"""Parsing request bodies: records, JSON objects and forms."""

import asyncio
import gzip
import io
import json
import re
import zlib
from collections.abc import Mapping
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web

from monitor.errors import InputError
from monitor.events.values import BadRecordError, TooLargeError, kind_of, load_json
from monitor.web.auth.access import RefusalError

MOST_RECORDS = 1_000
_LARGEST_FORM = 32_000
_FILLED_LINE = re.compile(rb"(?<![^\r\n])[^\S\r\n]*+\S[^\r\n]*")
_LIST_OF_RECORDS = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*(?:\{|\Z)|\{\s*"\w+":\s*\[\s*\n\{)')


async def read_body(request: web.Request) -> bytes:
    """The body, unpacked. The limit on its size holds both before and after."""
    body, limit = await request.read(), request.client_max_size
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding not in ("gzip", "deflate", "identity"):
        raise RefusalError(415, "the Content-Encoding must be gzip or deflate")
    if encoding != "identity":
        body = await asyncio.to_thread(_unpacked, body, encoding, limit + 1)
    if len(body) > limit:
        raise web.HTTPRequestEntityTooLarge(limit, len(body))
    return body


def _unpacked(body: bytes, encoding: str, most: int) -> bytes:
    try:
        if encoding == "gzip":
            return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
        unpacker = zlib.decompressobj()
        unpacked = unpacker.decompress(body, most)
        if unpacker.eof or len(unpacked) == most:
            return unpacked
    except (OSError, EOFError, zlib.error):
        pass
    raise InputError(f"the body was cut short, or is not {encoding} as its headers say")


def split_records(body: bytes) -> list[bytes]:
    """Splits a JSON list or JSON lines into records. Any other body is one record."""
    if not body.strip():
        raise InputError("the body is empty: send a JSON object, a list of them, or one a line")
    try:
        value = load_json(body)
    except BadRecordError as error:
        if isinstance(error, TooLargeError) and body.lstrip().startswith(b"["):
            raise
        if _LIST_OF_RECORDS.match(body):  # Its lines would pass for JSON lines, and some would be taken.
            raise InputError(f"nothing was stored, as the list is cut off or broken: {error}") from None
        lines = [line[0] for line in islice(_FILLED_LINE.finditer(body), MOST_RECORDS + 1)]
        return _within_limit(lines) if any(line.startswith(b"{") for line in lines[1:]) else [body]
    if not isinstance(value, list):
        return [body]
    # Not escaped, so that `forget` and redaction find the same text as in any other record.
    return [json.dumps(each, ensure_ascii=False).encode(errors="replace") for each in _within_limit(value)]


def read_object(body: bytes) -> Mapping[str, Any]:
    value = load_json(body) if body.strip() else {}
    if not isinstance(value, dict):
        raise InputError(f"the body is {kind_of(value)}, not an object")
    return value


async def read_form(request: web.Request) -> dict[str, str]:
    """Limits a form's size, as it is parsed on the event loop and the sign-in form needs no token."""
    try:
        body = await request.clone(client_max_size=_LARGEST_FORM).read()
    except web.HTTPRequestEntityTooLarge:
        raise RefusalError(413, f"a form may hold up to {_LARGEST_FORM:,} bytes") from None
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


def _within_limit(records: list[Any]) -> list[Any]:
    if len(records) > MOST_RECORDS:
        raise RefusalError(413, f"the records are too many: send up to {MOST_RECORDS:,} at a time")
    return records
