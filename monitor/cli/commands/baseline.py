"""`rag-monitor baseline`: the periods that count as normal."""

import getpass
import json
import math
import sys
from zoneinfo import ZoneInfo

import click
from rich.console import Console

from monitor.analysis.chosen_baseline import accept_baseline, preview_acceptance, set_baseline
from monitor.analysis.to_json import to_json
from monitor.cli.options import Store, json_option, read_time, with_store
from monitor.cli.output.analysis import baseline_summary, baselines_table
from monitor.store.analysis import baselines
from monitor.times import iso

_app_option = click.option("--app", help="The app.  [default: the only one]")
_by_option = click.option("--by", "author", help="Who decides this.  [default: your login name]")


@click.group("baseline")
def command() -> None:
    """List baselines, choose a period as one, or accept a new normal."""


@command.command("list")
@json_option
@with_store
def list_baselines(store: Store, as_json: bool) -> None:
    """Show every version of each app's baseline."""
    versions = baselines.versions(store.db)
    if as_json:
        click.echo(json.dumps(to_json(versions), indent=2))
    elif versions:
        Console().print(baselines_table(versions))
    else:
        needed = store.settings.analysis.baseline_events
        click.echo(f"There is none yet. The first forms from {needed} distinct questions.")


@command.command("set")
@click.option(
    "--from", "start", required=True, metavar="TIME", help="Such as 2026-03-02 or 2026-03-02T09:00Z."
)
@click.option("--to", "end", metavar="TIME", help="Where it ends, not included.  [default: now]")
@_app_option
@_by_option
@with_store
def set_period(store: Store, start: str, end: str | None, app: str | None, author: str | None) -> None:
    """Make a period the baseline. Alerts against the old one end."""
    zone = ZoneInfo(store.settings.events.timezone)
    period = (read_time("--from", start, zone), math.inf if end is None else read_time("--to", end, zone))
    baseline = set_baseline(store.db, store.settings.analysis, store.app(app), period, author or _login())
    click.echo(f"The baseline of {baseline.app} is now {baseline_summary(baseline)}.")


@command.command("accept")
@_app_option
@_by_option
@click.option("--yes", is_flag=True, help="Do not ask first. Only a terminal is asked.")
@click.option("--dry-run", is_flag=True, help="Only show what would become normal.")
@with_store
def accept(store: Store, app: str | None, author: str | None, yes: bool, dry_run: bool) -> None:
    """Accept the present traffic as the new normal, after showing what that is."""
    app = store.app(app)
    preview = preview_acceptance(store.db, store.settings, app)
    click.echo(f"The new normal is the traffic from {iso(preview.new.start)} to {iso(preview.new.end)}.")
    for name, old, new in preview.levels:
        click.echo(f"  {name}: {new} (was {old})")
    click.echo(f"Alerts that end: {', '.join(dict.fromkeys(row.name for row in preview.ending)) or 'none'}.")
    if dry_run or not (yes or not sys.stdin.isatty() or click.confirm("Accept it?", err=True)):
        click.echo("Nothing was changed.")
        return
    baseline = accept_baseline(store.db, store.settings, app, author or _login())
    click.echo(f"The baseline of {baseline.app} is now {baseline_summary(baseline)}.")


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "the command line"
