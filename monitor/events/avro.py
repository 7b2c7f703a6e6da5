"""Decodes Avro and JSON records in Confluent's framing, with schemas from its registry or a file."""

import base64
import io
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen
from uuid import UUID

from cachetools import TTLCache

from monitor.config.events import EventSettings
from monitor.errors import InputError, MonitorError
from monitor.events.values import BadRecordError, load_json

USERNAME_VARIABLE = "RAG_MONITOR_SCHEMA_REGISTRY_USERNAME"
PASSWORD_VARIABLE = "RAG_MONITOR_SCHEMA_REGISTRY_PASSWORD"

SchemaId = int | UUID

_KAFKA_HEADER = "__value_schema_id"
# By its first byte: a 0 is followed by the schema's number, and a 1 by its GUID.
_PREFIX_BYTES = {0: 5, 1: 17}
_SECONDS_TO_REMEMBER_A_FAULT = 60
_MOST_FAULTS_REMEMBERED = 1000
_TIMEOUT_SECONDS = 10
_NOT_FOUND_CODES = (40401, 40402, 40403)  # Subject, version, schema.


class RegistryUnavailableError(MonitorError):
    """The registry gave no answer about the schema. The record is not at fault: try it again."""


class Registry:
    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")

    def avro_schemas(self, schema_id: SchemaId) -> list[str]:
        """The texts of the schemas that this one refers to, followed by its own."""
        entry = self._get(
            f"/schemas/{'guids' if isinstance(schema_id, UUID) else 'ids'}/{schema_id}", schema_id
        )
        kind = entry.get("schemaType") or "AVRO"
        if kind == "JSON":
            raise BadRecordError(f"schema {schema_id} is for JSON, but the record is not a JSON object")
        if kind != "AVRO":
            raise BadRecordError(f"schema {schema_id} is {kind}: only Avro and JSON are read")
        return self._with_references(entry, schema_id, set())

    def _with_references(self, entry: dict[str, Any], schema_id: SchemaId, seen: set[str]) -> list[str]:
        schemas = []
        for reference in entry.get("references") or ():
            path = f"/subjects/{quote(reference['subject'], safe='')}/versions/{int(reference['version'])}"
            if path not in seen:
                seen.add(path)
                schemas += self._with_references(
                    self._get(f"{path}?deleted=true", schema_id), schema_id, seen
                )
        return [*schemas, entry["schema"]]

    def _get(self, path: str, schema_id: SchemaId) -> dict[str, Any]:
        request = Request(self._url + path, headers={"Accept": "application/vnd.schemaregistry.v1+json"})
        if username := os.environ.get(USERNAME_VARIABLE):
            token = base64.b64encode(f"{username}:{os.environ.get(PASSWORD_VARIABLE, '')}".encode())
            request.add_unredirected_header("Authorization", f"Basic {token.decode()}")
        try:
            status, entry = _fetch_json(request)
        except (OSError, HTTPException) as error:
            raise self._unavailable(f"cannot be reached: {getattr(error, 'reason', error)}") from None
        if status == HTTPStatus.OK and isinstance(entry.get("schema"), str):
            return entry
        # A 404 without the registry's own code comes from a proxy or a wrong URL.
        if status == HTTPStatus.NOT_FOUND and entry.get("error_code") in _NOT_FOUND_CODES:
            raise BadRecordError(f"the schema registry does not have schema {schema_id}, or one that it uses")
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise self._unavailable(f"answered {status}: check {USERNAME_VARIABLE} and {PASSWORD_VARIABLE}")
        raise self._unavailable(f"answered {status} with no schema")

    def _unavailable(self, cause: str) -> RegistryUnavailableError:
        return RegistryUnavailableError(f"the schema registry at {self._url} {cause}")


def _fetch_json(request: Request) -> tuple[int, dict[str, Any]]:
    try:
        response = urlopen(request, timeout=_TIMEOUT_SECONDS)
    except HTTPError as error:
        response = error
    with response:
        try:
            body = json.load(response)
        except ValueError:
            body = None
    return response.status, body if isinstance(body, dict) else {}


def is_framed(raw: bytes) -> bool:
    return bool(raw) and len(raw) > _PREFIX_BYTES.get(raw[0], len(raw))


def with_schema_id(value: bytes, headers: Iterable[tuple[str, bytes | None]]) -> bytes:
    """Puts a schema id from a Kafka header before the value, so that a reject keeps it for a retry."""
    prefix = dict(headers).get(_KAFKA_HEADER)
    return prefix + value if prefix and len(prefix) == _PREFIX_BYTES.get(prefix[0]) else value


class FramedDecoder:
    def __init__(self, settings: EventSettings) -> None:
        self._registry = Registry(settings.schema_registry) if settings.schema_registry else None
        self._local_schema = _read_schema_file(settings.schema_file) if settings.schema_file else None
        self._schemas: dict[SchemaId, Any] = {}
        self._faults: TTLCache[SchemaId, str] = TTLCache(
            _MOST_FAULTS_REMEMBERED, _SECONDS_TO_REMEMBER_A_FAULT
        )

    def decode(self, raw: bytes) -> Any:
        size = _PREFIX_BYTES[raw[0]]
        schema_id = UUID(bytes=raw[1:size]) if raw[0] else int.from_bytes(raw[1:size], signed=True)
        payload = raw[size:]
        if payload.startswith(b"{"):  # JSON needs no schema to be read.
            with suppress(BadRecordError):
                return load_json(payload)
        return _read_avro(payload, self._schema(schema_id), schema_id)

    def _schema(self, schema_id: SchemaId) -> Any:
        if self._registry is None:
            if self._local_schema is None:
                raise BadRecordError(
                    "the record is in Confluent's framing and is not JSON: "
                    "for Avro, set events.schema_registry or events.schema_file"
                )
            return self._local_schema
        if schema_id not in self._schemas:
            self._schemas[schema_id] = self._fetch(self._registry, schema_id)
        return self._schemas[schema_id]

    def _fetch(self, registry: Registry, schema_id: SchemaId) -> Any:
        if isinstance(schema_id, int) and schema_id < 0:
            raise BadRecordError("the record starts with a zero byte, but has no valid schema id")
        if reason := self._faults.get(schema_id):
            raise BadRecordError(reason)
        try:
            return _parse_schemas(registry.avro_schemas(schema_id), f"schema {schema_id}")
        except BadRecordError as error:
            self._faults[schema_id] = str(error)
            raise


def _read_schema_file(path: Path) -> Any:
    try:
        return _parse_schemas([path.read_text(encoding="utf-8-sig", errors="replace")], str(path))
    except OSError as error:
        raise InputError(f"cannot read events.schema_file {path}: {error.strerror}") from None
    except BadRecordError as error:
        raise InputError(f"events.schema_file: {error}") from None


def _parse_schemas(texts: list[str], name: str) -> Any:
    """The last schema, which may use the types that the others name."""
    import fastavro

    named: dict[str, Any] = {}
    try:
        return [fastavro.parse_schema(json.loads(text), named) for text in texts][-1]
    except Exception as error:  # fastavro has no common base class for its errors.
        raise BadRecordError(f"{name} is not a valid Avro schema: {error}") from None


def _read_avro(payload: bytes, schema: Any, schema_id: SchemaId) -> Any:
    import fastavro

    stream = io.BytesIO(payload)
    mismatch = f"the record does not fit its Avro schema (id {schema_id})"
    try:
        record = fastavro.schemaless_reader(stream, schema, None)
    except Exception:  # Its messages may quote the record.
        raise BadRecordError(mismatch) from None
    if stream.read(1):
        raise BadRecordError(f"{mismatch}: bytes are left over")
    return record
