"""Metrics of reading, queueing and scoring records, in the daemon and in a worker."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import Metric

from monitor.events.event import DEFAULT_APP
from monitor.judges.judgement import Judgement
from monitor.metrics.families import counter, gauge
from monitor.metrics.quality import quality_families
from monitor.metrics.status import LiveStatus
from monitor.store.intake.counts import OUTCOMES
from monitor.times import clock

_BATCH_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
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
_WORKER_OUTCOMES = ("scored", "sampled_out", "rejected", "spans")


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
        self.batch_seconds = _batch_seconds("rag_batch_duration_seconds", registry)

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
        yield from self._counters()
        yield from self._gauges()
        if self._status.snapshot:
            yield from quality_families(self._status.snapshot)

    def _counters(self) -> Iterator[Metric]:
        counts = {
            app: self._status.counts.get(app, {}) for app in sorted({*self._apps, *self._status.counts})
        }
        records = {(app, outcome): own.get(outcome, 0) for app, own in counts.items() for outcome in OUTCOMES}
        yield counter("records", "What became of the records.", records, "app", "outcome")
        for name, documentation in _IRREGULARITIES.items():
            by_app = {app: own.get(name, 0) for app, own in counts.items()}
            yield counter(f"{name}_records", documentation, by_app, "app")

    def _gauges(self) -> Iterator[Metric]:
        status = self._status
        waited = max(0.0, clock.now() - status.oldest_pending) if status.oldest_pending else 0.0
        yield gauge("ready", "1 while /readyz answers 200.", not status.problems)
        yield gauge("source_up", "1 while the source can be read.", "source" not in status.problems)
        yield gauge(
            "catching_up", "1 while a backlog is replayed and new alerts are held.", status.catching_up
        )
        yield gauge("pending_events", "Stored events that wait for the judges.", status.pending)
        yield gauge("pending_age_seconds", "How long the oldest of them has waited.", waited)
        yield gauge("sampling_ratio", "The share of new events that get scored.", status.sampling_probability)
        yield gauge("watermark_timestamp_seconds", "When the newest app's windows end.", status.watermark)
        yield gauge("consumer_lag_records", "Records not yet read.", status.lag, "stream")
        yield gauge(
            "last_success_timestamp_seconds", "When each task last worked.", status.last_success, "task"
        )
        yield gauge("build_info", "The version of rag-monitor.", {self._version: 1}, "version")
        yield gauge(
            "device_info", "Where the judges run.", {status.device: 1 if status.device else None}, "device"
        )
        judges = dict.fromkeys(status.judge_versions.items(), 1)
        yield gauge("judge_info", "The active judges.", judges, "dimension", "version")

        up = {name: not each.failing for name, each in status.deliveries.items()}
        yield gauge("delivery_up", "0 while the last attempt has failed.", up, "destination")
        errors = {
            (name, e.error.partition(":")[0]): e.failed_at for name, e in status.deliveries.items() if e.error
        }
        name = "delivery_last_error_timestamp_seconds"
        yield gauge(name, "When sending last failed, and how.", errors, "destination", "error")

        exported = {each.key for each in status.snapshot.exported_states} if status.snapshot else set()
        causes = {(*key, e.cause, e.top_suspect): 1 for key, e in status.findings.items() if key in exported}
        labels = ("alert", "app", "dimension", "segment", "cause", "suspect")
        yield gauge(
            "alert_cause_info", "The likelier cause and top suspect of a firing alert.", causes, *labels
        )


class WorkerMetrics:
    """Of one worker's work. The daemon that aggregates the workers exports counts and estimates."""

    def __init__(self, status: LiveStatus, registry: CollectorRegistry) -> None:
        self._status = status
        self._records = Counter(
            "rag_worker_records", "Records published, redeliveries included.", ["outcome"], registry=registry
        )
        for outcome in _WORKER_OUTCOMES:
            self._records.labels(outcome)
        self._last_success = Gauge(
            "rag_worker_last_success_timestamp_seconds", "When a batch was last published.", registry=registry
        )
        self.batch_seconds = _batch_seconds("rag_worker_batch_duration_seconds", registry)
        registry.register(self)

    def published(self, outcomes: Mapping[str, int]) -> None:
        for outcome, records in outcomes.items():
            self._records.labels(outcome).inc(records)
        self._last_success.set_to_current_time()

    def collect(self) -> Iterator[Metric]:
        status = self._status
        yield gauge("worker_ready", "1 while /readyz answers 200.", not status.problems)
        yield gauge(
            "worker_sampling_ratio", "The share of events that get scored.", status.sampling_probability
        )
        yield gauge("worker_lag_records", "Records not yet published.", status.lag, "stream")
        judges = {(*judge, status.device): 1 for judge in status.judge_versions.items()}
        yield gauge("worker_judge_info", "The worker's judges.", judges, "dimension", "version", "device")


def _batch_seconds(name: str, registry: CollectorRegistry) -> Histogram:
    documentation = "The time in which the judges scored one batch."
    return Histogram(name, documentation, buckets=_BATCH_BUCKETS, registry=registry)
