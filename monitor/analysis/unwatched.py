"""Whatever could collapse without anyone being paged, and why."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from monitor.analysis.results import ALL_TRAFFIC, AlertState, Estimate
from monitor.config import seconds

Reason = Literal["no_place", "no_baseline", "no_scores", "mixed_scores", "late", "backlog", "failed"]

_LEAST_COVERAGE = 0.1


@dataclass(frozen=True, slots=True, kw_only=True)
class Unwatched:
    app: str
    dimension: str | None = None
    segment: str = ALL_TRAFFIC
    reason: Reason
    description: str

    @property
    def subject(self) -> str:
        return ", ".join(filter(None, (self.app, self.dimension, self.segment)))


def refused_apps(records: Mapping[str, int]) -> Iterator[Unwatched]:
    for app, count in records.items():
        yield Unwatched(
            app=app,
            reason="no_place",
            description=f"{count:,} of its records were rejected, as source.max_apps is reached. Raise that, "
            "or free a place with `rag-monitor app remove`. Then run `rag-monitor rejects retry`.",
        )


def after_failure(app: str, error: Exception) -> tuple[Unwatched, ...]:
    # The error's message is left out, as it may quote an event.
    why = f"Its analysis failed with {type(error).__name__}, and is being retried. The log has the details."
    return (Unwatched(app=app, reason="failed", description=why),)


def of_app(app: str, states: Sequence[AlertState], estimates: Sequence[Estimate]) -> Iterator[Unwatched]:
    """An app and its dimensions, going by the page that needs no labels."""
    collapse = [each for each in states if each.name == "RagQualityCollapsed" and not each.segment]
    if not any(each.armed for each in collapse):
        wanted = collapse[0].waiting_for if collapse else "its first events to be scored and analysed"
        yield Unwatched(app=app, reason="no_baseline", description=f"It waits for {wanted}.")
        return
    whole = [each for each in estimates if not each.segment]
    latest = min((each.window for each in whole), key=seconds, default=None)
    coverage = {each.dimension: each.coverage for each in whole if each.window == latest}
    for state in collapse:
        dimension = state.dimension
        if dimension and not state.armed:
            description = f"It waits for {state.waiting_for}."
            yield Unwatched(app=app, dimension=dimension, reason="no_baseline", description=description)
        elif dimension and latest and (coverage.get(dimension) or 0) < _LEAST_COVERAGE:
            description = f"Few or none of the answers of the last {latest} got a score."
            yield Unwatched(app=app, dimension=dimension, reason="no_scores", description=description)
    if any(each.held and each.severity == "critical" for each in states):
        description = "A page is held back until its backlog is analysed, as the trouble may be over."
        yield Unwatched(app=app, reason="backlog", description=description)
