"""Scores, sent to Langfuse's API and as OpenTelemetry's evaluation events."""

import hashlib
import json
import re
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs_service
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, LogRecord
from sqlite_utils import Database
from yarl import URL

from monitor.analysis.wording import counted
from monitor.config import Settings
from monitor.delivery.destination import DeliveryError, Destination, Message, RejectedError
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, DIMENSIONS
from monitor.judges.judgement import Claim
from monitor.store import unsent_scores
from monitor.store.unsent_scores import UnsentScore
from monitor.times import iso

# Together they keep a request under Langfuse's limit of 1 MB, at four bytes a character.
_SCORES_A_REQUEST, _LONGEST_EXPLANATION = 100, 1_000
_CLAIMS_NAMED = 5
_MEANINGS = {
    CONTEXT_RELEVANCE: "the contexts hold what is needed to answer.",
    ANSWER_FAITHFULNESS: "the contexts support every claim of the answer.",
    ANSWER_RELEVANCE: "the answer addresses the question.",
}
_LANGFUSE_ENVIRONMENT = re.compile(r"(?!langfuse)[a-z0-9_-]{1,40}")
_TRACE_ID = re.compile(r"[0-9a-fA-F]{32}")


class ScoreDestination(Destination):
    scores_a_request = _SCORES_A_REQUEST

    @abstractmethod
    def encode(self, scores: Sequence[UnsentScore]) -> bytes | None:
        """None if the service can take none of them."""

    def next_message(self, db: Database) -> Message | None:
        if not (scores := unsent_scores.oldest(db, self.name, self.scores_a_request)):
            return None
        return Message(self.encode(scores), partial(unsent_scores.remove, destination=self.name, sent=scores))

    def explanation(self, score: UnsentScore) -> str:
        quote = self._settings.delivery.quote_text
        if score.value is None:
            # A language model's failure may quote its reply.
            return f"Not scored: {score.reason}." if quote or score.dimension in DIMENSIONS else "Not scored."
        meaning = (_MEANINGS | self._settings.own_dimensions).get(score.dimension, score.dimension)
        said = f"The judge's probability that this holds: {meaning}"
        if claims := msgspec.json.decode(score.unsupported or "[]", type=list[Claim]):
            named = ", ".join(
                f"“{each.text}”" if quote else f"characters {each.start} to {each.end}"
                for each in claims[:_CLAIMS_NAMED]
            )
            said = f"The contexts do not support {counted(len(claims), 'sentence')} of the answer: {named}"
        return said[:_LONGEST_EXPLANATION]


class Langfuse(ScoreDestination):
    """Langfuse overwrites a score that has the same id and timestamp, so a repeat makes no duplicate."""

    name = "langfuse"

    def __init__(self, url: URL, settings: Settings, headers: Mapping[str, str]) -> None:
        super().__init__(url, settings, headers)
        self._takes_lists = settings.delivery.langfuse_lists
        self.scores_a_request = _SCORES_A_REQUEST if self._takes_lists else 1

    def encode(self, scores: Sequence[UnsentScore]) -> bytes | None:
        bodies = [self._body(each) for each in scores if each.trace_id and each.value is not None]
        return msgspec.json.encode(bodies if self._takes_lists else bodies[0]) if bodies else None

    def check_reply(self, status: int, reply: bytes) -> None:
        if status == HTTPStatus.BAD_REQUEST:
            if not self._takes_lists:  # Sent again, this one score would hold up all the others.
                raise RejectedError("scores were rejected: HTTP 400 Bad Request")
            raise DeliveryError(
                "HTTP 400 Bad Request: an older Langfuse needs delivery.langfuse_lists = false"
            )
        if status >= 300:
            return
        try:
            errors = msgspec.json.decode(reply or b"{}", type=_LangfuseReply).errors
        except msgspec.DecodeError:
            raise DeliveryError("the reply is not Langfuse's: check the URL") from None
        if errors:
            raise RejectedError(f"scores were rejected: {errors[0].get('message')!s:.200}")

    def _body(self, score: UnsentScore) -> dict[str, Any]:
        body = {
            "id": _score_id(score),
            "traceId": score.trace_id,
            "name": score.dimension,
            "value": score.value,
            "dataType": "NUMERIC",
            "comment": self.explanation(score),
            "timestamp": iso(score.timestamp),
            "metadata": {"app": score.app, "judge_version": score.judge_version},
        }
        # Langfuse's pages filter by environment, so a score must be in its trace's.
        environment = json.loads(score.metadata).get("environment")
        if isinstance(environment, str) and _LANGFUSE_ENVIRONMENT.fullmatch(environment):
            body["environment"] = environment
        return body


class _LangfuseReply(msgspec.Struct):
    errors: list[dict[str, Any]] = []


class Otlp(ScoreDestination):
    """An event is a log record with a name. The trace id ties it to the trace."""

    name = "otlp"
    content_type = "application/x-protobuf"

    def encode(self, scores: Sequence[UnsentScore]) -> bytes:
        request = logs_service.ExportLogsServiceRequest()
        resource = request.resource_logs.add()
        resource.resource.attributes.extend(_attributes({"service.name": "rag-monitor"}))
        resource.scope_logs.add(scope={"name": "rag-monitor"}, log_records=map(self._record, scores))
        return request.SerializeToString()

    def check_reply(self, status: int, reply: bytes) -> None:
        if status == HTTPStatus.BAD_REQUEST:  # OTLP forbids sending such data again.
            raise RejectedError("scores were rejected: HTTP 400 Bad Request")
        if status < 300:
            with suppress(DecodeError):  # Some servers answer in JSON.
                lost = logs_service.ExportLogsServiceResponse.FromString(reply).partial_success
                if lost.rejected_log_records:
                    raise RejectedError(f"scores were rejected: {lost.error_message:.200}")

    def _record(self, score: UnsentScore) -> LogRecord:
        trace_id = (score.trace_id or "").replace("-", "")  # Some tools write the same 16 bytes as a UUID.
        attributes = {
            "gen_ai.evaluation.name": score.dimension,
            "gen_ai.evaluation.score.value": score.value,
            "gen_ai.evaluation.explanation": self.explanation(score),
            "log.record.uid": _score_id(score),
            "rag.app": score.app,
            "rag.event.id": score.event_id,
            "rag.trace.id": score.trace_id,
            "rag.judge.version": score.judge_version,
        }
        return LogRecord(
            event_name="gen_ai.evaluation.result",
            time_unix_nano=max(0, round(score.timestamp * 1e6)) * 1_000,
            observed_time_unix_nano=time.time_ns(),
            severity_number=SEVERITY_NUMBER_INFO,
            trace_id=bytes.fromhex(trace_id) if _TRACE_ID.fullmatch(trace_id) else b"",
            attributes=_attributes(attributes),
        )


def _score_id(score: UnsentScore) -> str:
    """The trace is part of it, as another database may give another event the same id."""
    key = json.dumps([score.app, score.event_id, score.trace_id, score.dimension])
    return hashlib.sha256(key.encode()).hexdigest()[:32]


def _attributes(values: Mapping[str, str | float | None]) -> list[KeyValue]:
    return [
        KeyValue(key=key, value=AnyValue(string_value=v) if isinstance(v, str) else AnyValue(double_value=v))
        for key, v in values.items()
        if v is not None
    ]
