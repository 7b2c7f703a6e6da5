"""`rag-monitor export`: stored answers as a file, to fix and to test with."""

import logging
import math
import sys
import time
from contextlib import suppress
from datetime import UTC
from pathlib import Path
from typing import Any, cast, get_args

import click

from monitor.analysis.cases.export import Format, Names, encode, records
from monitor.analysis.cases.lists import Show
from monitor.analysis.cases.selection import Filters, select
from monitor.cli.options import FILE_OR_STDIO, STDIO, Store, app_option, read_time, with_store, write_output
from monitor.config import seconds
from monitor.errors import InputError
from monitor.store import events, texts

log = logging.getLogger(__name__)


def _time(text: str) -> float:
    with suppress(ValueError):
        return time.time() - seconds(text)
    return read_time("the time or age", text, UTC)


@click.command("export")
@click.argument("file", default="-", type=FILE_OR_STDIO)
@click.option("--incident", type=int, help="Only answers during this incident, by its id in `report`.")
@click.option(
    "--gap", "--group", "group", metavar="ID", help="Only this knowledge gap, or other group, by its id."
)
@click.option("--since", metavar="TIME", type=_time, help="From this time in UTC, or this long ago.")
@click.option("--until", metavar="TIME", type=_time, help="Up to this time in UTC, or this long ago.")
@app_option
@click.option("--segment", metavar="KEY=VALUE", help="Only this variant, or this value of a metadata key.")
@click.option("--document", metavar="NAME", help="Only answers for which this document was retrieved.")
@click.option("--topic", metavar="WORDS", help="Only questions on the topic that has these keywords.")
@click.option("--search", metavar="WORDS", help="Only where the question or the answer holds every word.")
@click.option("--show", type=click.Choice(get_args(Show)), help="Which of them.  [default: all]")
@click.option("--worst", is_flag=True, help="The bottom 10%: short for --show worst.")
@click.option("--dimension", help="What to rank by.  [default: the incident's, else answer_faithfulness]")
@click.option("--limit", type=click.IntRange(1), help="At most this many, the lowest scores first.")
@click.option(
    "--format", "form", type=click.Choice(get_args(Format)), help="[default: as FILE ends, else jsonl]"
)
@click.option(
    "--fields",
    type=click.Choice(get_args(Names)),
    default="ragas",
    help="Whose names the fields get. `score` and `gate` read all three.",
)
@with_store
def command(
    store: Store, file: Path, worst: bool, limit: int | None, form: str | None, fields: Names, **given: Any
) -> None:
    """Write stored answers to FILE, or to stdout, the lowest scores first.

    It takes the filters of the page Worst answers. `score` and `gate` read the file back.
    """
    form = form or ("jsonl" if file == STDIO else file.suffix.lower().removeprefix("."))
    if form not in get_args(Format):
        raise InputError(f"cannot tell the format of {file}: end its name in .jsonl, .csv or .xlsx")
    if file.is_file() and file.stat().st_size:
        raise InputError(f"{file} exists: name another file, or delete it")
    seqs = _chosen(store, worst, given)
    stored = texts.still_stored(store.db, seqs)
    kept = [seq for seq in seqs if seq in stored][:limit]
    write_output(file, encode(records(store.db, kept, fields), cast(Format, form), fields))
    if len(kept) < len(seqs[:limit]):
        log.warning("left out %d answers, whose texts have expired or were not kept", len(seqs) - len(kept))
    log.log(logging.INFO if kept else logging.WARNING, "exported %d answers", len(kept))


def _chosen(store: Store, worst: bool, given: dict[str, Any]) -> list[int]:
    """The events that the options keep, of the whole period and every app, the lowest scores first."""
    if worst and given["show"]:
        raise InputError("give either --worst or --show")
    given["show"] = "worst" if worst else given["show"] or "all"
    filters = Filters.model_construct(**{name: value for name, value in given.items() if value is not None})
    if filters.segment and "=" not in filters.segment:
        raise InputError("a segment is written KEY=VALUE, such as variant=b")
    if filters.since and filters.until and filters.since > filters.until:
        raise InputError("--until is before --since")
    app = filters.app and store.app(filters.app)
    apps = [app] if app or filters.group or filters.incident is not None else events.apps(store.db)
    selections = [select(store.db, store.settings, app, filters, sys.maxsize - 1) for app in apps]
    scores = {seq: each.scores.get(seq, math.inf) for each in selections for seq in each.seqs}
    return sorted(scores, key=scores.__getitem__)
