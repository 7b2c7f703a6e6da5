"""`rag-monitor compare`: which of two variants answers better."""

import json
import math
from dataclasses import asdict
from zoneinfo import ZoneInfo

import click

from monitor.cli.options import Store, json_option, read_time, with_store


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
    from monitor.cli.output.comparison import print_comparison
    from monitor.release.comparison import compare_variants

    start = read_time("--since", since, ZoneInfo(store.settings.events.timezone)) if since else -math.inf
    after = math.nextafter(start, -math.inf)
    comparison = compare_variants(store.db, store.settings, store.app(app), a, b, start=after)
    if as_json:
        click.echo(json.dumps(asdict(comparison)))
    else:
        print_comparison(comparison, store.settings.analysis.min_labels)
