"""`rag-monitor inspect`: what an old log shows."""

import json
import shlex
from itertools import count
from pathlib import Path

import click

from monitor.cli.options import (
    DURATION,
    EXISTING_FILE,
    NEW_FILE,
    Store,
    check_output,
    field_option,
    json_option,
    llm_options,
    setting_option,
    with_settings,
    write_output,
)
from monitor.errors import InputError, MonitorError
from monitor.terminal import printable

_REPEATED = ("judges.profile", "evaluators.endpoint", "evaluators.model")  # In the command to run next.


@click.command("inspect")
@click.argument("file", type=EXISTING_FILE)
@click.option("--html", type=NEW_FILE, help="Also write a report, as one HTML file.")
@json_option
@click.option(
    "--budget", default="10m", type=DURATION, metavar="TIME", help="The most time to take, after reading."
)
@setting_option("--profile", "judges.profile", "The judges.", type=click.Choice(["accurate", "fast"]))
@click.option("--sheet", type=NEW_FILE, help="Only write random events to label, as .xlsx, .csv or .jsonl.")
@click.option("--labels", type=EXISTING_FILE, help="That sheet, filled in. It turns scores into intervals.")
@llm_options
@field_option
@with_settings
def command(
    store: Store,
    file: Path,
    html: Path | None,
    as_json: bool,
    budget: float,
    sheet: Path | None,
    labels: Path | None,
) -> None:
    """Find incidents, new topics, knowledge gaps and the worst answers in a log.

    FILE is JSONL, JSON, CSV, TSV, xlsx or Parquet. It needs no settings, database or labels.
    """
    if sheet and (html or as_json or labels):
        raise click.UsageError("--sheet only writes the sheet: leave out --html, --json and --labels")
    for output in filter(None, (html, sheet)):
        check_output(output, file, labels)
    settings = store.with_verdicts()

    from monitor.cli.output.inspection import print_summary
    from monitor.inspection import wording
    from monitor.inspection.inspection import draw_sheet, inspect, inspection_json
    from monitor.inspection.reading import read_log
    from monitor.inspection.sheet import read_sheet
    from monitor.labels.exporting import writer_for
    from monitor.web.rendering import saved_page

    mapped = [f"--field={name}={path}" for name, path in store.flags["events.fields"]]
    config = ["--config", store.config] if store.config else []
    given = {name.partition(".")[2]: store.flags[name] for name in _REPEATED}
    repeated = [word for name, value in given.items() if value for word in (f"--{name}", value)]

    def again(*more: object) -> str:
        return _command("inspect", file, *mapped, *config, *repeated, *more)

    def as_gold(filled: Path) -> str:
        return _command("gold", "import", filled, *config)

    write_sheet = writer_for(sheet) if sheet else None
    found = read_log(file, settings)
    if not found.events:
        guess = found.mapping and [
            "If this is right, put it in config.toml:",
            *wording.mapping(found).split("\n"),
        ]
        lines = [f"{file} holds no event that can be read.", *wording.shortfalls(found), *guess]
        raise InputError("\n".join(map(printable, lines)))
    if sheet and write_sheet:
        drawn = draw_sheet(found, settings)
        write_output(sheet, write_sheet(drawn))
        click.echo(f"{sheet} holds {len(drawn.requests)} random events. Put 1 for good or 0 for bad:\n")
        click.echo("".join(f"  {name}: {meaning}\n" for name, meaning in drawn.definitions.items()))
        click.echo(f"For the daemon, `{as_gold(sheet)}` stores the filled sheet as reference gold.\n")
        click.echo(f"Then run:\n\n  {again('--labels', sheet)}")
        return
    inspection = inspect(
        found, settings, budget, read_sheet(labels, found.sample, settings) if labels else {}
    )
    if not labels:
        step = (
            "Label about 50 random events, to turn the scores into intervals",
            again("--sheet", _new_sheet()),
        )
    elif any(each.estimate for app in inspection.apps for each in app.scores):
        step = (
            f"To be told of the next fall, run the daemon. `{as_gold(labels)}` gives it these labels "
            "as reference gold, and this shows how it reads",
            _command("check", "--source", file, *mapped, *config),
        )
    else:
        step = f"Label the rest of {labels}, and run this again", again("--labels", labels)
    if as_json:
        click.echo(json.dumps(inspection_json(inspection, step[1]), indent=2, allow_nan=False))
    else:
        print_summary(inspection, settings.analysis, *step)
    if html:
        values = {"inspection": inspection, "says": wording, "step": step, "analysis": settings.analysis}
        write_output(html, saved_page("inspection.html", **values))
        click.echo(f"The report is in {html}.", err=True)
    if inspection.llm_problem:
        raise MonitorError(f"these findings lack the LLM's verdicts: {inspection.llm_problem}")


def _command(*words: object) -> str:
    return shlex.join(["rag-monitor", *map(str, words)])


def _new_sheet() -> Path:
    names = (Path(f"labels-{number}.xlsx" if number > 1 else "labels.xlsx") for number in count(1))
    return next(name for name in names if not name.exists())
