"""`rag-monitor gold`: labels out, labels in, and whether there are enough."""

import json
import logging
from dataclasses import replace
from pathlib import Path

import click

from monitor.cli.options import Store, json_option, with_store, write_output

log = logging.getLogger(__name__)

_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
_STDIO = Path("-")


@click.group("gold")
def command() -> None:
    """Export events to label, import labels, and see whether there are enough."""


@command.command("import")
@click.argument("file", type=_FILE)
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
    from monitor.events.files.reader import read_rows
    from monitor.labels.importing import GoldReader
    from monitor.labels.messages import UNNAMED
    from monitor.labels.record import record_labels

    rows = list(read_rows(file, store.settings.events))
    db = store.open(create=not undo)
    reader = GoldReader(
        db, store.settings, app=app, annotator=annotator or UNNAMED, by_model=by_model, picked=picked
    )
    gold = reader.read(rows, "standard input" if file == _STDIO else str(file))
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
@click.argument("file", type=_FILE, default=_STDIO)
@click.option("--app", help="Only this app.")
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
    from monitor.events.labels import definitions
    from monitor.labels.draw import LabelSampler
    from monitor.labels.exporting import WRITERS, Sheet, writer_for
    from monitor.labels.messages import UNNAMED
    from monitor.labels.record import next_requests

    write = WRITERS[".csv"] if file == _STDIO else writer_for(file)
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
@click.option("--app", help="Only this app.")
@click.option(
    "--width",
    type=click.FloatRange(0.001, 1, max_open=True),
    help="The wanted width of an interval, from low to high.  [default: labels.target_width]",
)
@json_option
@with_store
def status(store: Store, app: str | None, width: float | None, as_json: bool) -> None:
    """Show counts, age, agreement and labels needed."""
    from monitor.analysis.to_json import to_json
    from monitor.cli.output.labels import print_health
    from monitor.labels.health import label_health
    from monitor.store.labels import unused_labels

    width = width or store.settings.labels.target_width
    apps = [
        (label_health(store.db, store.settings, name, width=width), unused_labels(store.db, name))
        for name in _apps(store, app)
    ]
    if as_json:
        rows = [to_json(health) | {"unused": to_json(unused)} for health, unused in apps]
        click.echo(json.dumps({"apps": rows}))
        return
    if not apps:
        click.echo("No events or labels yet: start `rag-monitor run`, or use `rag-monitor gold import`.")
    for health, unused in apps:
        print_health(health, unused, store.settings.analysis.longest_window, width)


def _apps(store: Store, app: str | None) -> list[str]:
    from monitor.store.labels import known_apps

    return known_apps(store.db) if app is None else [store.app(app)]
