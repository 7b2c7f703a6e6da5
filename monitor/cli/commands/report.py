"""`rag-monitor report`: what the analysis has found."""

import json
from dataclasses import asdict
from pathlib import Path

import click
from rich.console import Console

from monitor.analysis.diagnosis.review import explained
from monitor.analysis.incidents import incidents_of
from monitor.analysis.snapshot import load_snapshot
from monitor.analysis.to_json import explained_drift, report_json, to_json
from monitor.audits.agreement import which_to_believe
from monitor.cli.options import NEW_FILE, Store, check_output, json_option, with_store, write_output
from monitor.cli.output import analysis
from monitor.cli.output.evaluators import render_opinions
from monitor.config import seconds
from monitor.store.intake import counts
from monitor.times import DAY

_LONGEST_PERIOD = 45 * DAY  # With the period before, that is all the hourly sums that are kept.


@click.command("report")
@json_option
@click.option("--html", type=NEW_FILE, help="Instead, write a period's report as one HTML file.")
@click.option("--since", metavar="7d", help="The length of that period.  [default: 7d]")
@with_store
def command(store: Store, as_json: bool, html: Path | None, since: str | None) -> None:
    """Print the latest incidents, estimates, drift and alerts. It works while `run` does."""
    if html and as_json:
        raise click.UsageError("give --html or --json, not both")
    if since and not html:
        raise click.UsageError("--since is the period of the file that --html names: give that too")
    if html:
        _write_period(store, html, since or "7d")
    else:
        _print_latest(store, as_json)


def _write_period(store: Store, file: Path, length: str) -> None:
    from monitor.web.rendering import saved_page
    from monitor.web.views.period import period_report

    try:
        if not seconds(store.settings.analysis.step) <= seconds(length) <= _LONGEST_PERIOD:
            raise ValueError(f"it must be from one step, {store.settings.analysis.step}, to 45d")
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--since") from None
    check_output(file, store.settings.store.path, store.config)
    report = period_report(store.db, store.settings, length)
    write_output(file, saved_page("period.html", report=report))
    click.echo(f"The report is in {file}.", err=True)


def _print_latest(store: Store, as_json: bool) -> None:
    snapshot = load_snapshot(store.db, store.settings)
    opinions = which_to_believe(store.db)
    incidents = explained(store.db, store.settings, incidents_of(store.db, store.settings.analysis))
    if as_json:
        report = report_json(store.db, snapshot) | {
            "incidents": to_json(incidents),
            "second_opinions": [asdict(each) for each in opinions],
        }
        click.echo(json.dumps(report, indent=2, allow_nan=False))
    else:
        summary = analysis.health_summary(snapshot, incidents)
        findings = analysis.report(snapshot, counts.totals(store.db), explained_drift(store.db, snapshot))
        Console().print(summary, findings, *map(render_opinions, opinions))
