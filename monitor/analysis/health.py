"""Whether an app is healthy, in plain words: what fell, since when, how surely, and whether it recovered."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from monitor.analysis.diagnosis.review import Explained
from monitor.analysis.incidents import Incident
from monitor.analysis.results import AlertState
from monitor.analysis.snapshot import Snapshot
from monitor.config.alert_types import ALERT_TYPES

Status = Literal["unhealthy", "unknown", "recovered", "healthy"]
FormatTime = Callable[[float], str]

_RECOVERING = 0.5  # Under this much evidence, an alert that fires is on its way to resolving.
_CAUSES = {
    "retrieval": "The likelier cause is retrieval.",
    "generation": "The likelier cause is generation.",
    "both": "Both retrieval and generation got worse.",
    "unclear": "The cause is unclear.",
}
_RISES = {
    "refusal_rate": "refusals rose",
    "failed_retrieval_rate": "retrievals began to fail",
    "identical_contexts_rate": "different questions began to get the same contexts",
}


@dataclass(frozen=True, slots=True)
class Health:
    status: Status
    headline: str
    details: str
    lacks: tuple[str, ...] = ()  # What the app needs before all that pages is armed.
    incident: int | None = None


def health(snapshot: Snapshot, app: str, incidents: Sequence[Explained], when: FormatTime) -> Health:
    """`incidents` are the app's latest."""
    states = [each for each in snapshot.alert_states if each.app == app]
    lacks = tuple(_lacks(states))
    if lasting := [each for each in incidents if each.ended_at is None]:
        return _unhealthy(min(lasting, key=lambda each: (each.severity, -each.id)), lasting, states, when)
    if blind := next(
        (each for each in states if each.firing and ALERT_TYPES[each.name].kind == "ingest"), None
    ):
        return Health("unknown", f"It is not known whether {app} is healthy.", blind.description)
    if not any(each.armed and each.name == "RagQualityCollapsed" for each in states):
        details = "A fall can be seen only against a baseline, which forms by itself from the first traffic."
        return Health("unknown", f"It is too early to say whether {app} is healthy.", details, lacks)
    since = min((each.period[0] for each in snapshot.estimates if each.app == app), default=0.0)
    last = max(incidents, key=lambda each: each.ended_at or 0.0, default=None)
    if not last or (ended := last.ended_at or 0.0) < since:
        headline = f"{app} is healthy: nothing has fallen from its baseline."
        return Health("healthy", headline, _grounds(snapshot, app, states), lacks)
    fell, details = f"{what_fell(last)} at {when(last.began_at)}", f"{certainty(last)} {blame(last)}"
    if last.ending == "decided":
        headline = f"{app} is steady at a new normal: {fell}, which was accepted at {when(ended)}."
        return Health("healthy", headline, details, lacks, last.id)
    if last.ending == "lapsed":
        headline = f"It is not known whether {app} has recovered: {fell}, and can no longer be checked."
        return Health("unknown", headline, details, lacks, last.id)
    how = "the variant was withdrawn" if last.ending == "withdrawn" else "it had recovered"
    return Health(
        "recovered",
        f"{app} is healthy again: {fell}, and {how} by {when(last.fall_ended_at or ended)}.",
        details,
        lacks,
        last.id,
    )


def what_fell(incident: Incident, quoted: Callable[[str], str] = str) -> str:
    """`quoted` is applied to what came from the events."""
    lead = incident.lead
    names = [
        name.replace("_", " ") for name in dict.fromkeys([incident.dimension, *incident.dimensions]) if name
    ]
    if not lead.dimension:
        said = _RISES.get(lead.measure) or ALERT_TYPES[lead.name].headline.lower()
    else:
        said = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]])) + " fell"
    return f"{said} in {quoted(lead.segment.replace('=', ' ', 1))}" if lead.segment else said


def certainty(incident: Incident) -> str:
    if incident.confirmed:
        return "Random labels confirm it."
    if incident.confirmed_by_model:
        return f"It is confirmed by {incident.confirmed_by_model}, and not yet by people's labels."
    if not incident.lead.dimension:
        return "It is counted in the traffic, and needs no labels."
    return "The judges' scores show it, and labels have not confirmed it."


def blame(incident: Explained, quoted: Callable[[str], str] = str) -> str:
    top = (
        f"The top suspect is {quoted(incident.suspects[0].label)}."
        if incident.suspects
        else "No suspect stands out."
    )
    return f"{_CAUSES[incident.cause]} {top}"


def _unhealthy(
    worst: Explained, lasting: Sequence[Explained], states: Sequence[AlertState], when: FormatTime
) -> Health:
    keys = {alert.key for alert in worst.falls if alert.ended_at is None}
    firing = [each for each in states if each.firing and each.key in keys]
    figures = next((each.figures for each in firing if each.key == worst.lead.key), "") or worst.lead.figures
    recovering = bool(firing) and all(each.evidence < _RECOVERING for each in firing)
    outlook = "it seems to be recovering" if recovering else "it has not recovered"
    details = [
        f"{figures[:1].upper()}{figures[1:]}." if figures else "",
        certainty(worst),
        next((each.second_opinion for each in firing if each.second_opinion), ""),
        blame(worst),
        *(f"Also, {what_fell(each)} at {when(each.began_at)}." for each in lasting if each is not worst),
    ]
    headline = f"{worst.app} is not healthy: {what_fell(worst)} at {when(worst.began_at)}, and {outlook}."
    return Health("unhealthy", headline, " ".join(filter(None, details)), incident=worst.id)


def _grounds(snapshot: Snapshot, app: str, states: Sequence[AlertState]) -> str:
    labelled = any(each.armed and each.name == "RagQualityRegressed" for each in states)
    model = next((each.model for each in states if each.armed and each.model), None)
    said = (
        "Random labels and the judges' scores agree on that."
        if labelled
        else f"That rests on the judges' scores and the verdicts of {model}, and not on people's labels."
        if model
        else "That rests on the judges' scores alone."
    )
    live = [
        each
        for each in snapshot.estimates
        if (each.app, each.window, each.segment, each.basis) == (app, snapshot.default_window, "", "live")
    ]
    # A baseline may itself be poor, so the weakest rate is given too.
    if weakest := min(live, key=lambda each: each.value or 0.0, default=None):
        name, bounds = weakest.dimension.replace("_", " "), f"{weakest.low:.0%} to {weakest.high:.0%}"
        said += f" The lowest rate is that of {name}: {bounds} of answers are good."
    if unwatched := [each.subject.replace("_", " ") for each in snapshot.unwatched if each.app == app]:
        said += (
            f" A fall would go unseen in {', '.join(unwatched[:3])}{' and more' if unwatched[3:] else ''}."
        )
    return said


def _lacks(states: Sequence[AlertState]) -> Iterator[str]:
    if not any(each.severity == "critical" for each in states):
        yield "scored events"
    for name, purpose in (
        ("RagQualityCollapsed", "to see a fall"),
        ("RagQualityRegressed", "to confirm a fall"),
    ):
        own = [each for each in states if each.name == name and not each.segment]
        if own and not any(each.armed for each in own):
            yield f"{own[0].waiting_for}, {purpose}"
