import sys
import tempfile
from pathlib import Path

import click

from monitor.cli.options import Store, listen_option, with_settings


@click.command()
@listen_option
@click.option("--db", type=click.Path(path_type=Path), help="Keep the demo's database, in this new file.")
@click.option("--stay/--exit", default=None, help="Serve the page after the story.  [default: in a terminal]")
@click.option(
    "--profile",
    "judges__profile",
    type=click.Choice(["accurate", "fast"]),
    default="fast",
    help="The judges.",
)
@with_settings
def command(store: Store, db: Path | None, stay: bool | None) -> None:
    """Run the whole product on generated traffic, with real models and no broker."""
    own = store.settings
    if db and db.exists():
        raise click.BadParameter(f"{db} exists already, and the demo's events must not mix with yours")

    from monitor.demo.show import demo_settings, show

    with tempfile.TemporaryDirectory(prefix="rag-monitor-demo-") as folder:
        settings = demo_settings(own, db or Path(folder, "demo.db"))
        show(settings, stay=sys.stdout.isatty() if stay is None else stay)
