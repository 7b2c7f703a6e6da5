import gc
import logging

import click

from monitor.cli.options import (
    Store,
    field_option,
    listen_option,
    llm_options,
    since_option,
    source_option,
    with_store,
)

log = logging.getLogger(__name__)

# Above the objects that one read creates. At Python's default, the collector rescans each record many times.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@click.command()
@source_option
@since_option
@listen_option
@field_option
@llm_options
@click.option("--once", is_flag=True, help="Read to the end, score everything, analyse and exit.")
@with_store
def command(store: Store, once: bool) -> None:
    """Score events as they come, and export estimates, drift and alerts."""
    settings = store.with_verdicts()

    from monitor.daemon.daemon import Daemon
    from monitor.store.intake import counts

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if not settings.source.url and not once:
        log.info("no --source is given, so events can only come by POST /v1/events")
    daemon = Daemon(settings, once=once, listen=bool(store.flags["web.listen"]) or not once, deliver=True)
    daemon.control.run_until_signalled(daemon.run())
    totals = counts.totals(store.db)
    summary = ", ".join(f"{records} {outcome.replace('_', ' ')}" for outcome, records in totals.items())
    log.info("%s holds %s", settings.store.path, summary)
