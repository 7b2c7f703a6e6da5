"""Metrics of reading, queueing and scoring records."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from monitor.events.event import DEFAULT_APP
from monitor.judges.judgement import Judgement
from monitor.metrics.incidents import incident_families
from monitor.metrics.quality import quality_families
from monitor.metrics.status import LiveStatus
from monitor.store.intake.counts import OUTCOMES
from monitor.times import clock

BATCH_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_IRREGULARITIES = {
    "late": "Events that came after their time had been analysed.",
    "future": "Events dated in the future, which were given the time at which they came.",
    "lost": "Records that Kafka deleted, by retention or with their topic, before they were read.",
    "retried": "Rejected records that were queued again, and so have a second outcome.",
    "redelivered": "Further reports of workers on a record that was already counted, which were dropped.",
    "other_judge": "Events that a worker scored with another judge than the active one.",
    "feedback": "Records that held only feedback on an event, and so have no outcome.",
    "step": "Records of a step that gives no answer, such as a call to a tool, which have no outcome.",
    "rejected_label": "Records of the labels topic that could not be read.",
}


class ScoringMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        scores = Histogram(
            "rag_judge_score",
            "The judges' raw scores, not corrected by labels.",
            ["app", "dimension"],
            buckets=[tenths / 10 for tenths in range(1, 11)],
            registry=registry,
        )
        self._scores_of = cache(scores.labels)
        self.batch_seconds = Histogram(
            "rag_batch_duration_seconds",
            "The time in which the judges scored one batch.",
            buckets=BATCH_BUCKETS,
            registry=registry,
        )

    def observe(self, app: str, judgement: Judgement) -> None:
        for dimension, score in judgement.scores.items():
            histogram = self._scores_of(app, dimension)
            if score.value is not None:
                histogram.observe(score.value)


class StatusCollector:
    """Reads memory alone, so that a scrape never waits for the judges or the database."""

    def __init__(self, status: LiveStatus, configured_apps: Mapping[str, str]) -> None:
        self._status = status
        self._apps = set(configured_apps.values()) or {DEFAULT_APP}
        self._version = version("rag-monitor")

    def collect(self) -> Iterator[Metric]:
        status = self._status
        yield from self._counters()
        yield from self._gauges()
        yield by_label("rag_consumer_lag_records", "Records not yet read.", "stream", status.lag)
        yield by_label(
            "rag_last_success_timestamp_seconds", "When each task last did work.", "task", status.last_success
        )
        yield by_label("rag_build_info", "The version of rag-monitor.", "version", {self._version: 1})
        devices = {status.device: 1} if status.device else {}
        yield by_label("rag_device_info", "Where the judges run.", "device", devices)
        judges = GaugeMetricFamily("rag_judge_info", "The active judges.", labels=["dimension", "version"])
        for labels in status.judge_versions.items():
            judges.add_metric(labels, 1)
        yield judges
        yield from self._deliveries()
        yield from incident_families(status.findings)
        if status.snapshot:
            yield from quality_families(status.snapshot)

    def _counters(self) -> Iterator[Metric]:
        counts = {
            app: self._status.counts.get(app, {}) for app in sorted({*self._apps, *self._status.counts})
        }
        records = CounterMetricFamily("rag_records", "What became of the records.", labels=["app", "outcome"])
        for app, by_outcome in counts.items():
            for outcome in OUTCOMES:
                records.add_metric([app, outcome], by_outcome.get(outcome, 0))
        yield records
        for name, documentation in _IRREGULARITIES.items():
            family = CounterMetricFamily(f"rag_{name}_records", documentation, labels=["app"])
            for app, by_outcome in counts.items():
                family.add_metric([app], by_outcome.get(name, 0))
            yield family

    def _deliveries(self) -> Iterator[Metric]:
        deliveries = self._status.deliveries
        up = {name: not each.failing for name, each in deliveries.items()}
        yield by_label("rag_delivery_up", "0 while the last attempt has failed.", "destination", up)
        errors = GaugeMetricFamily(
            "rag_delivery_last_error_timestamp_seconds",
            "When sending last failed, and how.",
            labels=["destination", "error"],
        )
        for name, each in deliveries.items():
            if each.error and each.failed_at:
                errors.add_metric([name, each.error.partition(":")[0]], each.failed_at)
        yield errors

    def _gauges(self) -> Iterator[Metric]:
        status = self._status
        waited = max(0.0, clock.now() - status.oldest_pending) if status.oldest_pending else 0.0
        for name, documentation, value in [
            ("ready", "1 while /readyz answers 200.", not status.problems),
            ("source_up", "1 while the source can be read.", "source" not in status.problems),
            (
                "catching_up",
                "1 while a backlog is replayed and new quality alerts are held.",
                status.catching_up,
            ),
            ("pending_events", "Stored events that wait for the judges.", status.pending),
            ("pending_age_seconds", "How long the oldest of them has waited.", waited),
            ("sampling_ratio", "The share of new events that get scored.", status.sampling_probability),
            (
                "watermark_timestamp_seconds",
                "The event time at which the newest app's windows end.",
                status.watermark,
            ),
        ]:
            if value is not None:
                yield GaugeMetricFamily(f"rag_{name}", documentation, value=float(value))


def by_label(name: str, documentation: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(name, documentation, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
