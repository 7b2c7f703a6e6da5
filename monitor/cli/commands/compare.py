"""`rag-monitor compare`: which of two variants answers better."""

import json
import math
from dataclasses import asdict
from zoneinfo import ZoneInfo

import click
from rich.console import Console
from rich.text import Text

from monitor.cli.options import Store, json_option, read_time, with_store
from monitor.cli.output.tables import figure, new_table
from monitor.release.comparison import Comparison, DimensionComparison, Side, compare_variants

_HEADINGS = ("good answers", "labels", "events", "mean score", "sd", "p10", "median")


@click.command("compare")
@click.argument("a")
@click.argument("b")
@click.option("--app", help="Needed if the database has several.")
@click.option(
    "--since", metavar="TIME", help="When the test began, such as 2026-03-01.  [default: all traffic]"
)
@json_option
@with_store
def command(store: Store, a: str, b: str, app: str | None, since: str | None, as_json: bool) -> None:
    """Compare variant B with variant A, corrected by labels. Read it as often as you like."""
    start = read_time("--since", since, ZoneInfo(store.settings.events.timezone)) if since else -math.inf
    after = math.nextafter(start, -math.inf)
    comparison = compare_variants(store.db, store.settings, store.app(app), a, b, start=after)
    if as_json:
        click.echo(json.dumps(asdict(comparison)))
    else:
        _print(comparison, store.settings.analysis.min_labels)


def _print(comparison: Comparison, min_labels: int) -> None:
    for each in comparison.dimensions:
        click.secho(f"{each.dimension}: {_headline(comparison, each, min_labels)}", bold=True)
        table = new_table("indented", ["variant"], _HEADINGS)
        for name, side in ((comparison.a, each.a), (comparison.b, each.b)):
            table.add_row(Text(name), *_cells(side))
        Console(width=1000).print(table)  # A wrapped cell would split an interval.
        if test := each.score_test:
            t, d = ("infinite" if value is None else f"{value:+.2f}" for value in (test.t, test.cohens_d))
            click.echo(
                f"  Scores alone: {test.difference:+.3f}, Welch's t {t}, p {test.p_value:.2g}, Cohen's d {d}"
            )
        click.echo()
    click.echo(
        "Refusals: " + ", ".join(f"{name} {rate:.1%}" for name, rate in comparison.refusal_rates.items())
    )
    for warning in comparison.warnings:
        click.echo(f"warning: {warning}")


def _headline(comparison: Comparison, each: DimensionComparison, min_labels: int) -> str:
    if not (gap := each.difference):
        return f"too few labels, as each variant needs {min_labels}"
    verdict = each.verdict if each.verdict == "undecided" else comparison.b + each.verdict.removeprefix("b")
    return f"{verdict}, {gap.value:+.3f} [{gap.low:+.3f}, {gap.high:+.3f}]"


def _cells(side: Side) -> list[str]:
    rate, scores = side.rate, side.scores
    figures = (scores.mean, scores.sd, scores.p10, scores.median) if scores else (None,) * 4
    return [
        f"{rate.value:.3f} [{rate.low:.3f}, {rate.high:.3f}]" if rate else "-",
        f"{side.labels:,}",
        f"{scores.count if scores else 0:,}",
        *(figure(each, ".3f") for each in figures),
    ]
