"""One question to a RAG assistant, with what it retrieved and what it answered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, Literal, NamedTuple

CONTEXT_RELEVANCE = "context_relevance"
ANSWER_FAITHFULNESS = "answer_faithfulness"
ANSWER_RELEVANCE = "answer_relevance"
DIMENSIONS = (CONTEXT_RELEVANCE, ANSWER_FAITHFULNESS, ANSWER_RELEVANCE)

DEFAULT_APP = "default"
_RECENT_TURNS = 2

RetrievalStatus = Literal["ok", "error", "skipped"]
HASH_PREFIX = "text-"


@dataclass(frozen=True, slots=True)
class Turn:
    role: str
    content: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    id: str
    query: str
    answer: str
    # None: the record had no such field. Empty: the retriever found nothing.
    contexts: tuple[str, ...] | None = None
    timestamp: float = 0.0  # Epoch seconds.
    app: str = DEFAULT_APP
    variant: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    trace_id: str | None = None
    conversation_id: str | None = None
    history: tuple[Turn, ...] = ()
    instructions: str | None = None  # The system prompt.
    retrieval_query: str | None = None
    retrieval_status: RetrievalStatus = "ok"
    reference: str | None = None
    context_ids: tuple[str, ...] | None = None
    reference_context_ids: tuple[str, ...] | None = None
    feedback: float | None = None  # From 0, the worst, to 1.
    latency: float | None = None  # In seconds.
    cost: float | None = None
    scores: Mapping[str, float | None] = field(default_factory=dict)  # Its own. None: that judge gave none.
    labels: Mapping[str, int] = field(default_factory=dict)

    @property
    def standalone_query(self) -> str:
        """The question as relevance and drift see it, so that "And for Norway?" is understood."""
        if self.retrieval_query:
            return self.retrieval_query
        asked = [turn.content for turn in self.history if turn.role == "user"]
        return " ".join([*asked[-_RECENT_TURNS:], self.query])


class Defaults(NamedTuple):
    """What an event gets where its record names none."""

    id: str
    timestamp: float
    app: str = DEFAULT_APP


@dataclass(frozen=True, slots=True)
class Rejection:
    """A record that could not become an event, and why."""

    reason: str
    id: str | None = None  # The record's own, where it could be read.
    app: str = DEFAULT_APP
    feedback: float | None = None  # Set where the record is only feedback on the event with that id.
    is_step: bool = False  # It is a step on the way to an answer, such as a call to a tool, and no fault.


def document_names(contexts: Sequence[str] | None, ids: Sequence[str] | None) -> list[str]:
    """The names by which suspects, the Documents page and filters know the contexts: ids, or else hashes.

    Ids that do not pair up with the contexts, as when several passages come from one document, are the
    names by themselves. A name may repeat, and a blank context has an empty one.
    """
    return list(ids) if ids else [_hashed(context) for context in contexts or ()]


def _hashed(context: str) -> str:
    text = " ".join(context.split())
    return text and HASH_PREFIX + blake2b(text.encode(), digest_size=6).hexdigest()
