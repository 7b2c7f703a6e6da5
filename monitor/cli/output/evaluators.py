"""Second opinions, for a terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from monitor.audits.agreement import (
    GOOD_RHO,
    MIN_LABELS,
    Agreement,
    Disagreement,
    Opinions,
    Pairing,
    column_name,
)
from monitor.cli.output.tables import figure, new_table
from monitor.evaluators.builtin.formulas import DIAGNOSES
from monitor.evaluators.summary import Summary
from monitor.terminal import printable

_IDS_SHOWN = 5
_QUERY_CHARACTERS = 80
_VERDICT_STYLES = {"uncalibrated": "dim", "weak": "yellow", "good": "green"}


def render_opinions(opinions: Opinions) -> RenderableType:
    parts: list[RenderableType] = []
    if opinions.app is not None:
        parts.append(Text(f"Second opinions on {printable(opinions.app)}\n", style="bold"))
    for summary in opinions.summaries:
        parts += [*_summary(summary), ""]
    if any(agreement.labels for agreement in opinions.agreements):
        parts += [*_agreements(opinions.agreements), ""]
    elif opinions.agreements:
        parts += [Text("Uncalibrated: none of these events has people's labels.", style="dim"), ""]
    if opinions.pairings:
        parts += [_pairings(opinions.pairings), ""]
    if opinions.disagreements:
        parts += [_disagreements(opinions.disagreements), ""]
    return Group(*parts)


def _summary(summary: Summary) -> Iterator[RenderableType]:
    about = f" {summary.version}: coverage {summary.coverage:.0%} of {summary.events:,} events"
    yield Text.assemble((summary.evaluator, "bold"), about)
    table = new_table("titled", ["Metric"], ["Score", "Failure-penalised", "Assessed"])
    for metric, score in summary.scores.items():
        penalised = summary.failure_penalised_scores[metric]
        _add(table, metric, figure(score), figure(penalised), f"{summary.assessed[metric]:,}")
    yield table
    if failed := summary.failed_ids:
        more = f" and {len(failed) - _IDS_SHOWN:,} more" if len(failed) > _IDS_SHOWN else ""
        yield Text(printable(f"Failed: {', '.join(failed[:_IDS_SHOWN])}{more}"), style="yellow")
        for reason, count in summary.failure_reasons.items():
            yield Text(f"  {count:,} × {printable(reason)}")
    elif not summary.coverage:
        yield Text("No event has the fields that it needs.", style="yellow")
    for quadrant, count in summary.diagnosis.items():
        yield Text(f"Retrieval, {count:,} × {quadrant.replace('_', ' ')}: {DIAGNOSES[quadrant]}")


def _agreements(agreements: Sequence[Agreement]) -> Iterator[RenderableType]:
    headings = ["Labels", "Rho (95%)", "AUROC", "Verdict"]
    table = new_table("titled", ["Evaluator"], headings, "Against people's labels")
    labelled = {each.dimension for each in agreements if each.labels}
    dimension = None
    for each in (each for each in agreements if each.dimension in labelled):
        if each.dimension != dimension:
            table.add_row(Text(dimension := each.dimension, style="bold"))
        name = column_name(each.evaluator, each.metric)
        verdict = Text(
            f"{each.verdict}, best" if each.best else each.verdict, style=_VERDICT_STYLES[each.verdict]
        )
        table.add_row(Text(f" {name}"), f"{each.labels:,}", _rho(each), figure(each.auroc), verdict)
    yield table
    if unlabelled := sorted({each.dimension for each in agreements} - labelled):
        yield Text(f"Uncalibrated, with no labels: {', '.join(unlabelled)}.", style="dim")
    yield Text(
        f"Uncalibrated: under {MIN_LABELS} labels, or all alike. Weak: rho under {GOOD_RHO}. "
        "Where most labels are alike even a perfect evaluator has a low rho, so read the AUROC too.",
        style="dim",
    )


def _pairings(pairings: Sequence[Pairing]) -> Table:
    table = new_table("titled", ["Evaluators"], ["Events", "Rho (95%)"], "Against each other")
    dimension = None
    for each in pairings:
        if each.dimension != dimension:
            table.add_row(Text(dimension := each.dimension, style="bold"))
        _add(table, f" {each.first}\n   and {each.second}", f"{each.events:,}", _rho(each))
    return table


def _disagreements(disagreements: Sequence[Disagreement]) -> Table:
    table = new_table("titled", ["Event"], ["Scores", "Label"], "Where they disagree most")
    for each in disagreements:
        query = printable(each.query or "")
        query = query if len(query) <= _QUERY_CHARACTERS else f"{query[:_QUERY_CHARACTERS]}…"
        event = Text.assemble(printable(each.event_id), (f" {each.dimension}\n{query}", "dim"))
        scores = "\n".join(f"{name} {score:.2f}" for name, score in each.scores.items())
        table.add_row(event, Text(scores), {None: "-", 0: "bad", 1: "good"}[each.label], end_section=True)
    return table


def _add(table: Table, *cells: str) -> None:
    table.add_row(*map(Text, cells))  # In a plain string, rich would read brackets as markup.


def _rho(measured: Agreement | Pairing) -> str:
    if measured.rho is None:
        return "-"
    return f"{measured.rho:.2f} ({figure(measured.low)} to {figure(measured.high)})"
