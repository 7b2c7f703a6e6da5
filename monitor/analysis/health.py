"""What is known of an app, in plain words: steady at which level, falling, or unknown and why."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from monitor.analysis.diagnosis.review import Explained
from monitor.analysis.incidents import Incident
from monitor.analysis.results import AlertState
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.wording import BASIS_NAMES
from monitor.config.alert_types import ALERT_TYPES, COLLAPSED
from monitor.times import DAY, MINUTE, clock, iso

Status = Literal["falling", "unknown", "steady"]
FormatTime = Callable[[float], str]

_RECOVERING = 0.5  # Under this much evidence, an alert that fires is on its way to resolving.
_DEGRADED = "RagJudgeDegraded"
_LONGEST_WAIT = 15 * MINUTE
_MOST_NAMED = 3
_CAUSES = {
    "retrieval": "The likelier cause is retrieval.",
    "generation": "The likelier cause is generation.",
    "both": "Both retrieval and generation got worse.",
    "unclear": "The cause is unclear.",
}
_ENDINGS = {
    "recovered": "it had recovered by",
    "withdrawn": "that traffic had ended by",
    "decided": "that was accepted as the new normal at",
    "lapsed": "it could no longer be checked after",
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


def status(snapshot: Snapshot, app: str) -> Status:
    """Steady says nothing of how good the level is."""
    if any(each.app == app and ALERT_TYPES[each.name].shows_a_fall for each in snapshot.firing):
        return "falling"
    return "unknown" if next(_doubts(snapshot, app, iso), None) else "steady"


def health(snapshot: Snapshot, app: str, incidents: Sequence[Explained], when: FormatTime) -> Health:
    """The status in words. `incidents` are the app's latest."""
    states = [each for each in snapshot.alert_states if each.app == app]
    found, lacks, doubts = status(snapshot, app), tuple(_lacks(states)), list(_doubts(snapshot, app, when))
    if found == "falling":
        return _falling(app, [each for each in incidents if each.ended_at is None], states, doubts, when)
    level, details, last = _level(snapshot, app), [], _recent(snapshot, app, incidents)
    if last:
        how = _ENDINGS[last.ending or "recovered"]
        ended = last.ended_at if last.ending == "decided" else last.fall_ended_at or last.ended_at
        fell = f"{what_fell(last)} at {when(last.began_at)}"
        details += [f"Earlier, {fell}, and {how} {when(ended or 0)}.", blame(last)]
    if found == "unknown":
        headline = f"It is not known how {app} is doing: {doubts[0]}."
        details = [*(f"Also, {each}." for each in doubts[1:]), *details]
        details += [f"When last measured, {level.replace(' is ', ' was ', 1)}."] if level else []
    else:
        again = "" if not last else " at a new normal" if last.ending == "decided" else " again"
        headline = f"{app} is steady{again}: {level or 'nothing has fallen'}."
        details.append(_grounds(snapshot, app, states))
    return Health(found, headline, " ".join(details), lacks, last.id if last else None)


def delays(snapshot: Snapshot, app: str, when: FormatTime = iso) -> Iterator[str]:
    """Each reason why the app's figures lack events that have arrived."""
    if any(each.app == app and each.reason == "failed" for each in snapshot.unwatched):
        yield "its analysis failed, and is being retried"
    if (snapshot.waiting_since or math.inf) < clock.now() - _LONGEST_WAIT:
        yield f"events have waited for the judges since {when(snapshot.waiting_since or 0)}"


def _doubts(snapshot: Snapshot, app: str, when: FormatTime) -> Iterator[str]:
    """Each reason why a fall of the app would not be seen now."""
    states = [each for each in snapshot.alert_states if each.app == app]
    unwatched = [each for each in snapshot.unwatched if each.app == app and not each.segment]
    yield from delays(snapshot, app, when)
    # An app that is often quiet is allowed as long as its alert on silence allows.
    quiet = max([DAY, *(each.baseline or 0 for each in states if each.name == "RagIngestSilent")])
    if (newest := snapshot.analysed_to.get(app, math.inf)) < clock.now() - quiet:
        yield f"its newest analysed event is from {when(newest)}"
    firing = [ALERT_TYPES[each.name] for each in states if each.firing]
    yield from (each.headline.lower() for each in firing if each.kind == "ingest" or each.name == _DEGRADED)
    watched = {e.dimension for e in states if e.armed and e.name == COLLAPSED.name and not e.segment}
    scored = watched - {None} - {each.dimension for each in unwatched if each.reason == "no_scores"}
    if snapshot.rescoring:
        yield "its judge is being changed"
    elif not watched:
        yield "it has no baseline yet"
    elif not scored:
        yield "its answers have too few scores"
    falls = (each for each in snapshot.alerts if each.app == app and ALERT_TYPES[each.name].shows_a_fall)
    last = max(falls, key=lambda each: each.ended_at or math.inf, default=None)
    if last and last.ending == "lapsed" and (last.ended_at or 0.0) >= _window_start(snapshot, app):
        yield "its last fall could not be followed to a recovery"


def _level(snapshot: Snapshot, app: str) -> str | None:
    """That of the weakest dimension, as a baseline may itself be poor."""
    whole = (e for e in snapshot.estimates if (e.app, e.window) == (app, snapshot.default_window))
    scored = (each for each in whole if each.value is not None and not each.segment)
    weakest = min(scored, key=lambda each: each.value or 0.0, default=None)
    if not weakest:
        return None
    name = weakest.dimension.replace("_", " ")
    if weakest.basis == "none":
        return f"its lowest mean score is {weakest.value:.2f}, in {name}, with too few labels for a rate"
    bounds = f"{weakest.low:.0%} to {weakest.high:.0%}"
    basis = "" if weakest.basis == "live" else f"; {BASIS_NAMES[weakest.basis].lower()}"
    return f"its lowest rate is {weakest.value:.0%} good ({bounds}{basis}), in {name}"


def _recent(snapshot: Snapshot, app: str, incidents: Sequence[Explained]) -> Explained | None:
    """The last incident to end within the longest window."""
    since = _window_start(snapshot, app)
    ended = (each for each in incidents if each.ended_at is not None and each.ended_at >= since)
    return max(ended, key=lambda each: each.ended_at or 0.0, default=None)


def _window_start(snapshot: Snapshot, app: str) -> float:
    return min((each.period[0] for each in snapshot.estimates if each.app == app), default=0.0)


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


def _falling(
    app: str, lasting: Sequence[Explained], states: Sequence[AlertState], doubts: list[str], when: FormatTime
) -> Health:
    if not lasting:  # It ended between the reading of the snapshot and that of the incidents.
        return Health("falling", f"{app} is falling.", "")
    worst = min(lasting, key=lambda each: (each.severity, -each.id))
    others = [each for each in lasting if each is not worst]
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
        *(f"Also, {what_fell(each)} at {when(each.began_at)}." for each in others[:_MOST_NAMED]),
        f"More incidents are open: {len(lasting)} in all." if others[_MOST_NAMED:] else "",
        *(f"Also, {each}." for each in doubts),
    ]
    headline = f"{app} is falling: {what_fell(worst)} at {when(worst.began_at)}, and {outlook}."
    return Health("falling", headline, " ".join(filter(None, details)), incident=worst.id)


def _grounds(snapshot: Snapshot, app: str, states: Sequence[AlertState]) -> str:
    labelled = any(each.armed and each.name == "RagQualityRegressed" for each in states)
    model = next((each.model for each in states if each.armed and each.model), None)
    said = (
        "Neither random labels nor the judges' scores show a fall."
        if labelled
        else f"The judges' scores and the verdicts of {model} show no fall. No labels confirm that."
        if model
        else "The judges' scores show no fall. No labels confirm that."
    )
    baseline = snapshot.baseline(app)
    live = {each.segment for each in snapshot.estimates if each.app == app and each.events}
    left_out = {name for norm in baseline.norms for name in norm.left_out} if baseline else set()
    if lower := [name.replace("=", " ", 1) for name in sorted(left_out & live)]:
        said += f" The baseline leaves out {', '.join(lower)}, on the dimensions that scored lower."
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
