"""The cause and the suspects of a fall. They are pointers for a person, and decide no alert."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlite_utils import Database

from monitor.analysis.diagnosis.attribution import Culprit, Timeline, culprits
from monitor.analysis.diagnosis.candidates import Candidate, as_groups, candidates
from monitor.analysis.diagnosis.cause import FEWEST_QUESTIONS, Shift, cause_of, compared, most_harmed, shifts
from monitor.analysis.diagnosis.findings import Cause, Part, thinned
from monitor.analysis.diagnosis.traffic_sample import (
    FAILED_RETRIEVALS,
    RATES,
    REFUSALS,
    Basis,
    Mask,
    Periods,
    TrafficSample,
    sample_labels,
    sample_scores,
)
from monitor.analysis.incidents import incidents_of
from monitor.analysis.results import Alert
from monitor.config import Settings, seconds
from monitor.events.event import CONTEXT_RELEVANCE, DIMENSIONS
from monitor.store import browsing
from monitor.store.analysis import baselines
from monitor.times import Period, without

_FALSE_SUSPECTS = 0.05  # The share of falls without a culprit in which one may be named.
_MOST_SUSPECTS = 5
_EXAMPLES = 60
_SIGNALS = {
    "refusal_rate": REFUSALS,
    "failed_retrieval_rate": FAILED_RETRIEVALS,
    "identical_contexts_rate": CONTEXT_RELEVANCE,
}
EXPLANATIONS: dict[Cause, str] = {
    "retrieval": "The contexts hold what is needed less often. Look at the index and the retriever.",
    "generation": "Answers got worse even where the contexts were good. Look at the model and its prompt.",
    "both": "The contexts got worse, and so did the answers that had good ones.",
    "unclear": "The judges' scores did not clearly fall, on contexts or on answers.",
}
_TOO_FEW = f"There are under {FEWEST_QUESTIONS} distinct questions to compare, before it or during it."


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnosis:
    """Private values in `suspects` and `changes` are left out, until `findings.with_values` reads them."""

    cause: Cause
    explanation: str
    signal: str  # What `changes` measure: a dimension, "refusals" or "failed_retrievals".
    basis: Basis = "scores"
    baseline_period: Period | None = None  # What the two samples span.
    period: Period | None = None
    shifts: tuple[Shift, ...] = ()
    looked_at: int = 0
    suspects: tuple[Part, ...] = ()  # Best first.
    changes: tuple[Part, ...] = ()  # The suspects, then the others with the largest part first.


def diagnose(
    db: Database, settings: Settings, alert: Alert, period: Period, beside: Sequence[Alert] = ()
) -> Diagnosis:
    """Compares what `alert` watches during `period` with its baseline. `beside` are its incident's alerts."""
    alerts = [alert, *beside]
    periods = _periods(db, settings, alert.app, min(each.id for each in alerts), period)
    dimensions = dict.fromkeys([*DIMENSIONS, *filter(None, [alert.dimension])])
    names = {each.name for each in alerts if each.dimension == alert.dimension}
    confirmed = "RagQualityRegressed" in names
    alpha = _FALSE_SUSPECTS / (1 + confirmed)
    step = settings.analysis.round_seconds
    sample = sample_scores(db, alert.app, periods, dimensions, alert.segment, step)
    found = _diagnosis(db, settings, alert, sample, alpha)
    if confirmed and not (found.suspects and len(names - {"RagGoldStale", "RagJudgeDegraded"}) > 1):
        by_labels = _diagnosis(db, settings, alert, sample_labels(db, alert.app, periods, dimensions), alpha)
        if by_labels.suspects or (found.cause == "unclear" and not found.suspects and by_labels.period):
            found = by_labels
    # Identical contexts need not lower any score.
    if found.cause == "unclear" and any(each.name == "RagRetrievalFailing" for each in alerts):
        return replace(found, cause="retrieval", explanation=EXPLANATIONS["retrieval"])
    return found


def _periods(db: Database, settings: Settings, app: str, first_alert: int, during: Period) -> Periods:
    """Normal is the baseline then in force, or else the time before the fall, less other incidents."""
    onset = math.nextafter(during[0], -math.inf)
    troubled = [
        (each.began_at, each.ended_at)
        for each in incidents_of(db, settings.analysis, app)
        if each.ended_at is not None and each.ended_at < onset
    ]
    normal = (onset - seconds(settings.analysis.longest_window), onset)
    for each in baselines.versions(db):
        period = (each.start, min(each.end, onset))
        in_force = each.app == app and each.last_alert < first_alert
        if in_force and len(browsing.latest_seqs(db, app, period, FEWEST_QUESTIONS)) == FEWEST_QUESTIONS:
            normal = period
    # A baseline that was accepted as the new normal lies within an incident.
    before = without(normal, [each for each in troubled if each[0] > normal[0]])
    return Periods(before, without((math.nextafter(normal[1], math.inf), onset), troubled), during)


def _diagnosis(
    db: Database, settings: Settings, alert: Alert, sample: TrafficSample, alpha: float
) -> Diagnosis:
    signal = alert.dimension or _SIGNALS.get(alert.measure) or most_harmed(sample)
    now, then = sample.mean(signal, sample.during), sample.mean(signal, sample.before)
    # Labels that are held to a target, and failures past what is ever usual, need no traffic before them.
    usual = then.value if then else alert.baseline if sample.basis == "labels" or signal in RATES else None
    moved = tuple(shifts(sample, sample.before, sample.during & sample.in_segment(alert.segment)))
    if not moved and (not now or now.questions < FEWEST_QUESTIONS or usual is None):
        return Diagnosis(cause="unclear", explanation=_TOO_FEW, signal=signal)
    found = candidates(db, sample, settings.analysis.segment_by)
    blamed = _blamed(sample, signal, usual, found, alpha) if found and usual is not None else []
    if blamed and cause_of(moved) == "unclear":  # A small part can collapse and hardly move the whole.
        inside = _mask(sample, found[blamed[0].group])
        own_past = compared(sample, signal, sample.before & inside, sample.during & inside)
        past = sample.before & inside if own_past and own_past[2] else sample.before & ~inside
        moved = tuple(shifts(sample, past, sample.during & inside)) or moved
    cause = cause_of(moved)
    if cause == "unclear" and (blamed or sample.basis == "labels"):
        cause = "retrieval" if signal in (CONTEXT_RELEVANCE, FAILED_RETRIEVALS) else "generation"
    suspects = [
        replace(
            _part(sample, signal, usual, found[each.group], settings, harmed=True),
            pattern=each.pattern,
            p_value=each.p_value,
            twin=each.twin,
        )
        for each in blamed
    ]
    whole = compared(sample, signal, sample.before, sample.during)
    others = [
        _part(sample, signal, usual, each, settings, harmed=bool(suspects or (whole and whole[2])))
        for index, each in enumerate(found)
        if each.listed and not any(_covers(found[one.group], each) for one in blamed)
    ]
    return Diagnosis(
        cause=cause,
        explanation=EXPLANATIONS[cause],
        signal=signal,
        basis=sample.basis,
        baseline_period=sample.span(sample.before),
        period=sample.span(sample.during),
        shifts=moved,
        looked_at=len(found),
        suspects=tuple(suspects),
        changes=(
            *suspects,
            *sorted(others, key=lambda each: (-(each.part or 0), each.share_before - each.share)),
        ),
    )


def _blamed(
    sample: TrafficSample, signal: str, usual: float, found: Sequence[Candidate], alpha: float
) -> list[Culprit]:
    known = ~np.isnan(values := sample.signals[signal])
    harm, usual = (values, usual) if signal in RATES else (1 - values, 1 - usual)
    groups = as_groups(found, sample, of_retrieval=signal in (CONTEXT_RELEVANCE, *RATES))
    ranked = culprits(
        Timeline(harm[known], sample.before[known], sample.during[known], usual),
        replace(groups, members=groups.members[:, known]),
        alpha,
    )
    kept: list[Culprit] = []
    for each in ranked:
        if not any(_covers(found[other.group], found[each.group]) for other in kept):
            kept.append(each)
    return kept[:_MOST_SUSPECTS]


def _covers(one: Candidate, other: Candidate) -> bool:
    """Whether naming both would say the same twice. Topics lie within one another."""
    return one is other or (one.kind == other.kind == "topic" and not set(one.rows).isdisjoint(other.rows))


def _mask(sample: TrafficSample, candidate: Candidate) -> Mask:
    return np.bincount(candidate.rows, minlength=len(sample.rows)) > 0


def _part(
    sample: TrafficSample,
    signal: str,
    usual: float | None,
    of: Candidate,
    settings: Settings,
    *,
    harmed: bool,
) -> Part:
    inside, values = _mask(sample, of), sample.signals[signal]
    known = ~np.isnan(values)

    def excess(period: Mask, within: Mask) -> float:
        """What these events add to the period's mean, beyond the usual. It sums over groups."""
        total = sample.weights[known & period].sum()
        return float(((values - (usual or 0)) * sample.weights)[known & period & within].sum() / (total or 1))

    whole = excess(sample.during, known)
    harmed = harmed and usual is not None and (whole > 0 if signal in RATES else whole < 0)
    before, during = (sample.mean(signal, inside & each) for each in (sample.before, sample.during))
    private = of.kind == "topic" or (of.kind == "segment" and of.key not in settings.analysis.segment_by)
    recent_first = sorted(of.rows, key=lambda row: not sample.during[row]) if private else []
    outside = np.flatnonzero(~inside).tolist() if of.kind == "topic" else []
    events = int((inside & sample.during).sum())
    own, others = (
        tuple(sample.rows[row].seq for row in rows)
        for rows in (recent_first[: max(_EXAMPLES, events)], outside)
    )
    return Part(
        kind=of.kind,
        key=of.key,
        value=None if private else of.value,
        share_before=sample.share(inside, sample.before),
        share=sample.share(inside, sample.during),
        before=before.value if before else None,
        during=during.value if during else None,
        events=events,
        part=(excess(sample.during, inside) - excess(sample.before, inside)) / whole if harmed else None,
        seqs=(own if of.kind == "topic" else thinned(own), thinned(others)),
    )
