"""Metrics of second opinions."""

from collections.abc import Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import Metric

from monitor.config.evaluators import EvaluatorSettings
from monitor.evaluators.contract import Assessment
from monitor.evaluators.llm.replies import Usage
from monitor.evaluators.summary import OUTCOMES, Summary, outcome
from monitor.metrics.families import gauge
from monitor.metrics.status import LiveStatus


class EvaluatorMetrics:
    """The auditor sets the attributes, and a scrape reads memory alone. What is not known is left out."""

    def __init__(self, settings: EvaluatorSettings, registry: CollectorRegistry, status: LiveStatus) -> None:
        self.summaries: Mapping[str, Sequence[Summary]] = {}  # By app.
        self.spent_today: Usage | None = None
        self.probability: float | None = None
        self.pending: int | None = None
        self.last_success: float | None = None
        self._settings = settings
        self._status = status
        self._up: bool | None = None

        def counter(name: str, documentation: str, *labels: str) -> Counter:
            return Counter(f"rag_evaluator_{name}", documentation, labels, registry=registry)

        self._calls = counter("calls", "Requests to the language model, retries included.")
        self._cost = counter("cost", "What the tokens cost, at the prices in the settings.")
        tokens = counter("tokens", "Tokens sent to the language model and received.", "direction")
        self._input, self._output = tokens.labels("input"), tokens.labels("output")
        self._assessments = counter("assessments", "What became of the events.", "evaluator", "outcome")
        for name in settings.names:
            for each in OUTCOMES:
                self._assessments.labels(name, each)
        registry.register(self)

    def set_problem(self, problem: str | None) -> None:
        self._up, self._status.evaluators_problem = problem is None, problem

    def spend(self, usage: Usage) -> None:
        self._calls.inc(usage.calls)
        self._input.inc(usage.input_tokens)
        self._output.inc(usage.output_tokens)
        self._cost.inc(usage.cost(self._settings))

    def observe(self, assessment: Assessment) -> None:
        self._assessments.labels(assessment.evaluator, outcome(assessment)).inc()

    def collect(self) -> Iterator[Metric]:
        spent, settings = self.spent_today, self._settings
        used = (
            max(spent.calls / settings.daily_calls, spent.tokens / settings.daily_tokens) if spent else None
        )
        for name, documentation, value in [
            ("up", "0 while the evaluators cannot be loaded or their endpoint cannot be used.", self._up),
            ("budget_used_ratio", "The share of the nearer daily cap that is spent.", used),
            ("sampling_ratio", "The share of newly scored events that are drawn.", self.probability),
            ("pending_events", "Drawn events that wait for the evaluators.", self.pending),
            ("last_success_timestamp_seconds", "When an event was last assessed.", self.last_success),
        ]:
            yield gauge(f"evaluator_{name}", documentation, value)
        recent = {(app, each.evaluator): each for app, own in self.summaries.items() for each in own}
        coverage = {key: each.coverage for key, each in recent.items()}
        documentation = "The share of recent assessments with a score and no failure."
        yield gauge("evaluator_coverage_ratio", documentation, coverage, "app", "evaluator")
        scores = {
            (*key, metric): score for key, each in recent.items() for metric, score in each.scores.items()
        }
        documentation = "The mean over recent assessed events, not corrected by labels."
        yield gauge("evaluator_score", documentation, scores, "app", "evaluator", "metric")
