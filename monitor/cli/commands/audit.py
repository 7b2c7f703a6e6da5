"""`rag-monitor audit`: second opinions on a file, or on a sample of the store."""

import asyncio
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from monitor.audits.agreement import Opinions
from monitor.audits.command import Audit, from_file, from_store
from monitor.cli.options import ANY_FILE, DURATION, FILE_OR_STDIN, Store, json_option, llm_options, with_store
from monitor.cli.output.evaluators import render_opinions
from monitor.config.evaluators import CLASSIFIERS, VERDICT
from monitor.evaluators.catalogue import check_names
from monitor.evaluators.details import DetailsFile

_STORE_SAMPLE = 100


@click.command("audit")
@click.argument("file", required=False, type=FILE_OR_STDIN)
@click.option(
    "--evaluator",
    "names",
    metavar="NAME",
    multiple=True,
    help="verdict, rubric, ragas, deepeval, retrieval, match, classifiers, a criterion or one that you "
    "installed. May be repeated.  [default: those in the settings, or else verdict]",
)
@llm_options
@click.option(
    "--sample",
    metavar="N",
    type=click.IntRange(min=1),
    help=f"Assess this many events, at random.  [default: all of a file, {_STORE_SAMPLE} of the store]",
)
@click.option(
    "--details",
    type=ANY_FILE,
    help="Add every assessment to this JSONL file, and reuse those that it holds.",
)
@click.option("--app", help="From the store: this app alone.")
@click.option("--since", "period", metavar="24h", type=DURATION, help="From the store: its newest events.")
@click.option("--labelled", is_flag=True, help="From the store: events with people's labels, gold included.")
@json_option
@with_store
def command(
    store: Store,
    file: Path | None,
    names: tuple[str, ...],
    sample: int | None,
    details: Path | None,
    app: str | None,
    period: float | None,
    labelled: bool,
    as_json: bool,
) -> None:
    """Get second opinions on FILE, or without one on a sample of the store.

    The key for the endpoint is read from RAG_MONITOR_LLM_API_KEY. The daemon's daily caps do not apply.
    """
    settings = store.settings
    names = names or settings.evaluators.names or ((VERDICT,) if store.flags["evaluators.endpoint"] else ())
    if not names:
        raise click.UsageError("give an LLM's --endpoint, or name an evaluator, such as --evaluator match")
    if file and (store.path or app or period or labelled):
        raise click.UsageError("--db, --app, --since and --labelled choose from the store: leave out FILE")
    if not file and CLASSIFIERS in names:
        raise click.UsageError("the store has the classifiers' scores: `report` sets them beside the others")
    check_names(names, settings.evaluators)
    if file:
        audit = from_file(file, settings, sample)
    else:
        size = sample or _STORE_SAMPLE
        audit = from_store(store.db, settings, size, app=app, period=period, labelled=labelled)
    audit.details = DetailsFile(details) if details else None
    opinions = asyncio.run(audit.run(names))
    if as_json:
        click.echo(json.dumps(_as_json(audit, opinions), indent=2))
    else:
        _print(audit, opinions)
    if audit.stopped:
        raise audit.stopped


def _as_json(audit: Audit, opinions: Opinions) -> dict[str, Any]:
    report = {}
    for summary in opinions.summaries:
        name, expense = summary.evaluator, audit.expenses[summary.evaluator]

        def is_among(*columns: str, name: str = name) -> bool:
            return any(column.partition(".")[0] == name for column in columns)

        report[name] = asdict(summary) | {
            "rejected_records": audit.rejected,
            "usage": asdict(expense.usage) | {"cost": expense.cost, "seconds": expense.seconds},
            "agreements": [asdict(each) for each in opinions.agreements if each.evaluator == name],
            "pairings": [asdict(each) for each in opinions.pairings if is_among(each.first, each.second)],
            "disagreements": [asdict(each) for each in opinions.disagreements if is_among(*each.scores)],
        }
    return report


def _print(audit: Audit, opinions: Opinions) -> None:
    Console().print(render_opinions(opinions))
    for name, expense in audit.expenses.items():
        if (usage := expense.usage).calls:
            click.echo(
                f"{name} took {usage.calls:,} calls, {usage.input_tokens:,} tokens in, "
                f"{usage.output_tokens:,} out and {expense.seconds:.1f} s"
                + (f", and cost {expense.cost:.4f}" if expense.cost else "")
            )
