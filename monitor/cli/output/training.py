"""The results of `judge eval` and `judge status`, for a terminal."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from rich.console import Console

from monitor.cli.output.tables import new_table

if TYPE_CHECKING:
    from monitor.promotion.status import Standing
    from monitor.stats.rates import Interval
    from monitor.training.evaluation import Evaluation, Slice

_NAMES = {
    "auroc": "AUROC",
    "balanced_accuracy": "balanced accuracy",
    "f1_bad": "F1 on bad rows",
    "calibration_error": "calibration error",
    "spearman": "Spearman's rho",
    "label_multiplier": "label multiplier",
}


def print_evaluation(evaluation: "Evaluation") -> None:
    console, judges = _console(), evaluation.judges
    console.print(
        f"{evaluation.dimension}: {evaluation.rows} rows, {evaluation.bad_rows} of them bad. Left out: "
        f"{evaluation.trained_on} trained on, {evaluation.unscored} without a score."
    )
    heads = [f"{role} {judge.version}" for role, judge in zip(("current", "new"), judges, strict=False)]
    table = new_table("ruled", ["95% intervals", *heads])
    for name, title in _NAMES.items():
        table.add_row(title, *(_interval(judge.measures[name]) for judge in judges))
    table.add_section()
    for name, part in judges[0].by_answer_length.items():
        table.add_row(f"{name} ({part.rows})", *(_slice(judge.by_answer_length[name]) for judge in judges))
    for name, part in judges[0].by_variant.items() if len(judges[0].by_variant) > 1 else ():
        table.add_row(f"variant {name} ({part.rows})", *(_slice(judge.by_variant[name]) for judge in judges))
    console.print(table)
    if gain := evaluation.auroc_gain:
        verdict = "better" if gain.low > 0 else "worse" if gain.high < 0 else "not shown to differ"
        console.print(f"The new judge is {verdict}: AUROC changes by {_interval(gain)}.\n")


def print_standings(standings: Sequence["Standing"]) -> None:
    console = _console()
    if not standings:
        console.print("No judge has scored in this database yet.")
    for judge in standings:
        since = datetime.fromtimestamp(judge.since, UTC).date()
        accuracy = (
            "too few to tell its accuracy" if judge.accuracy is None else f"accuracy {judge.accuracy:.1%}"
        )
        console.print(f"{judge.dimension}: {judge.version} ({judge.source}), since {since}: {judge.reason}")
        console.print(f"  {judge.gold_rows} gold rows, {accuracy}")
        if judge.retrain:
            console.print(f"  Retrain: {'; '.join(judge.retrain)}.")
        else:
            console.print(
                "  It does well on gold." if judge.does_well else "  More labels would show how well it does."
            )


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def _interval(interval: "Interval") -> str:
    return f"{interval.value:.3f} ({interval.low:.3f} to {interval.high:.3f})"


def _slice(part: "Slice") -> str:
    return f"{part.error_rate:.0%} wrong, bias {part.bias:+.2f}"
