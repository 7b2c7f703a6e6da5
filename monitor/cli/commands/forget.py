import click

from monitor.cli.options import PAIR, Store, app_option, with_store
from monitor.errors import InputError
from monitor.events.redaction import Redactor
from monitor.store.forgetting import forget, wipe


@click.command()
@click.option("--id", "ids", multiple=True, metavar="ID", help="An event's id. May be repeated.")
@click.option("--metadata", multiple=True, metavar="KEY=VALUE", type=PAIR, help="May be repeated.")
@app_option
@click.option(
    "--vacuum/--no-vacuum",
    default=True,
    help="Rewrite the file, so that no fragment stays. The daemon waits meanwhile.",
)
@with_store
def command(
    store: Store, ids: tuple[str, ...], metadata: list[tuple[str, str]], app: str | None, vacuum: bool
) -> None:
    """Erase events for good, with their texts, embeddings and labels.

    An event goes if it matches any --id or --metadata. Exit code 0 means that its text is gone from the
    database's files. Backups and Kafka keep their own copies.
    """
    if not ids and not metadata:
        raise click.UsageError("say what to forget, with --id or --metadata")

    gone = forget(store.db, ids=[each.strip() for each in ids], metadata=metadata, app=app)
    click.echo(f"Erased {gone.events} events, {gone.labels} labels and {gone.rejects} rejected records.")
    wipe(store.db, vacuum=vacuum)
    if not vacuum:
        click.echo("Unused parts of the file may hold fragments until `forget` rewrites it.", err=True)
    redactor = Redactor(store.settings.events)
    if masked := [name for name, value in metadata if redactor.clean(value) != value]:
        raise InputError(
            f"redaction masks this value of {masked[0]} before it is stored, so events that had it cannot be "
            "found by it: name them by --id or by another key"
        )
