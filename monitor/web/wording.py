"""Numbers, times and findings in words."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from monitor.analysis.diagnosis.traffic_sample import RATES
from monitor.analysis.health import blame, certainty, what_fell
from monitor.analysis.results import Alert, AlertState, AppBaseline, Estimate
from monitor.analysis.wording import (
    BASIS_NAMES,
    basis_note,
    counted,
    describe,
    llm_worth,
    reported_cells,
    unarmed_subjects,
)
from monitor.store.analysis.results import Point
from monitor.times import DAY, HOUR, clock, iso

_UNITS = ((DAY * 2, DAY, "d"), (2 * HOUR, HOUR, "h"), (90, 60, "min"), (0, 1, "s"))
_UNIT_NAMES = {"w": "week", "d": "day", "h": "hour", "m": "minute", "s": "second", "ms": "millisecond"}

CAUSES = {
    "retrieval": "Retrieval",
    "generation": "Generation",
    "both": "Retrieval and generation",
    "unclear": "No clear cause",
}
DESTINATIONS = {"chat": "Incidents to the chat", "langfuse": "Scores to Langfuse", "otlp": "Scores over OTLP"}
SHORT = {"context_relevance": "contexts", "answer_faithfulness": "faithful", "answer_relevance": "relevant"}
LISTS = {
    "worst": "The bottom 10%",
    "worst_with_good_contexts": "The bottom 10% with good contexts",
    "all": "All answers",
    "refusals": "Refusals",
    "failed_retrievals": "Failed retrievals",
    "unanswered": "Refused, or no useful context",
    "labelled_bad": "Labelled bad by people",
    "bad_feedback": "Bad feedback from users",
    "slowest": "The slowest 10%",
    "costliest": "The costliest 10%",
}
QUESTIONS = {
    "context_relevance": "Do the contexts hold what is needed?",
    "answer_faithfulness": "Is every claim supported by them?",
    "answer_relevance": "Does the answer address the question?",
}


def title(name: str) -> str:
    return name.replace("_", " ").capitalize()


def percent(value: float | None, digits: int = 0) -> str:
    return "–" if value is None else f"{value:z.{digits}%}"


def score(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}"


def reading(value: float | None, signal: str) -> str:
    return percent(value) if signal in RATES else score(value)


def moment(at: float) -> str:
    when = datetime.fromtimestamp(at, UTC)
    year = "" if when.year == datetime.now(UTC).year else f" {when.year}"
    return f"{when.day} {when:%b}{year} {when:%H:%M}"


def duration(length: float) -> str:
    size, unit = next((size, unit) for least, size, unit in _UNITS if abs(length) >= least)
    return f"{abs(length) / size:.0f} {unit}"


def spelt_out(setting: str) -> str:
    """A duration of the settings, such as 7d, in words."""
    number = setting.rstrip("wdhms")
    return f"{number} {_UNIT_NAMES[setting[len(number) :]]}{'' if number == '1' else 's'}"


def ago(at: float) -> str:
    elapsed = clock.now() - at
    return "just now" if abs(elapsed) < 5 else f"{duration(elapsed)} ago" if elapsed > 0 else moment(at)


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:].removesuffix(".") + "."


def numbers(alert: Alert | AlertState) -> str:
    second_opinion = alert.second_opinion if isinstance(alert, AlertState) else None
    return " ".join(filter(None, [alert.figures and sentence(alert.figures), second_opinion]))


def tone(estimate: Estimate, baseline: AppBaseline | None) -> str:
    """The figure's CSS class: bad only where its whole interval lies under the baseline's."""
    norm = baseline.norm(estimate.dimension) if baseline else None
    if estimate.basis == "stale" or estimate.high is None:
        return "muted"
    if estimate.basis == "model":  # The baseline's rate is people's, and an LLM may be stricter.
        return ""
    return "bad" if norm and norm.rate and estimate.high < norm.rate.low else ""


def point(shown: Point) -> str:
    if shown.basis == "none":
        return f"judge's mean {shown.value:.2f}"
    return f"{shown.value:.1%} ({shown.low:.1%} to {shown.high:.1%}), {BASIS_NAMES[shown.basis].lower()}"


_FORMATS = (title, percent, score, reading, moment, duration, spelt_out, ago, counted, sentence, iso)
_FINDINGS = (describe, what_fell, certainty, blame, llm_worth, reported_cells)
FILTERS: dict[str, Callable[..., Any]] = {each.__name__: each for each in (*_FORMATS, *_FINDINGS)} | {
    "basis_name": BASIS_NAMES.get,
    "basis_note": lambda estimate: basis_note(estimate, moment),
    "unarmed": unarmed_subjects,
    "grouped": "{:,}".format,
}
