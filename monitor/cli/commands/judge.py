"""`rag-monitor judge`: make, test and change the judges."""

import json
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

import click

from monitor.cli.options import (
    ANY_FILE,
    EXISTING_FILE,
    Store,
    json_option,
    with_settings,
    with_store,
)
from monitor.cli.output.training import print_evaluation, print_standings
from monitor.errors import InputError, as_input_error
from monitor.events.event import DIMENSIONS
from monitor.judges.card import CARD_FILE, prefetch, read_card
from monitor.store.judges import stored_contexts

_dimension_option = click.option("--dimension", type=click.Choice(DIMENSIONS), help="Only this one.")
_seed_option = click.option("--seed", type=click.IntRange(min=0), default=0, help="For the random choices.")


@click.group("judge")
def command() -> None:
    """Train, test and change the judges."""


@command.command()
@with_settings
def fetch(store: Store) -> None:
    """Download the judges' models, and print where they are.

    For a machine with no network, copy the cache that holds them and set HF_HUB_CACHE to the copy.
    """
    for folder in prefetch(store.settings.judges):
        click.echo(folder)


@command.command()
@click.argument("corpus", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=ANY_FILE, default="synthetic.jsonl", help="The file to write.")
@click.option("--questions", type=click.IntRange(min=1), default=500, help="To write.")
@click.option("--examples", type=EXISTING_FILE, help="Few-shot examples in ARES's columns.")
@click.option("--model", help="A FLAN-T5 model, or the endpoint's.  [default: google/flan-t5-base]")
@click.option("--endpoint", help="An OpenAI-compatible URL to write with. The passages are sent to it.")
@_seed_option
@with_store
def synth(
    store: Store,
    corpus: Path | None,
    out: Path,
    questions: int,
    examples: Path | None,
    model: str | None,
    endpoint: str | None,
    seed: int,
) -> None:
    """Write synthetic training rows about your documents.

    CORPUS is a folder, or a JSONL, CSV or TSV file. Without it, the stored contexts are used.
    """
    from monitor.training.synthetic import corpus as corpora

    store = replace(
        store, flags={**store.flags, "evaluators.endpoint": endpoint, "evaluators.model": endpoint and model}
    )
    settings = store.settings
    if out.exists():
        raise InputError(f"{out} exists: remove it, or name another with --out")
    passages = corpora.read_corpus(corpus) if corpus else corpora.passages(stored_contexts(store.db))
    corpora.require_enough(passages)

    from monitor.training.synthetic.drafts import read_shots
    from monitor.training.synthetic.synth import synthesise
    from monitor.training.synthetic.writers import LOCAL_MODEL, EndpointWriter, LocalWriter

    shots = read_shots(examples) if examples else ()
    with as_input_error("cannot write", out):
        out.parent.mkdir(parents=True, exist_ok=True)
        writer = (
            EndpointWriter(settings.evaluators)
            if endpoint
            else LocalWriter(model or LOCAL_MODEL, settings.judges)
        )
        made = synthesise(passages, writer, out, settings.judges, questions=questions, shots=shots, seed=seed)
    click.echo(f"Kept {made.kept} of {questions} questions on {len(passages)} passages.")
    click.echo(
        f"Wrote {made.kinds.total()} rows to {out}: {', '.join(f'{n} {k}' for k, n in made.kinds.items())}."
    )
    click.echo(f"Check the sample in {made.sample}, then run: rag-monitor judge train {out}")


@command.command()
@click.argument("files", nargs=-1, type=EXISTING_FILE)
@_dimension_option
@click.option("--epochs", type=click.IntRange(min=1), default=3, help="At most.")
@click.option(
    "--learning-rate", type=click.FloatRange(0, 1, min_open=True), default=3e-5, help="At its peak."
)
@click.option("--accumulation", type=click.IntRange(min=1), default=1, help="Batches a step.")
@click.option("--no-verdicts", is_flag=True, help="Leave out the LLM's stored verdicts.")
@_seed_option
@with_store
def train(
    store: Store,
    files: tuple[Path, ...],
    dimension: str | None,
    epochs: int,
    learning_rate: float,
    accumulation: int,
    no_verdicts: bool,
    seed: int,
) -> None:
    """Fine-tune judges on labelled FILES and on the database's labels and verdicts, and print their folders.

    At least half of the gold and of the verdicts is left alone, for estimates and `judge eval`.
    """
    from monitor.training.datasets import read_labelled, training_events, verdict_events

    settings = store.settings
    events = [event for file in files for event in read_labelled(file, settings.events)]
    wanted = [dimension] if dimension else DIMENSIONS
    if store.path or not files or settings.store.path.is_file():
        events += [event for each in wanted for event in training_events(store.db, each)]
        if not no_verdicts:
            events += [event for each in wanted for event in verdict_events(store.db, each)]
    if not (labelled := [each for each in wanted if any(each in event.labels for event in events)]):
        raise InputError(f"nothing to train {dimension or 'a judge'} on: name a file from `judge synth`")

    from monitor.training.finetune import Recipe
    from monitor.training.train import train_custom

    with as_input_error("cannot write", settings.judges.folder):
        settings.judges.folder.mkdir(parents=True, exist_ok=True)
        for each in labelled:
            click.echo(
                train_custom(each, events, Recipe(learning_rate, accumulation, seed), epochs, settings.judges)
            )


@command.command("eval")
@click.argument("judges", nargs=-1)
@_dimension_option
@click.option("--data", type=EXISTING_FILE, help="Labelled events to use in place of the database's gold.")
@_seed_option
@json_option
@with_store
def evaluate(
    store: Store, judges: tuple[str, ...], dimension: str | None, data: Path | None, seed: int, as_json: bool
) -> None:
    """Measure the current judges on gold, or JUDGES beside them.

    Each of JUDGES is a folder from `judge train` or, with --dimension, any model.
    """
    from monitor.training import evaluation

    trials: list[tuple[str, str | None]] = [*_with_dimensions(judges, dimension)]
    if not trials:
        trials = [(each, None) for each in ([dimension] if dimension else DIMENSIONS)]
    db = store.db if store.path or not data or store.settings.store.path.is_file() else None
    results = evaluation.run_trials(trials, db, data, store.settings, seed)
    if as_json:
        click.echo(json.dumps([asdict(result) for result in results], indent=2))
        return
    for result in results:
        print_evaluation(result)


@command.command()
@click.argument("judges", nargs=-1, required=True)
@_dimension_option
@with_store
def promote(store: Store, judges: tuple[str, ...], dimension: str | None) -> None:
    """Rescore the gold, the baseline and the windows with JUDGES, then make them the active ones.

    A running daemon changes over by itself.
    """
    chosen = _with_dimensions(judges, dimension)
    db = store.db  # Before the slow import, so that a missing database fails at once.

    from monitor.promotion import active

    for each, source in chosen:
        candidate = active.load_candidate(each, source, store.settings.judges)
        changed = active.promote(db, candidate, store.settings)
        click.echo(f"{each}: {candidate.version} is {'now' if changed else 'already'} active")


@command.command()
@click.argument("dimension", type=click.Choice(DIMENSIONS))
@with_store
def rollback(store: Store, dimension: str) -> None:
    """Bring back the judge before the active one."""
    db = store.db  # Before the slow import, so that a missing database fails at once.

    from monitor.promotion.active import roll_back

    earlier = roll_back(db, dimension, store.settings)
    click.echo(f"{dimension}: {earlier.version} ({earlier.source}) is active again")


@command.command()
@json_option
@with_store
def status(store: Store, as_json: bool) -> None:
    """Show the active judges, and whether it is time to retrain."""
    from monitor.promotion.status import standings

    found = standings(store.db)
    if as_json:
        rows = [
            asdict(each) | {"since": datetime.fromtimestamp(each.since, UTC).isoformat()} for each in found
        ]
        click.echo(json.dumps(rows, indent=2))
    else:
        print_standings(found)


def _with_dimensions(sources: tuple[str, ...], dimension: str | None) -> list[tuple[str, str]]:
    for source in sources:
        if not dimension and not Path(source, CARD_FILE).is_file():
            raise InputError(f"{source} is no folder from `judge train`: for another model, give --dimension")
    return [(dimension or read_card(Path(source)).dimension, source) for source in sources]
