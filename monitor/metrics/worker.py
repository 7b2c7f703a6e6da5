"""Metrics of one worker's work. The daemon that aggregates the workers exports counts and estimates."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import Metric

from monitor.metrics.families import gauge
from monitor.metrics.pipeline import BATCH_BUCKETS
from monitor.metrics.status import LiveStatus

_OUTCOMES = ("scored", "sampled_out", "rejected", "spans")


class WorkerMetrics:
    def __init__(self, status: LiveStatus, registry: CollectorRegistry) -> None:
        self._status = status
        self._records = Counter(
            "rag_worker_records", "Records published, redeliveries included.", ["outcome"], registry=registry
        )
        for outcome in _OUTCOMES:
            self._records.labels(outcome)
        self._last_success = Gauge(
            "rag_worker_last_success_timestamp_seconds", "When a batch was last published.", registry=registry
        )
        self.batch_seconds = Histogram(
            "rag_worker_batch_duration_seconds",
            "The time in which the judges scored one batch.",
            buckets=BATCH_BUCKETS,
            registry=registry,
        )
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
