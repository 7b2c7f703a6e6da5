"""`rag-monitor app`: the apps in the database, and their places under `source.max_apps`."""

import json

import click
from rich.console import Console
from rich.text import Text

from monitor.cli.options import Store, json_option, with_store
from monitor.cli.output.tables import new_table
from monitor.errors import InputError
from monitor.pipeline.screening import place_holders, remove_app
from monitor.store import events
from monitor.store.intake import apps, counts
from monitor.times import iso


@click.group("app")
def command() -> None:
    """List the apps, or remove one."""


@command.command("list")
@json_option
@with_store
def list_apps(store: Store, as_json: bool) -> None:
    """Show each app, its newest event, and whether it holds a place under source.max_apps."""
    db = store.db
    outcomes, holders, refused = counts.by_app(db), place_holders(db), apps.refused(db)
    rows = [
        {
            "app": app,
            "place": "held" if app in holders else "refused" if app in refused else "none",
            "scored": outcomes[app]["scored"] if app in outcomes else 0,
            "newest_event_at": None if (newest := events.newest_time(db, app)) is None else iso(newest),
        }
        for app in apps.known(db)
    ]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    table = new_table("compact", ["App", "Place", "Scored", "Newest event"])
    for row in rows:
        table.add_row(*(Text("-" if cell is None else str(cell)) for cell in row.values()))
    Console().print(table, f"{len(holders)} of {store.settings.source.max_apps} places are held.")


@command.command("remove")
@click.argument("name")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@with_store
def remove(store: Store, name: str, yes: bool) -> None:
    """Delete an app's events, labels, baselines and alerts for good, and free its place.

    It works while `run` does. If the app sends more events, it starts anew.
    """
    store.app(name)
    try:
        agreed = yes or click.confirm(f"Delete all that is stored of {name!r}?", err=True)
    except click.Abort:  # No answer can come, as in a script.
        agreed = False
    if not agreed:
        raise InputError("nothing was removed: answer y, or pass --yes")
    click.echo(f"Removed {name}, with {remove_app(store.db, name):,} events.")
