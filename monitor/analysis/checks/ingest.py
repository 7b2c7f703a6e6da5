"""The checks on unreadable or missing records."""

from collections.abc import Iterator, Sequence

from monitor.analysis.results import AlertState
from monitor.times import DAY

MAPPING, SILENT = "RagMappingBroken", "RagIngestSilent"
LATEST_RECORDS = 100
_FEWEST_RECORDS = 20
_BROKEN_SHARE, _RESOLVED_SHARE = 0.5, 0.25
_BEYOND_USUAL_GAP = 1.5
_LONGEST_SILENCE = 4 * DAY


def mapping(
    app: str, rejects: Sequence[float], events: Sequence[tuple[float, float, bool]], *, firing: bool
) -> Iterator[AlertState]:
    """Takes the latest rejects' times, and each latest event's time, probability and lack of contexts."""
    # Both lists are cut off, so they are compared over the time that both cover.
    arrivals = ([time for time, _, _ in events], rejects)
    since = max((min(times) for times in arrivals if len(times) == LATEST_RECORDS), default=0.0)
    read = sum(1 / probability for time, probability, _ in events if time >= since)
    rejected = sum(time >= since for time in rejects)
    missing = sum(lacks_contexts for _, _, lacks_contexts in events)
    for measure, part, whole in (
        ("rejected_share", rejected, rejected + read),
        ("missing_contexts_share", missing, len(events)),
    ):
        share = part / whole if whole >= _FEWEST_RECORDS else None
        yield AlertState(
            name=MAPPING,
            app=app,
            measure=measure,
            value=share,
            evidence=min(1.0, (share or 0) / _BROKEN_SHARE),
            firing=(share or 0) >= (_RESOLVED_SHARE if firing else _BROKEN_SHARE),
            waiting_for=f"{_FEWEST_RECORDS} records within a day" if share is None else None,
        )


def silence(app: str, since: float, now: float, least: float, usual_gap: float) -> AlertState:
    allowed = max(least, min(_BEYOND_USUAL_GAP * usual_gap, _LONGEST_SILENCE))
    return AlertState(
        name=SILENT,
        app=app,
        measure="silent_seconds",
        value=now - since,
        baseline=allowed,
        onset=since,
        evidence=min(1.0, (now - since) / allowed),
        firing=now - since >= allowed,
    )
