"""The daemon's live status, which HTTP routes read. Values are replaced whole, on the event loop."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from monitor.analysis.diagnosis.findings import Finding
from monitor.analysis.results import AlertKey
from monitor.analysis.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Delivery:
    """How sending to one destination has gone since the daemon started."""

    delivered_at: float | None = None
    failed_at: float | None = None
    error: str | None = None  # The last one. It never holds the URL.
    failing: bool = False


@dataclass(slots=True)
class LiveStatus:
    problems: dict[str, str] = field(default_factory=dict)  # By part. Ready means that there are none.
    evaluators_problem: str | None = None  # The daemon is ready all the same.
    snapshot: Snapshot | None = None
    findings: Mapping[AlertKey, Finding] = field(default_factory=dict)  # For the alerts that fire.
    counts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # By app, then outcome.
    lag: Mapping[str, int] = field(default_factory=dict)
    pending: int = 0
    oldest_pending: float | None = None  # When the oldest waiting event arrived.
    sampling_probability: float = 1.0
    catching_up: bool = True
    watermark: float | None = None
    device: str | None = None
    judge_versions: Mapping[str, str] = field(default_factory=dict)
    last_success: dict[str, float] = field(default_factory=dict)  # By task.
    deliveries: dict[str, Delivery] = field(default_factory=dict)  # By destination.

    def set_problem(self, part: str, problem: str | None) -> None:
        if problem:
            self.problems[part] = problem
        else:
            self.problems.pop(part, None)
