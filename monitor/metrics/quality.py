"""Metrics of estimates, baselines, labels, drift and alerts. What does not exist is left out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from prometheus_client.core import Metric

from monitor.analysis.snapshot import Snapshot
from monitor.metrics.families import gauge

_Item = TypeVar("_Item")
_Gauge = tuple[str, str, Callable[[_Item], float | None]]
_DRIFT_SEVERITIES = ("none", "low", "medium", "high")
_WINDOW = ("app", "window", "segment")
_ESTIMATE = (*_WINDOW, "dimension")
_ALERT = ("alert", "app", "dimension", "segment", "severity")


def quality_families(snapshot: Snapshot) -> Iterator[Metric]:
    for part in (_estimates, _traffic, _baselines, _labels, _drift, _alerts):
        yield from (family for family in part(snapshot) if family.samples)


def _gauges(items: Mapping[Any, _Item], labels: Sequence[str], *gauges: _Gauge[_Item]) -> Iterator[Metric]:
    """Several gauges that are read from the same items, whose keys are the values of `labels`."""
    for name, documentation, read in gauges:
        yield gauge(name, documentation, {key: read(item) for key, item in items.items()}, *labels)


def _estimates(snapshot: Snapshot) -> Iterator[Metric]:
    estimates = {(e.app, e.window, e.segment, e.dimension): e for e in snapshot.estimates}
    yield from _gauges(
        estimates,
        _ESTIMATE,
        ("quality_estimate", "The share of good answers.", lambda e: None if e.basis == "none" else e.value),
        ("quality_ci_low", "The lower bound of that share.", lambda e: e.low),
        ("quality_ci_high", "The upper bound of that share.", lambda e: e.high),
        ("quality_labels", "The labels behind the estimate.", lambda e: e.labels),
        ("quality_verdicts", "The LLM's verdicts behind it.", lambda e: e.llm.verdicts if e.llm else None),
        ("quality_events", "The window's events with a score.", lambda e: e.events),
        ("judge_mean_score", "The judge's mean score, not corrected by labels.", lambda e: e.judge_mean),
        ("judge_coverage_ratio", "The share of events that got a valid score.", lambda e: e.coverage),
    )
    yield from _gauges(
        {key: e.labels_only for key, e in estimates.items() if e.labels_only},
        _ESTIMATE,
        ("quality_labels_only_ci_low", "Its lower bound from labels alone.", lambda rate: rate.low),
        ("quality_labels_only_ci_high", "Its upper bound from labels alone.", lambda rate: rate.high),
    )
    agreed = {key: e.llm.agreement for key, e in estimates.items() if e.llm}
    documentation = "The share of its labels that the LLM agrees with."
    yield gauge("quality_llm_agreement_ratio", documentation, agreed, *_ESTIMATE)
    low = {key: e.bottom_decile for key, e in estimates.items()}
    yield gauge("judge_bottom_decile_score", "The score that a tenth of events lie under.", low, *_ESTIMATE)
    bases = {(*key, e.basis, e.method): 1 for key, e in estimates.items()}
    yield gauge("quality_info", "What the estimate rests on.", bases, *_ESTIMATE, "basis", "method")


def _traffic(snapshot: Snapshot) -> Iterator[Metric]:
    refused = {(e.app, e.window, e.segment): e.refusal_rate for e in snapshot.estimates}
    yield gauge("refusal_ratio", "The share of questions that were refused.", refused, *_WINDOW)
    answered = {
        (e.app, e.window, e.segment): share[0]
        for e in snapshot.estimates
        if e.basis != "none" and (share := e.answered_faithfully)
    }
    documentation = "The share of all questions that got a faithful answer."
    yield gauge("answered_faithfully_ratio", documentation, answered, *_WINDOW)
    yield from _gauges(
        {(r.app, r.window, r.segment): r for r in snapshot.reported},
        _WINDOW,
        ("feedback_ratio", "The mean of users' feedback, from 0 to 1.", lambda r: r.feedback),
        ("feedback_events", "The window's events with feedback.", lambda r: r.feedback_events or None),
        ("answer_latency_median_seconds", "The median latency of answers.", lambda r: r.latency_median),
        ("answer_latency_p95_seconds", "The latency that 95% of answers keep to.", lambda r: r.latency_p95),
        ("answer_mean_cost", "The mean cost of an answer, in the events' own unit.", lambda r: r.cost_mean),
    )


def _baselines(snapshot: Snapshot) -> Iterator[Metric]:
    yield from _gauges(
        {each.app: each.period for each in snapshot.baselines if each.period},
        ["app"],
        ("baseline_version", "The version of the baseline in force.", lambda period: period.version),
        ("baseline_provisional", "1 while the baseline still grows.", lambda period: period.provisional),
    )
    norms = {(each.app, norm.dimension): norm for each in snapshot.baselines for norm in each.norms}
    rates = {key: norm.rate.value for key, norm in norms.items() if norm.rate}
    documentation = "The target, or the baseline's share of good answers."
    yield gauge("baseline_quality", documentation, rates, "app", "dimension")
    yield from _gauges(
        norms,
        ["app", "dimension"],
        ("baseline_judge_mean_score", "The judge's mean score in the baseline.", lambda n: n.judge_mean),
        ("baseline_bottom_decile_score", "The bottom decile in the baseline.", lambda n: n.bottom_decile),
    )


def _labels(snapshot: Snapshot) -> Iterator[Metric]:
    yield from _gauges(
        {each.app: each for each in snapshot.labels},
        ["app"],
        ("gold_version", "Grows with each label that is given or taken back.", lambda h: h.gold_version),
        ("label_queue_events", "Drawn events that wait for a label.", lambda h: h.queue.unlabelled),
    )
    health = {(app.app, each.dimension): each for app in snapshot.labels for each in app.dimensions}
    labels, kinds = ("app", "dimension"), ("live", "older", "reference")
    counts = {(*key, kind): getattr(each, kind) for key, each in health.items() for kind in kinds}
    yield gauge("labelled_events", "Events with a label that may enter estimates.", counts, *labels, "kind")
    kappas = {key: each.agreement.kappa for key, each in health.items() if each.agreement}
    yield gauge("label_kappa", "How well annotators agree beyond chance.", kappas, *labels)
    yield from _gauges(
        health,
        labels,
        ("label_newest_timestamp_seconds", "When the newest label arrived.", lambda h: h.newest_label_at),
        ("label_ties", "Events on which annotators are split.", lambda h: h.ties),
    )


def _drift(snapshot: Snapshot) -> Iterator[Metric]:
    checked = {each.app: each for each in snapshot.drift if not each.waiting_for}
    yield from _gauges(
        checked,
        ["app"],
        ("drift_kl", "KL divergence of the latest queries from the baseline's.", lambda d: d.kl),
        ("drift_kl_threshold", "What that stays under without drift.", lambda d: d.kl_threshold),
        ("drift_ks_p_value", "The Bonferroni-corrected p-value of the KS tests.", lambda d: d.ks_p_value),
        ("drift_p_value", "The p-value of all drift tests together.", lambda d: d.p_value),
        ("drift_topic_ratio", "The share of queries that new and grown topics gained.", lambda d: d.share),
    )
    severities = {app: _DRIFT_SEVERITIES.index(each.severity) for app, each in checked.items()}
    yield gauge("drift_severity", "0 for no drift, then 1 to 3 for low to high.", severities, "app")


def _alerts(snapshot: Snapshot) -> Iterator[Metric]:
    states = {(*state.key, state.severity): state for state in snapshot.exported_states}
    yield from _gauges(
        states,
        _ALERT,
        ("alert_firing", "1 while the alert fires.", lambda s: s.firing and not s.held),
        ("alert_armed", "1 if the alert has the data that it needs to fire.", lambda s: s.armed),
        ("alert_evidence_ratio", "How near it is to firing, which it does at 1.", lambda s: s.evidence),
    )
    models = {(*key, s.model): 1 for key, s in states.items() if s.model}
    yield gauge("alert_model_info", "The LLM on whose verdicts the alert rests.", models, *_ALERT, "model")
    yield from _gauges(
        {(*key, s.measure): s for key, s in states.items() if s.firing and not s.held},
        [*_ALERT, "measure"],
        ("alert_value", "What a firing alert measures now.", lambda s: s.value),
        ("alert_baseline", "What that should be.", lambda s: s.baseline),
    )
    unwatched = {(e.app, e.dimension, e.segment, e.reason): 1 for e in snapshot.unwatched}
    documentation = "1 for an app, dimension or segment whose fall would not page now."
    yield gauge("unwatched", documentation, unwatched, "app", "dimension", "segment", "reason")
