import gc
import logging
from contextlib import closing
from pathlib import Path

import click

from monitor.cli.options import (
    config_option,
    db_option,
    field_option,
    listen_option,
    llm_options,
    since_option,
    source_option,
    with_llm,
)
from monitor.config import load_settings

log = logging.getLogger(__name__)

# Above the objects that one read creates. At Python's default, the collector rescans each record many times.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@click.command()
@config_option
@source_option
@db_option
@since_option
@listen_option
@field_option
@llm_options
@click.option("--once", is_flag=True, help="Read to the end, score everything, analyse and exit.")
def command(
    config: Path | None,
    source: str | None,
    db: Path | None,
    since: str | None,
    listen: str | None,
    fields: dict[str, str],
    endpoint: str | None,
    model: str | None,
    once: bool,
) -> None:
    """Score events as they come, and export estimates, drift and alerts."""
    flags = {"source.url": source, "store.path": db, "source.since": since, "web.listen": listen}
    settings = with_llm(load_settings(config, flags | fields), endpoint, model)

    from monitor.daemon.daemon import Daemon
    from monitor.store.database import open_database
    from monitor.store.intake import counts

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if not settings.source.url and not once:
        log.info("no --source is given, so events can only come by POST /v1/events")
    Daemon(settings, once=once, listen=bool(listen) or not once, deliver=True).run_until_signalled()
    with closing(open_database(settings.store.path)) as database:
        totals = counts.totals(database)
    summary = ", ".join(f"{records} {outcome.replace('_', ' ')}" for outcome, records in totals.items())
    log.info("%s holds %s", settings.store.path, summary)
