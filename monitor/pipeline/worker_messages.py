"""The messages that workers publish to the scores topic.

Readers skip keys that they do not know, so an optional key may be added. Other changes need a new `VERSION`.
"""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct

from monitor.errors import InputError
from monitor.events.event import Event, Rejection
from monitor.events.otel.spans import SpanPart
from monitor.judges.judgement import Judgement, Judges, Score

VERSION = b"1"

Probability = Annotated[float, Meta(gt=0, le=1)]

_FLOAT16 = np.dtype("<f2")


class Origin(NamedTuple):
    """The source record that a report is about. These are the first fields of every report."""

    stream: str
    offset: int
    timestamp: float | None  # The Kafka record's, which may differ from the event's.
    app: str  # The app that the topic is mapped to.


class _Report(Struct, tag_field="kind"):
    stream: str
    offset: int
    timestamp: float | None
    app: str


class Scored(_Report, tag="scored"):
    event: Event
    probability: Probability  # Of being scored rather than sampled out.
    refusal: bool
    scores: Mapping[str, Score]
    versions: Mapping[str, str]
    embedding: bytes
    embedding_version: str

    @classmethod
    def of(cls, origin: Origin, event: Event, probability: float, said: Judgement, by: Judges) -> "Scored":
        vector = said.embedding.astype(_FLOAT16).tobytes()
        return cls(
            *origin, event, probability, said.refusal, said.scores, by.versions, vector, by.embedding_version
        )

    @property
    def judgement(self) -> Judgement:
        embedding: Any = np.frombuffer(self.embedding, _FLOAT16)  # The store keeps float16 too.
        return Judgement(self.scores, self.refusal, embedding)


class Failed(_Report, tag="failed"):
    """An event on which a judge failed."""

    event: Event
    probability: Probability
    reason: str


class EventKey(Struct):
    id: str
    app: str
    timestamp: float


class SampledOut(_Report, tag="sampled_out"):
    event: EventKey


class Unreadable(_Report, tag="rejected"):
    rejection: Rejection
    raw: bytes  # Redacted, and empty where it may not be kept.


class Spans(_Report, tag="spans"):
    parts: list[SpanPart]


class Lost(_Report, tag="lost"):
    """Records from this offset on, which Kafka's retention deleted before they were read."""

    records: int


class Progress(Struct, tag_field="kind", tag="progress"):
    """The lag of a source partition, as of the reports published before this message."""

    stream: str
    lag: int
    at: float
    partitions: Mapping[str, int]  # The number of partitions in each topic that the group reads.


WorkerResult = Scored | Failed | SampledOut
Report = WorkerResult | Unreadable | Spans | Lost

_DECODER: msgspec.json.Decoder[Report | Progress] = msgspec.json.Decoder(Report | Progress)


def outcome_of(report: Report) -> str:
    """Its kind on the topic, but an event that failed a judge counts as rejected."""
    return "rejected" if isinstance(report, Failed) else str(report.__struct_config__.tag)


def encode(message: Report | Progress) -> bytes:
    return msgspec.json.encode(message, enc_hook=float)  # A score may be one of NumPy's floats.


def decode(raw: bytes, version: bytes) -> Report | Progress | Rejection:
    """Rejects a damaged message. Raises for a newer version, as skipping its records would lose them."""
    if version != VERSION:
        raise InputError(
            f"a worker publishes version {version.decode(errors='replace')!r} of the scores format, and this "
            f"rag-monitor reads version {VERSION.decode()}: upgrade `run`, which goes on from this record"
        )
    try:
        message = _DECODER.decode(raw)
        if isinstance(message, Scored):
            message.scores = {name: _validated(message.scores[name]) for name in message.versions}
            if len(message.embedding) % _FLOAT16.itemsize:
                raise ValueError("the embedding is cut short")
    except (ValueError, LookupError, RecursionError) as error:
        cause = ValueError if isinstance(error, RecursionError) else type(error)
        return Rejection(f"the worker's record is damaged: {cause.__name__}")
    return message


def _validated(score: Score) -> Score:
    if not (score.reason if score.value is None else 0 <= score.value <= 1):
        raise ValueError(score.value)
    return score
