from pathlib import Path

import click

from monitor.cli.options import Store, with_store


@click.command()
@click.argument("destination", type=click.Path(dir_okay=False, path_type=Path))
@with_store
def command(store: Store, destination: Path) -> None:
    """Copy the database to DESTINATION, also while the daemon runs."""
    from monitor.store.database import back_up

    back_up(store.open(migrate=False), destination)
    click.echo(f"Wrote {destination} ({destination.stat().st_size / 1e6:,.1f} MB).")
