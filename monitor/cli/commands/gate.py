"""`rag-monitor gate`: pass or fail, for CI."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from monitor.cli.options import (
    EXISTING_FILE,
    FILE_OR_STDIN,
    Store,
    app_option,
    json_option,
    llm_options,
    setting_option,
    with_store,
)

_SHARE = click.FloatRange(0, 1)


@click.command("gate")
@click.argument("file", required=False, type=FILE_OR_STDIN)
@click.option(
    "--against", type=EXISTING_FILE, help="Earlier answers to FILE's questions. It then needs no labels."
)
@click.option(
    "--gold", type=EXISTING_FILE, help="Labelled rows that correct the judge on FILE, and set its baseline."
)
@click.option(
    "--baseline", type=_SHARE, help="The rate to hold it to.  [default: the target or the baseline]"
)
@setting_option("--margin", "analysis.margin", "A fall of up to this is none.", type=float)
@click.option("--floor", type=_SHARE, help="For the bottom decile of scores.  [default: analysis.floors]")
@click.option("--strict", is_flag=True, help="Pass only if any fall beyond the margin is ruled out.")
@click.option(
    "--dimension", "dimensions", multiple=True, help="[default: those with labels, a target or a floor]"
)
@app_option
@click.option("--variant", help="Only this variant.")
@click.option("--window", help="Of the database.  [default: the longest]")
@llm_options
@json_option
@with_store
def command(
    store: Store, file: Path | None, against: Path | None, gold: Path | None, as_json: bool, **given: Any
) -> None:
    """Exit 0 only if a fall of 10 points is ruled out, in FILE or without one in the database.

    It also fails on a smaller fall that is proved, and on a bottom decile under its floor.
    With FILE, --db lends the database's labels and baseline.

    With --against, it compares FILE's answers with those of the other file, question by question.
    With --endpoint too, an LLM judges the answers that differ.
    """
    from monitor.analysis.to_json import to_json
    from monitor.release.gate import Criteria
    from monitor.release.gate_files import run_gate
    from monitor.release.gate_pairs import run_paired_gate

    if store.flags["evaluators.endpoint"] and not against:
        raise click.UsageError("--endpoint goes with --against: a database has the verdicts that `run` got")
    settings, criteria, db = store.with_verdicts(), Criteria(**given), store.path
    paired = run_paired_gate(settings, criteria, file, against, others=(gold, db)) if against else None
    verdicts = paired.results if paired else run_gate(settings, criteria, file, gold, db)
    passed = all(verdict.passed for verdict in verdicts)
    if as_json:
        results = [
            asdict(each) | {"passed": each.passed, "estimate": to_json(each.estimate)} for each in verdicts
        ]
        click.echo(
            json.dumps({"passed": passed, **(asdict(paired) if paired else {}), "results": results}, indent=2)
        )
    elif paired:
        click.echo("\n".join(paired.lines()))
    else:
        click.echo("\n".join(line for verdict in verdicts for line in verdict.lines()))
    if not passed:
        sys.exit(1)
