"""The interface that every evaluator implements."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

from monitor.events.event import Event
from monitor.judges.judgement import Words


@dataclass(frozen=True, slots=True)
class Assessment:
    evaluator: str
    version: str
    scores: Mapping[str, float | None]  # From 0 to 1. None where the metric does not apply, or failed.
    metadata: Mapping[str, Any] = field(default_factory=dict)  # Anything that JSON can hold.
    failures: Mapping[str, str] = field(default_factory=dict)  # Metric to why it failed.


@dataclass(frozen=True, slots=True)
class Verdict:
    """What the evaluator `verdict` said of one event."""

    model: str
    labels: dict[str, int]  # By dimension: 1 for good and 0 for bad. Those that do not apply are left out.
    reason: str
    unsupported: tuple[Words, ...]

    @classmethod
    def of(cls, assessment: Assessment) -> Self:
        """The assessment must not have failed."""
        said = assessment.metadata
        labels = {name: round(score) for name, score in assessment.scores.items() if score is not None}
        return cls(
            said["model"], labels, said["reason"], tuple(Words(**each) for each in said["unsupported"])
        )


class Evaluator(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str:
        """Changes whenever the same event might get another score."""

    @property
    def metrics(self) -> Mapping[str, str | None]:
        """Each metric, and the dimension whose labels it should agree with, if there is one."""

    async def assess(self, event: Event) -> Assessment:
        """Runs on the event loop, for many events at once. An exception makes a missing assessment."""


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
