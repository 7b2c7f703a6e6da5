"""`rag-monitor gold`: labels out, labels in, and whether there are enough."""

import json
import logging
import time
from dataclasses import replace
from pathlib import Path

import click
from rich.console import Console

from monitor.analysis.to_json import to_json
from monitor.cli.options import FILE_OR_STDIO, STDIO, Store, app_option, json_option, with_store, write_output
from monitor.cli.output.tables import figure, new_table
from monitor.events.files.reader import read_rows
from monitor.events.labels import definitions
from monitor.labels.draw import LabelSampler
from monitor.labels.exporting import WRITERS, Sheet, writer_for
from monitor.labels.health import DimensionHealth, LabelHealth, label_health
from monitor.labels.importing import GoldReader
from monitor.labels.messages import UNNAMED
from monitor.labels.record import next_requests, record_labels
from monitor.store.labels import known_apps, unused_labels
from monitor.times import HOUR

log = logging.getLogger(__name__)


@click.group("gold")
def command() -> None:
    """Export events to label, import labels, and see whether there are enough."""


@command.command("import")
@click.argument("file", type=FILE_OR_STDIO)
@click.option("--app", default="default", help="For rows that name no app.")
@click.option("--annotator", help="Who labelled the rows that name nobody.")
@click.option("--by-model", is_flag=True, help="A model made these labels, so they never count as gold.")
@click.option("--picked", is_flag=True, help="Someone chose these events, so they enter no estimate.")
@click.option("--undo", is_flag=True, help="Take back the labels that this file, with these options, gave.")
@with_store
def import_labels(
    store: Store, file: Path, app: str, annotator: str | None, by_model: bool, picked: bool, undo: bool
) -> None:
    """Import labels: all or nothing, and nothing twice.

    FILE is JSONL, JSON, CSV, TSV or xlsx. Rows that `gold export` wrote, or whose ids the daemon drew, are
    live labels. Other rows with texts are reference gold, which `run` scores.
    """
    rows = list(read_rows(file, store.settings.events))
    db = store.open(create=not undo)
    reader = GoldReader(
        db, store.settings, app=app, annotator=annotator or UNNAMED, by_model=by_model, picked=picked
    )
    gold = reader.read(rows, "standard input" if file == STDIO else str(file))
    if undo:
        taken_back = record_labels(db, [replace(label, value=None) for label in gold.labels])
        click.echo(f"{taken_back.replaced:>6,} labels taken back")
        return
    recorded = record_labels(db, gold.labels, reference=gold.reference.values())
    outcomes = {
        "new live labels": recorded.live,
        "new reference labels": recorded.reference,
        "new reference rows, which `rag-monitor run` will score": recorded.new_rows,
        "labels that enter no estimate: by a model, picked, or on events not drawn": recorded.unused,
        "labels that wait for their event: if it is stored, check the id and --app": recorded.waiting,
        "labels already stored": recorded.unchanged,
        "rows with no label, left out": gold.blank_rows,
    }
    for outcome, count in outcomes.items():
        if count:
            click.echo(f"{count:>6,} {outcome}")
    if recorded.replaced:
        log.warning(
            "%d labels replaced the same annotator's earlier ones: name each person with --annotator",
            recorded.replaced,
        )
    if gold.undrawn_traffic and recorded.reference:
        log.warning(
            "%d reference rows are traffic that was not drawn at random: if someone chose them, as the worst "
            "answers, they bias the reference estimate. Then --undo this, and import with --picked",
            gold.undrawn_traffic,
        )


@command.command("export")
@click.argument("file", type=FILE_OR_STDIO, default=STDIO)
@app_option
@click.option("--annotator", help="Who will label: leaves out what they have labelled already.")
@click.option("--limit", type=click.IntRange(1), help="At most this many events.")
@click.option(
    "--draw", type=click.IntRange(1), help="First draw this many more for each app, beyond the budget."
)
@with_store
def export_requests(
    store: Store, file: Path, app: str | None, annotator: str | None, limit: int | None, draw: int | None
) -> None:
    """Write the events that wait for labels.

    FILE ends in .xlsx, .csv, .tsv or .jsonl. Without one, CSV goes to stdout.
    """
    write = WRITERS[".csv"] if file == STDIO else writer_for(file)
    for name in _apps(store, app) if draw or app else ():
        if draw:
            LabelSampler(store.settings).draw_more(store.db, name, draw)
    requests = next_requests(store.db, store.settings, annotator or UNNAMED, app=app, limit=limit)
    write_output(file, write(Sheet(requests, annotator or "", definitions(store.settings))))
    if requests:
        log.info("exported %d events: label them from the top, then run `gold import`", len(requests))
    else:
        log.warning("no events wait for a label: --draw N draws more, if there are events with their texts")


@command.command("status")
@app_option
@click.option(
    "--width",
    type=click.FloatRange(0.001, 1, max_open=True),
    help="The wanted width of an interval, from low to high.  [default: labels.target_width]",
)
@json_option
@with_store
def status(store: Store, app: str | None, width: float | None, as_json: bool) -> None:
    """Show counts, age, agreement and labels needed."""
    width = width or store.settings.labels.target_width
    apps = [
        (label_health(store.db, store.settings, name, width=width), unused_labels(store.db, name))
        for name in _apps(store, app)
    ]
    if as_json:
        rows = [to_json(health) | {"unused": unused} for health, unused in apps]
        click.echo(json.dumps({"apps": rows}))
        return
    if not apps:
        click.echo("No events or labels yet: start `rag-monitor run`, or use `rag-monitor gold import`.")
    for health, unused in apps:
        _print_health(health, unused, store.settings.analysis.longest_window, width)


def _apps(store: Store, app: str | None) -> list[str]:
    return known_apps(store.db) if app is None else [store.app(app)]


def _print_health(health: LabelHealth, unused: dict[str, int], window: str, width: float) -> None:
    click.echo(
        f"{health.app}: gold version {health.gold_version}; {health.queue.unlabelled} events wait "
        f"for a label, and {health.queue.second_opinions} for another person's."
    )
    live, needed = f"live\nin {window}", f"more for\n±{width / 2:g}"
    table = new_table("bare", ["dimension"], [live, "older", "reference", "newest", "kappa", "ties", needed])
    for each in health.dimensions:
        counts = (f"{count:,}" for count in (each.live, each.older, each.reference))
        table.add_row(
            each.dimension,
            *counts,
            _age(each),
            figure(each.agreement.kappa if each.agreement else None),
            str(each.ties),
            f"{each.labels_needed:,}",
        )
    Console().print(table)
    if any(unused.values()):
        click.echo(
            f"In no estimate: {unused['by_model']} labels by models, "
            f"{unused['not_drawn']} on events not drawn, {unused['without_event']} without their event."
        )
    for warning in health.warnings:
        click.echo(f"warning: {warning}")


def _age(health: DimensionHealth) -> str:
    if health.newest_label_at is None:
        return "-"
    hours = max(0.0, time.time() - health.newest_label_at) / HOUR
    return f"{hours / 24:.0f}d" if hours >= 48 else f"{hours:.0f}h" if hours >= 1 else f"{hours * 60:.0f}m"
