"""All settings, one section a table."""

from pydantic import ValidationInfo, field_validator

from monitor.config.analysis import AnalysisSettings, DriftSettings, LabelSettings
from monitor.config.base import Section
from monitor.config.daemon import (
    DeliverySettings,
    KafkaSettings,
    QueueSettings,
    SamplingSettings,
    SourceSettings,
    StoreSettings,
    WebSettings,
    WorkerSettings,
)
from monitor.config.evaluators import EvaluatorSettings
from monitor.config.events import EventSettings
from monitor.config.judges import JudgeSettings


class Settings(Section):
    """rag-monitor's settings, each at its default. Those in comments are examples.

    The environment overrides this file: RAG_MONITOR_JUDGES__DEVICE=cpu sets `device` under [judges],
    and lists and tables are written there as JSON. Flags override both."""

    source: SourceSettings = SourceSettings()
    kafka: KafkaSettings = KafkaSettings()
    events: EventSettings = EventSettings()
    queue: QueueSettings = QueueSettings()
    sampling: SamplingSettings = SamplingSettings()
    worker: WorkerSettings = WorkerSettings()
    judges: JudgeSettings = JudgeSettings()
    evaluators: EvaluatorSettings = EvaluatorSettings()
    store: StoreSettings = StoreSettings()
    analysis: AnalysisSettings = AnalysisSettings()
    drift: DriftSettings = DriftSettings()
    labels: LabelSettings = LabelSettings()
    web: WebSettings = WebSettings()
    delivery: DeliverySettings = DeliverySettings()

    @field_validator("evaluators")
    @classmethod
    def _scored_in_one_way(cls, evaluators: EvaluatorSettings, info: ValidationInfo) -> EvaluatorSettings:
        events = info.data.get("events", EventSettings())
        if both := events.dimensions.keys() & evaluators.criteria.keys():
            raise ValueError(f"{min(both)!r} is in both events.dimensions and evaluators.criteria: keep one")
        return evaluators

    @property
    def own_dimensions(self) -> dict[str, str]:
        """The user's dimensions, scored by the records or by G-Eval, with what a good answer is like."""
        criteria = {name: each.description for name, each in self.evaluators.criteria.items()}
        return criteria | self.events.dimensions
