"""`rag-monitor score`: judge the records of a file."""

import json
import logging
from collections import Counter
from pathlib import Path

import click

from monitor.cli.options import FILE_OR_STDIN, Store, field_option, llm_options, with_settings
from monitor.events.files.reader import read_events
from monitor.scoring import scored_lines

log = logging.getLogger(__name__)


@click.command("score")
@click.argument("file", type=FILE_OR_STDIN)
@field_option
@llm_options
@with_settings
def command(store: Store, file: Path) -> None:
    """Score each record of a file, with no database.

    FILE is JSONL, JSON, CSV, TSV, xlsx or Parquet, and - is standard input. Prints a JSON line for each.
    """
    settings = store.with_verdicts()
    counts: Counter[str] = Counter()
    records = read_events(file, settings.events, strict_labels=False)
    for line in scored_lines(records, settings):
        click.echo(json.dumps(line))
        counts[line["status"]] += 1
    log.info("%d scored, %d rejected", counts["scored"], counts["rejected"])
