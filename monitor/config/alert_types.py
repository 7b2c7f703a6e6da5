"""One row for each alert. The analysis, the web pages and the Prometheus rules all read this table."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["critical", "warning", "none"]
Ending = Literal["recovered", "withdrawn", "decided", "lapsed"]
# "bad" is one less the value, and "low" is a value within the baseline's bottom decile.
Signal = Literal["bad", "low", "unscored", "failed", "identical"]

# How an alert can end. A critical one never lapses.
ENDINGS: dict[Ending, str] = {
    "recovered": "recovered",
    "withdrawn": "its traffic ended",
    "decided": "ended by a decision",
    "lapsed": "could no longer be checked",
}


@dataclass(frozen=True, slots=True)
class Rule:
    """A sequential test that needs no labels. It watches one signal for a rise over the baseline."""

    measure: str
    signal: Signal
    share: float  # Its share of the false alarms allowed, for all dimensions together.
    allowance: float | None  # The lasting rise that raises no alarm. None means just past the margin.
    on_scores: bool = True  # If False, it watches the traffic, where "bad" means a refusal.
    per_variant: bool = False

    @property
    def in_score_units(self) -> bool:
        return self.on_scores and self.signal == "bad"


@dataclass(frozen=True, slots=True)
class AlertType:
    name: str
    headline: str
    # Prometheus raises the "pipeline" alerts, and the daemon all the others.
    kind: Literal["quality", "drift", "labels", "ingest", "pipeline"] = "quality"
    severity: Severity = "warning"
    advice: str = ""
    rules: tuple[Rule, ...] = ()
    other_measures: tuple[str, ...] = ()  # What it measures apart from its rules.
    stale_because: str = ""  # If set, the alert makes earlier labels stale, and this is the reason given.
    boosts_labels: bool = False  # More events are drawn for labelling while it fires.

    @property
    def critical(self) -> bool:
        return self.severity == "critical"

    @property
    def uses_baseline(self) -> bool:
        return self.kind in ("quality", "drift")

    @property
    def shows_a_fall(self) -> bool:
        """Whether it starts an incident. A judge that degrades says nothing of the app."""
        return self.kind == "quality" and self.name != "RagJudgeDegraded"

    @property
    def measures(self) -> tuple[str, ...]:
        return *(rule.measure for rule in self.rules), *self.other_measures


REGRESSED_BY_LLM = "RagVerdictsRegressed"
THE_LLM = "the LLM"  # In a headline, the model's name takes the place of these words.
_MAPPING_ADVICE = "The reasons below usually name a renamed field, and the setting that maps it."

# fmt: off
ALERT_TYPES = {each.name: each for each in (
    AlertType("RagQualityRegressed", "Quality has regressed, confirmed by random labels", severity="critical",
        other_measures=("labelled_rate",), stale_because="quality has regressed since"),
    AlertType(REGRESSED_BY_LLM, f"Quality has regressed, confirmed by {THE_LLM}", severity="critical",
        advice="It rests on an LLM's verdicts, and not on people's labels: read its reasons below.",
        other_measures=("verdict_rate",), stale_because="the LLM's verdicts have fallen since",
        boosts_labels=True),
    AlertType("RagQualityCollapsed", "Quality has collapsed, unconfirmed by labels", severity="critical",
        advice="It rests on the judges alone: read the answers below before you act.",
        rules=(Rule("judge_mean", "bad", share=0.08, allowance=0.2, per_variant=True),
               Rule("refusal_rate", "bad", share=0.02, allowance=0.15, on_scores=False, per_variant=True)),
        stale_because="quality has collapsed since", boosts_labels=True),
    AlertType("RagRetrievalFailing", "Retrieval is failing", severity="critical",
        rules=(Rule("failed_retrieval_rate", "failed", share=0.02, allowance=0.15, on_scores=False),
               Rule("identical_contexts_rate", "identical", share=0.02, allowance=0.25, on_scores=False))),
    AlertType("RagJudgeScoreDropped", "The judge's scores have dropped",
        rules=(Rule("judge_mean", "bad", share=0.25, allowance=None),),
        stale_because="the judge's scores have dropped since", boosts_labels=True),
    AlertType("RagBottomDecileDropped", "The worst answers have got worse",
        rules=(Rule("low_score_share", "low", share=0.1, allowance=0.04),)),
    AlertType("RagRefusalsRose", "Refusals have risen",
        rules=(Rule("refusal_rate", "bad", share=0.05, allowance=0.04, on_scores=False),)),
    AlertType("RagQueryDrift", "People ask about other things", "drift",
        other_measures=("drifted_share",),
        stale_because="the queries have drifted since", boosts_labels=True),
    AlertType("RagGoldStale", "The labels no longer stand for the traffic", "labels",
        advice="Label the queue until the window has enough random labels.",
        other_measures=("fresh_labels",)),
    AlertType("RagJudgeDegraded", "The judge has degraded",
        advice="Trust the labels over the scores, and consider training the judge on recent labels.",
        rules=(Rule("unscored_share", "unscored", share=0.03, allowance=0.1),),
        other_measures=("judge_auroc",)),
    AlertType("RagMappingBroken", "Records are not read as they should be", "ingest",
        advice=_MAPPING_ADVICE, other_measures=("rejected_share", "missing_contexts_share")),
    AlertType("RagIngestSilent", "No records arrive", "ingest",
        advice="Check that the assistant still logs, and to the source that the daemon reads.",
        other_measures=("silent_seconds",)),
    AlertType("RagMonitorDown", "Prometheus could not reach the daemon", "pipeline", severity="critical",
        advice="It answers now. If the alert still fires, check the scrape address and the network."),
    AlertType("RagIngestStalled", "The daemon is stuck", "pipeline", severity="critical",
        advice="Look below for a problem with the source or the judges, then in the daemon's log."),
    AlertType("RagIngestLagging", "Scoring is behind the traffic", "pipeline",
        advice="Estimates describe the past until it catches up. Turn sampling on, or add workers."),
    AlertType("RagDataLost", "Kafka deleted records before they were read", "pipeline",
        advice="They are counted as lost below. Keep the topic for longer than the daemon may be down."),
    AlertType("RagRejectsRising", "Many records are rejected", "pipeline", advice=_MAPPING_ADVICE),
    AlertType("RagEstimateMissing", "An app has no estimate", "pipeline",
        advice="No recent event has a score. Check that records arrive, and are not rejected."),
    AlertType("RagWatchdog", "This alert always fires, to show that alerts get through", "pipeline",
        severity="none"),
)}
# fmt: on

COLLAPSED = ALERT_TYPES["RagQualityCollapsed"]
DAEMON_ALERTS = [name for name, each in ALERT_TYPES.items() if each.kind != "pipeline"]
# The order in which the rules are checked, which numbers the alerts that start in the same step.
ALERT_RULES = sorted(
    ((alert, rule) for alert in ALERT_TYPES.values() for rule in alert.rules),
    key=lambda pair: (pair[0].critical, not pair[1].on_scores),
)

# For each measure, the sentence that gives an alert's `value` and `baseline`.
MEASURES = {
    "labelled_rate": "{value:.0%} of labels are good, against {baseline:.0%}",
    "verdict_rate": "{value:.0%} of its verdicts are good, against {baseline:.0%}",
    "judge_mean": "the mean score is {value:.3f}, against {baseline:.3f}",
    "low_score_share": "{value:.0%} of scores lie under the baseline's bottom decile, against {baseline:.0%}",
    "refusal_rate": "{value:.0%} of questions are refused, against {baseline:.0%}",
    "failed_retrieval_rate": "{value:.0%} of retrievals fail or find nothing, against {baseline:.0%}",
    "identical_contexts_rate": "{value:.0%} of questions get the last one's contexts, against {baseline:.0%}",
    "unscored_share": "{value:.0%} of answers get no score, against {baseline:.0%}",
    "judge_auroc": "its AUROC on labels is {value:.2f}, against {baseline:.2f}",
    "drifted_share": "new and grown topics have gained {value:.0%} of the queries",
    "fresh_labels": "{value:.0f} random labels are fresh, and {baseline:.0f} are needed",
    "rejected_share": "{value:.0%} of the latest records were rejected",
    "missing_contexts_share": "{value:.0%} of the latest events have no contexts field",
    "silent_seconds": "none for {value:,.0f} seconds, and {baseline:,.0f} are allowed",
}
