import json

import click

from monitor.cli.options import Store, app_option, json_option, with_store
from monitor.pipeline.retry_rejects import retry_rejects
from monitor.store.intake import rejects
from monitor.terminal import printable
from monitor.times import iso

_RETRY_WORDS = {
    "queued": "queued: `rag-monitor run` scores them",
    "still rejected": "still rejected: `rag-monitor rejects list` says why",
    "not kept": "cannot be retried, as their text was not kept",
    "no room": "not tried, as the queue is full: retry when it has drained",
}


@click.group()
def command() -> None:
    """List the records that could not be read, and retry them."""


@command.command("list")
@app_option
@click.option("--limit", type=click.IntRange(1), default=20, help="How many to show.")
@json_option
@with_store
def list_rejects(store: Store, app: str | None, limit: int, as_json: bool) -> None:
    """Show the newest, each with its position and reason. --json gives a line each, with the record."""
    found = rejects.newest(store.db, app, limit)
    for reject in found:
        received = iso(reject.received_at)
        if as_json:
            fields = {"id": reject.event_id, "app": reject.app, "position": reject.position}
            record = reject.raw.decode(errors="backslashreplace") if reject.raw is not None else None
            click.echo(
                json.dumps(fields | {"received_at": received, "reason": reject.reason, "record": record})
            )
        else:
            click.echo(printable(f"{received}  {reject.app}  {reject.position}: {reject.reason}"))
    if not found:
        click.echo("No rejected records are stored.", err=True)


@command.command()
@app_option
@with_store
def retry(store: Store, app: str | None) -> None:
    """Read them again with today's settings, and queue those that are now events."""
    outcomes = retry_rejects(store.db, store.settings, app)
    for outcome, records in outcomes.items():
        click.echo(f"{records} {_RETRY_WORDS[outcome]}")
    if not outcomes:
        click.echo("There is nothing to retry.")
