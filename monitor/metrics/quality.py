"""Metrics of estimates, baselines, labels, drift and alerts. What does not exist is left out."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from prometheus_client.core import GaugeMetricFamily, Metric

from monitor.analysis.reported import Reported
from monitor.analysis.results import AlertState, Estimate
from monitor.analysis.snapshot import Snapshot

_Item = TypeVar("_Item")
_Gauge = tuple[str, str, Callable[[_Item], float | None]]
_DRIFT_SEVERITIES = ("none", "low", "medium", "high")


def quality_families(snapshot: Snapshot) -> Iterator[Metric]:
    yield from _estimates(snapshot)
    yield from _traffic(snapshot)
    yield from _reported(snapshot)
    yield from _baselines(snapshot)
    yield from _labels(snapshot)
    yield from _drift(snapshot)
    yield from _alerts(snapshot)
    yield from _unwatched(snapshot)


def _gauges(items: Iterable[tuple[Mapping[str, str], _Item]], *gauges: _Gauge[_Item]) -> Iterator[Metric]:
    items = list(items)
    for name, documentation, read in gauges:
        family = GaugeMetricFamily(f"rag_{name}", documentation)
        for labels, item in items:
            if (value := read(item)) is not None:
                family.add_sample(family.name, dict(labels), float(value))
        if family.samples:
            yield family


def _window(estimate: Estimate | Reported) -> dict[str, str]:
    return {"app": estimate.app, "window": estimate.window, "segment": estimate.segment}


def _estimates(snapshot: Snapshot) -> Iterator[Metric]:
    items = [(_window(each) | {"dimension": each.dimension}, each) for each in snapshot.estimates]
    yield from _gauges(
        items,
        ("quality_estimate", "The share of good answers.", lambda e: None if e.basis == "none" else e.value),
        ("quality_ci_low", "The lower bound of that share.", lambda e: e.low),
        ("quality_ci_high", "The upper bound of that share.", lambda e: e.high),
        (
            "quality_labels_only_ci_low",
            "Its lower bound from labels alone.",
            lambda e: e.labels_only.low if e.labels_only else None,
        ),
        (
            "quality_labels_only_ci_high",
            "Its upper bound from labels alone.",
            lambda e: e.labels_only.high if e.labels_only else None,
        ),
        ("quality_labels", "The labels behind the estimate.", lambda e: e.labels),
        ("quality_verdicts", "The LLM's verdicts behind it.", lambda e: e.llm.verdicts if e.llm else None),
        (
            "quality_llm_agreement_ratio",
            "The share of its labels that the LLM agrees with.",
            lambda e: e.llm.agreement if e.llm else None,
        ),
        ("quality_events", "The window's events with a score.", lambda e: e.events),
        ("judge_mean_score", "The judge's mean score, not corrected by labels.", lambda e: e.judge_mean),
        (
            "judge_bottom_decile_score",
            "The score that a tenth of events lie under.",
            lambda e: e.bottom_decile,
        ),
        ("judge_coverage_ratio", "The share of events that got a valid score.", lambda e: e.coverage),
    )
    yield from _gauges(
        [(labels | {"basis": each.basis, "method": each.method}, each) for labels, each in items],
        ("quality_info", "What the estimate rests on.", lambda _: 1),
    )


def _traffic(snapshot: Snapshot) -> Iterator[Metric]:
    once = {(each.app, each.window, each.segment): each for each in snapshot.estimates}
    yield from _gauges(
        [(_window(each), each) for each in once.values()],
        ("refusal_ratio", "The share of questions that were refused.", lambda e: e.refusal_rate),
    )
    answered = ((each, each.answered_faithfully) for each in snapshot.estimates if each.basis != "none")
    yield from _gauges(
        [(_window(each), share) for each, share in answered if share],
        (
            "answered_faithfully_ratio",
            "The share of all questions that got a faithful answer.",
            lambda s: s[0],
        ),
    )


def _reported(snapshot: Snapshot) -> Iterator[Metric]:
    yield from _gauges(
        [(_window(each), each) for each in snapshot.reported],
        ("feedback_ratio", "The mean of users' feedback, from 0 to 1.", lambda r: r.feedback),
        ("feedback_events", "The window's events with feedback.", lambda r: r.feedback_events or None),
        ("answer_latency_median_seconds", "The median latency of answers.", lambda r: r.latency_median),
        ("answer_latency_p95_seconds", "The latency that 95% of answers keep to.", lambda r: r.latency_p95),
        ("answer_mean_cost", "The mean cost of an answer, in the events' own unit.", lambda r: r.cost_mean),
    )


def _baselines(snapshot: Snapshot) -> Iterator[Metric]:
    yield from _gauges(
        [({"app": each.app}, each.period) for each in snapshot.baselines if each.period],
        ("baseline_version", "The version of the baseline in force.", lambda period: period.version),
        ("baseline_provisional", "1 while the baseline still grows.", lambda period: period.provisional),
    )
    yield from _gauges(
        [
            ({"app": each.app, "dimension": norm.dimension}, norm)
            for each in snapshot.baselines
            for norm in each.norms
        ],
        (
            "baseline_quality",
            "The target, or the baseline's share of good answers.",
            lambda n: n.rate.value if n.rate else None,
        ),
        ("baseline_judge_mean_score", "The judge's mean score in the baseline.", lambda n: n.judge_mean),
        ("baseline_bottom_decile_score", "The bottom decile in the baseline.", lambda n: n.bottom_decile),
    )


def _labels(snapshot: Snapshot) -> Iterator[Metric]:
    yield from _gauges(
        [({"app": each.app}, each) for each in snapshot.labels],
        ("gold_version", "Grows with each label that is given or taken back.", lambda h: h.gold_version),
        ("label_queue_events", "Drawn events that wait for a label.", lambda h: h.queue.unlabelled),
    )
    items = [
        ({"app": app.app, "dimension": each.dimension}, each)
        for app in snapshot.labels
        for each in app.dimensions
    ]
    yield from _gauges(
        [
            (labels | {"kind": kind}, getattr(each, kind))
            for labels, each in items
            for kind in ("live", "older", "reference")
        ],
        ("labelled_events", "Events with a label that may enter estimates.", lambda count: count),
    )
    yield from _gauges(
        items,
        ("label_newest_timestamp_seconds", "When the newest label arrived.", lambda h: h.newest_label_at),
        (
            "label_kappa",
            "How well annotators agree beyond chance.",
            lambda h: h.agreement.kappa if h.agreement else None,
        ),
        ("label_ties", "Events on which annotators are split.", lambda h: h.ties),
    )


def _drift(snapshot: Snapshot) -> Iterator[Metric]:
    yield from _gauges(
        [({"app": each.app}, each) for each in snapshot.drift if not each.waiting_for],
        ("drift_kl", "KL divergence of the latest queries from the baseline's.", lambda d: d.kl),
        ("drift_kl_threshold", "What that stays under without drift.", lambda d: d.kl_threshold),
        ("drift_ks_p_value", "The Bonferroni-corrected p-value of the KS tests.", lambda d: d.ks_p_value),
        ("drift_p_value", "The p-value of all drift tests together.", lambda d: d.p_value),
        ("drift_topic_ratio", "The share of queries that new and grown topics gained.", lambda d: d.share),
        (
            "drift_severity",
            "0 for no drift, then 1 to 3 for low to high.",
            lambda d: _DRIFT_SEVERITIES.index(d.severity),
        ),
    )


def _unwatched(snapshot: Snapshot) -> Iterator[Metric]:
    yield from _gauges(
        [
            ({"app": e.app, "dimension": e.dimension or "", "segment": e.segment, "reason": e.reason}, e)
            for e in snapshot.unwatched
        ],
        ("unwatched", "1 for an app, dimension or segment whose fall would not page now.", lambda _: 1),
    )


def _alerts(snapshot: Snapshot) -> Iterator[Metric]:
    def firing(state: AlertState) -> bool:
        return state.firing and not state.held

    items = [
        (
            {
                "alert": state.name,
                "app": state.app,
                "dimension": state.dimension or "",
                "segment": state.segment,
                "severity": state.severity,
            },
            state,
        )
        for state in snapshot.exported_states
    ]
    yield from _gauges(
        items,
        ("alert_firing", "1 while the alert fires.", firing),
        ("alert_armed", "1 if the alert has the data that it needs to fire.", lambda state: state.armed),
        (
            "alert_evidence_ratio",
            "How near it is to firing, which it does at 1.",
            lambda state: state.evidence,
        ),
    )
    yield from _gauges(
        [(labels | {"model": state.model}, state) for labels, state in items if state.model],
        ("alert_model_info", "The LLM on whose verdicts the alert rests.", lambda _: 1),
    )
    yield from _gauges(
        [(labels | {"measure": state.measure}, state) for labels, state in items if firing(state)],
        ("alert_value", "What a firing alert measures now.", lambda state: state.value),
        ("alert_baseline", "What that should be.", lambda state: state.baseline),
    )
