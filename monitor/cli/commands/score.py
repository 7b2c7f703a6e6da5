"""`rag-monitor score`: judge the records of a file."""

import json
import logging
from collections import Counter
from pathlib import Path

import click

from monitor.cli.options import config_option, field_option, llm_options, with_llm
from monitor.config import load_settings

log = logging.getLogger(__name__)


@click.command("score")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
@field_option
@llm_options
@config_option
def command(
    file: Path, fields: dict[str, str], endpoint: str | None, model: str | None, config: Path | None
) -> None:
    """Score each record of a file, with no database.

    FILE is JSONL, JSON, CSV, TSV, xlsx or Parquet, and - is standard input. Prints a JSON line for each.
    """
    from monitor.events.files.reader import read_events
    from monitor.scoring import scored_lines

    settings = with_llm(load_settings(config, fields), endpoint, model)
    counts: Counter[str] = Counter()
    records = read_events(file, settings.events, strict_labels=False)
    for line in scored_lines(records, settings):
        click.echo(json.dumps(line))
        counts[line["status"]] += 1
    log.info("%d scored, %d rejected", counts["scored"], counts["rejected"])
