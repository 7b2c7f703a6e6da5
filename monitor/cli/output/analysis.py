"""The analysis's results as tables for a terminal."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from monitor.analysis.diagnosis.review import Explained
from monitor.analysis.health import blame, health, what_fell
from monitor.analysis.reported import Reported
from monitor.analysis.results import ALL_TRAFFIC, Alert, AlertState, AppBaseline, Estimate, Norm
from monitor.analysis.snapshot import Snapshot
from monitor.analysis.wording import BASIS_MEANINGS, describe, llm_worth, reported_cells, unarmed_lines
from monitor.cli.output.tables import figure, new_table
from monitor.config.alert_types import ENDINGS
from monitor.store.analysis.baselines import Baseline
from monitor.terminal import printable
from monitor.times import iso

_STYLES = {"live": "green", "model": "cyan", "reference": "yellow", "stale": "red", "none": "dim"}
_STYLES |= {"critical": "bold red", "warning": "yellow"}
_STYLES |= {"falling": "bold red", "unknown": "bold yellow", "steady": "bold"}
_PAST_ALERTS, _PAST_INCIDENTS = 10, 5


def health_summary(snapshot: Snapshot, incidents: Sequence[Explained]) -> RenderableType:
    lines = []
    for app in sorted({each.app for each in snapshot.baselines} | {each.app for each in incidents}):
        own = [each for each in incidents if each.app == app]
        found = health(snapshot, app, own, iso)
        lines += [Text(found.headline, _STYLES[found.status]), Text(found.details)]
        if found.lacks:
            lines.append(Text(f"It still lacks {'; and '.join(found.lacks)}."))
        lines += [Text(f"  {_incident(each)}", "dim") for each in own[-_PAST_INCIDENTS:]]
        lines.append(Text())
    return Group(*lines)


def _incident(incident: Explained) -> str:
    ending = ENDINGS[incident.ending] if incident.ending else "ended"
    ended = incident.ended_at and incident.fall_ended_at
    end = f"{ending} at {iso(ended)}" if ended else "not recovered"
    return (
        f"Incident {incident.id}: {what_fell(incident)} at {iso(incident.began_at)}; {end}. {blame(incident)}"
    )


def report(
    snapshot: Snapshot, counts: Mapping[str, int], drift: Sequence[Mapping[str, Any]]
) -> RenderableType:
    """`drift` holds each app's `explain_drift`."""
    parts: list[RenderableType] = [
        Text(", ".join(f"{count:,} {outcome.replace('_', ' ')}" for outcome, count in counts.items()))
    ]
    apps = sorted({each.app for each in snapshot.estimates} | {each.app for each in snapshot.alert_states})
    if not snapshot.estimates:
        parts.append(Text("There are no estimates, as no window holds a scored event."))
    for app in apps:
        baseline = snapshot.baseline(app)
        parts += ["", Text(app, "bold underline")]
        if estimates := [each for each in snapshot.estimates if each.app == app]:
            parts += [estimates_table(estimates, baseline), estimate_notes(estimates)]
        if reported := [r for r in snapshot.reported if (r.app, r.window) == (app, snapshot.default_window)]:
            parts += [_reported_table(reported), ""]
        if baseline and baseline.period:
            parts.append(_line("Baseline", baseline_summary(baseline.period)))
        parts += [drift_summary(each) for each in drift if each["app"] == app]
        warnings = [warning for each in snapshot.labels if each.app == app for warning in each.warnings]
        parts += [_line("Labels", warning) for warning in warnings]
        parts.append(alerts_summary([each for each in snapshot.alert_states if each.app == app]))
        if past := [each for each in snapshot.alerts if each.app == app and each.ended_at is not None]:
            parts += ["", history_table(past[-_PAST_ALERTS:])]
    if snapshot.rescoring:
        parts += ["", Text("Changing judges", "bold underline")]
        parts += [Text(f"{each.dimension}: {each.description}") for each in snapshot.rescoring]
    if snapshot.unwatched:
        parts += ["", Text("Not watched", "bold underline yellow")]
        parts += [Text(f"{each.subject}: {each.description}") for each in snapshot.unwatched]
    return Group(*parts)


def _reported_table(rows: Sequence[Reported]) -> Table:
    table = new_table(
        "compact", [f"Last {rows[0].window}"], ["Feedback", "Latency", "95th percentile", "Cost"]
    )
    for row in rows:
        table.add_row(Text(row.segment or "all traffic"), *reported_cells(row))
    return table


def estimates_table(estimates: Iterable[Estimate], baseline: AppBaseline | None = None) -> Table:
    """A row for each dimension and window. Segments show only their longest window."""
    table = new_table(
        "compact", ["Dimension", "Window", "Good", "Interval", "Basis", "Labels", "Judge", "Events"]
    )
    for column in (2, 5, 6, 7):
        table.columns[column].justify = "right"
    by_dimension = defaultdict(list)
    for estimate in estimates:
        by_dimension[estimate.dimension].append(estimate)
    for dimension, rows in by_dimension.items():
        earliest = min(each.period[0] for each in rows)
        shown = [each for each in rows if each.segment == ALL_TRAFFIC or each.period[0] == earliest]
        for index, each in enumerate(shown):
            rated = each.basis != "none"
            table.add_row(
                Text(f"  {each.segment}" if each.segment else "" if index else dimension),
                each.window,
                f"{each.value:.1%}" if rated else "-",
                _bounds(each.low, each.high),
                Text(each.basis, _STYLES[each.basis]),
                f"{each.labels:,}",
                figure(each.judge_mean, ".3f"),
                f"{each.events:,}",
            )
        if baseline and (norm := baseline.norm(dimension)) and (norm.rate or norm.judge_mean is not None):
            table.add_row(*_norm_cells(norm), style="dim")
    return table


def _norm_cells(norm: Norm) -> list[str]:
    rate, estimated = norm.rate, norm.source != "target"
    return [
        "  baseline" if estimated else "  target",
        "",
        f"{rate.value:.1%}" if rate else "-",
        _bounds(rate.low, rate.high) if rate and estimated else "",
        "",
        f"{norm.labels:,}" if norm.labels else "",
        figure(norm.judge_mean, ".3f"),
    ]


def estimate_notes(estimates: Sequence[Estimate]) -> RenderableType:
    """What the bases in the table mean, and the longest window in words."""
    whole = [each for each in estimates if each.segment == ALL_TRAFFIC]
    bases = {each.basis for each in estimates}
    lines = [
        Text.assemble((basis, _STYLES[basis]), (f": {text}", "dim"))
        for basis, text in BASIS_MEANINGS.items()
        if basis in bases
    ]
    longest = [each for each in whole if each.period[0] == min(other.period[0] for other in whole)]
    notes = [_line("Stale", f"{each.dimension}: {describe(each)}") for each in longest if each.stale_because]
    for each in longest:
        if each.llm:
            basis = f"{describe(each)} " * (each.basis == "model")
            notes.append(_line("LLM", printable(f"{each.dimension}: {basis}{llm_worth(each)}")))
        start, end = each.period
        if each.labelled_span and end - (last := each.labelled_span[1]) > (end - start) / 10:
            notes.append(_line("Labels", f"{each.dimension} is labelled up to {iso(last)} only"))
        if each.answered_faithfully and each.refusal_rate is not None:
            said = f"of all questions in {each.window}, {each.refusal_rate:.1%} were refused"
            if each.basis != "none":
                said += f", {each.answered_faithfully[0]:.1%} answered faithfully"
            notes.append(_line("Answers", said + ", by the LLM's verdicts" * (each.basis == "model")))
    return Group(*lines, "", *notes)


def baseline_summary(baseline: Baseline) -> str:
    provisional = ", provisional until it spans a week" if baseline.provisional else ""
    return f"version {baseline.version}, {iso(baseline.start)} to {iso(baseline.end)}{provisional}"


def baselines_table(baselines: Sequence[Baseline]) -> Table:
    table = new_table("compact", ["App", "Version", "From", "To", "State", "Why"])
    newest = {each.app: each for each in baselines}
    for each in baselines:
        state = (
            "replaced" if each is not newest[each.app] else "provisional" if each.provisional else "in force"
        )
        why = f"{each.reason} by {each.created_by}" if each.created_by else each.reason
        cells = (each.app, str(each.version), _minute(each.start), _minute(each.end), state, why)
        table.add_row(*map(Text, cells), style="dim" if state == "replaced" else "")
    return table


def drift_summary(drift: Mapping[str, Any]) -> RenderableType:
    if drift["waiting_for"]:
        return _line("Drift", f"insufficient data: it waits for {drift['waiting_for']}")
    verdict = f"{drift['severity']} drift" if drift["drifted"] else "none"
    figures = f"KL {drift['kl']:.3f} against {drift['kl_threshold']:.3f}, p = {drift['p_value']:.2g}"
    lines = [_line("Drift", f"{verdict} ({figures})")]
    for topic in drift["topics"]:
        shares = f"{topic['share']:.0%} of queries, was {topic['baseline_share']:.0%}"
        scores = ", ".join(f"{dimension} {score:.2f}" for dimension, score in topic["scores"].items())
        kind = "new" if topic["new"] else "grown"
        lines.append(_line("", f"{kind} topic: {', '.join(topic['keywords'])} ({shares}; {scores})"))
        lines += [_line("", f"  {example!r}", "dim") for example in topic["examples"][:2]]
    lines += [
        _line("", f"asked {each['count']} times: {each['query']!r}", "dim") for each in drift["repeats"]
    ]
    return Group(*lines)


def alerts_summary(states: Sequence[AlertState]) -> RenderableType:
    """The firing alerts, then what the unarmed ones wait for."""
    lines = []
    for alert in (state for state in states if state.firing):
        since = f" Since {iso(alert.started_at)}." if alert.started_at else ""
        text = f"{alert.name}. {alert.description}{since}"
        lines.append(_line(alert.severity.capitalize(), text, _STYLES[alert.severity]))
    quiet = _line("Alerts", f"none firing; {sum(state.armed for state in states)} of {len(states)} armed")
    return Group(*(lines or [quiet]), *(_line("Unarmed", text, "dim") for text in unarmed_lines(states)))


def history_table(alerts: Iterable[Alert]) -> Table:
    table = new_table("compact", ["Past alert", "Of", "Started (UTC)", "Ended", "How"])
    for alert in alerts:
        ended = "firing" if alert.ended_at is None else _minute(alert.ended_at)
        table.add_row(
            Text(alert.name, _STYLES[alert.severity]),
            Text(alert.subject),
            _minute(alert.started_at),
            ended,
            Text(alert.outcome),
        )
    return table


def _line(heading: str, text: str, style: str = "") -> Table:
    line = Table.grid()
    line.add_column(width=10, style=f"bold {style}")
    line.add_column(style=style, overflow="fold")
    line.add_row(heading, Text(text))
    return line


def _bounds(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"{100 * low:.1f}-{100 * high:.1f}"


def _minute(time: float) -> str:
    return iso(time)[:16].replace("T", " ")
