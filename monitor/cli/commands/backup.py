from pathlib import Path

import click

from monitor.cli.options import ANY_FILE, Store, with_store
from monitor.store.database import back_up


@click.command()
@click.argument("destination", type=ANY_FILE)
@with_store
def command(store: Store, destination: Path) -> None:
    """Copy the database to DESTINATION, also while the daemon runs."""
    back_up(store.open(migrate=False), destination)
    click.echo(f"Wrote {destination} ({destination.stat().st_size / 1e6:,.1f} MB).")
