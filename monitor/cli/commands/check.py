import asyncio
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import click
from tqdm import tqdm

from monitor.cli.options import Store, field_option, since_option, source_option, with_store
from monitor.config import Settings, seconds
from monitor.config.daemon import NOTIFY_VARIABLE
from monitor.delivery.chat import Chat
from monitor.delivery.configured import destinations
from monitor.delivery.destination import DeliveryError
from monitor.errors import InputError, MonitorError
from monitor.events.event import Event, Rejection
from monitor.events.otel.joining import Trace
from monitor.judges import gpu
from monitor.judges.card import not_fetched
from monitor.pipeline.preview import Preview, preview
from monitor.sources.whole_file import is_read_whole
from monitor.store.database import require_intact, require_sqlite
from monitor.terminal import printable
from monitor.times import HOUR, iso
from monitor.web.auth.tokens import load_tokens
from monitor.web.views.labelling import check_guidelines

_SHOWN = 3
_SHORTEST_SPAN_FOR_A_RATE = HOUR


@click.command()
@source_option
@since_option
@field_option
@click.option("--notify", is_flag=True, help=f"Post a test message to {NOTIFY_VARIABLE}.")
@with_store
def command(store: Store, notify: bool) -> None:
    """Check the settings, the database and the source, and show how records would be read."""
    settings = store.settings
    if settings.judges.device == "cuda" or (settings.judges.device == "auto" and gpu.is_present()):
        from monitor.judges.models.runtime import Runtime

        click.echo(f"The judges would run on: {Runtime.choose(settings.judges).device.type}.")

    _check_delivery(settings, notify=notify)
    _check_setup(store)
    if not settings.source.url:
        click.echo("No source is set. Give --source to see how its records would be read.")
        return

    found = asyncio.run(preview(settings))
    rejected = [each for each in found.readings if isinstance(each.outcome, Rejection)]
    readable = [each for each in found.readings if not isinstance(each.outcome, Rejection)]
    kind = "traces" if any(each.trace for each in found.readings) else "records"
    click.echo(
        f"Reached {settings.source.url}: of {len(found.readings)} {kind}, {len(rejected)} would be rejected."
    )
    if found.records and not found.readings:
        click.echo(f"None of its first {len(found.records)} records holds an event or a span of a RAG call.")
    for reading in (*readable[:_SHOWN], *rejected[:_SHOWN]):
        click.echo(f"\n{reading.record.position}")
        for name, value in (*_fields(reading.outcome), *_spans(reading.trace)):
            click.echo(f"  {name:<10}{printable(value)}")
    click.echo("\n" + "\n".join(_sizes(found, settings)))
    if is_read_whole(Path(settings.source.url), settings.events):
        click.echo("Only `run --once` reads this file: a log that `run` follows must be JSONL in UTF-8.")
    if rejected and not readable:
        raise InputError("none of these records can be read: mend the cause above, or map them in [events]")


def _check_setup(store: Store) -> None:
    """Fails on what would stop `run` from starting, apart from the source and the destinations."""
    settings = store.settings
    require_sqlite()
    load_tokens(settings.web)
    check_guidelines(settings)
    if missing := ", ".join(not_fetched(settings.judges)):
        click.echo(f"Not checked: {missing}, which is no folder and not downloaded. `judge fetch` tries it.")
    click.echo("The other settings are valid." if missing else "The settings are valid.")
    if (path := settings.store.path).exists():
        require_intact(store.open(migrate=False), path)
        click.echo(f"The database {path} passes SQLite's check.")


def _check_delivery(settings: Settings, *, notify: bool) -> None:
    if found := destinations(settings):
        click.echo(f"`run` would send to: {', '.join(each.name for each in found)}.")
    if notify:
        if not (chat := next((each for each in found if isinstance(each, Chat)), None)):
            raise InputError(f"--notify needs the webhook's URL in {NOTIFY_VARIABLE}")
        try:
            asyncio.run(chat.post_a_test())
        except DeliveryError as error:
            raise MonitorError(f"the test message was not posted: {error}") from None
        click.echo("The chat took a test message.")


def _fields(parsed: Event | Rejection) -> Iterator[tuple[str, str]]:
    if isinstance(parsed, Rejection):
        yield "rejected", parsed.reason
    else:
        yield "id", parsed.id
        yield "app", parsed.app + (f", variant {parsed.variant}" if parsed.variant else "")
        yield "time", iso(parsed.timestamp)
        yield "query", _short(parsed.query)
        if parsed.contexts is None:
            yield "contexts", "no such field, so only answer relevance is scored: see events.fields"
        else:
            yield "contexts", f"{len(parsed.contexts)}: {_short(' | '.join(parsed.contexts))}"
        yield "answer", _short(parsed.answer)


def _spans(trace: Trace | None) -> Iterator[tuple[str, str]]:
    if trace is None:
        return
    for number, (field, parts) in enumerate(trace.sources().items()):
        spans = ", ".join(f"{part.name or part.role} ({part.span_id})" for part in parts)
        yield "" if number else "spans", f"{field} from {spans or 'none'}"
    if not trace.is_complete:
        yield "", "these records do not complete the trace, so it would wait for source.trace_timeout"


def _short(text: str) -> str:
    return text if len(text) <= 90 else f"{text[:89]}…"


def _sizes(found: Preview, settings: Settings) -> Iterator[str]:
    start = " from where the database left off" if found.resumes else ""
    yield f"Backlog: about {found.backlog:,} records{start}."
    if found.bytes_an_event is None:
        return
    folder = next(each for each in settings.store.path.absolute().parents if each.is_dir())
    free = _size(shutil.disk_usage(folder).free)
    backlog = _size(found.backlog * found.bytes_an_event)
    yield f"Disk: up to {backlog} if all are scored; {folder} has {free} free."
    span = time.time() - min((event.timestamp for event in found.events), default=time.time())
    if found.backlog and span > _SHORTEST_SPAN_FOR_A_RATE:
        kept = found.backlog / span * seconds(settings.store.keep_events) * found.bytes_an_event
        yield f"At this pace, the {settings.store.keep_events} that are kept will take up to {_size(kept)}."


def _size(size: float) -> str:
    return tqdm.format_sizeof(size, "B")
