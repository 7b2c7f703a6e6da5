"""How good the judges are, and whether estimates built on them rank systems rightly (ARES's test).

python -m benchmarks.judge_quality DATA_FOLDER [--profile accurate|fast] [--only NAME]
    [--cases FILE] [--twins FILE]

docs/reference/model-card.md lists the files of the folder. All of them take hours on a CPU: see --rows.
"""

import argparse
import json
import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import kendalltau

from benchmarks import chat_answers
from dev.readers import split_source
from dev.written.chat import REFUSAL
from monitor.config import load_settings
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, Event
from monitor.events.files.reader import read_events, read_rows
from monitor.judges.panel import Panel
from monitor.promotion.rescoring import JudgeCandidate
from monitor.stats import estimate_rate
from monitor.stats.classification import Bootstrap, auroc, calibration_error, f1_of_bad
from monitor.stats.rates import Floats
from monitor.training.datasets import read_labelled
from monitor.training.evaluation import score_all

RATES = np.arange(0.7, 0.901, 0.025)
LABELS, TRAFFIC, SEEDS = 300, 2000, 200


class Trial(NamedTuple):
    dimension: str
    file: str
    ranks_systems: bool = False


TRIALS = {
    "ragtruth": Trial(ANSWER_FAITHFULNESS, "ragtruth_qa_test.jsonl", ranks_systems=True),
    "ragtruth_qa": Trial(ANSWER_FAITHFULNESS, "more/ragtruth_qa_6gen_test.jsonl.gz"),
    "ragtruth_summary": Trial(ANSWER_FAITHFULNESS, "more/ragtruth_summary_6gen_test.jsonl.gz"),
    "ragtruth_data2txt": Trial(ANSWER_FAITHFULNESS, "more/ragtruth_data2txt_6gen_test.jsonl.gz"),
    "attributionbench": Trial(ANSWER_FAITHFULNESS, "more/attributionbench_test.jsonl.gz"),
    "summedits": Trial(ANSWER_FAITHFULNESS, "more/summedits_test.jsonl.gz"),
    "wice": Trial(ANSWER_FAITHFULNESS, "more/wice_test.jsonl.gz"),
    "nomiracl": Trial(CONTEXT_RELEVANCE, "nomiracl_en.jsonl", ranks_systems=True),
    "nomiracl_multi": Trial(CONTEXT_RELEVANCE, "more/nomiracl_multi_test.jsonl.xz"),
    "selqa": Trial(CONTEXT_RELEVANCE, "more/selqa_test.jsonl.gz"),
    "epqa": Trial(CONTEXT_RELEVANCE, "more/epqa_dev.jsonl.gz"),
    "feedbackqa": Trial(ANSWER_RELEVANCE, "more/feedbackqa_test.jsonl.xz", ranks_systems=True),
    "alce": Trial(ANSWER_RELEVANCE, "more/alce_utility.jsonl.gz"),
}


def measure(
    name: str, judge: JudgeCandidate, events: Sequence[Event], out: Path | None
) -> tuple[Floats, Floats]:
    """Every row counts. One with no score, as a refusal is, counts as passed."""
    labels = np.array([event.labels[judge.dimension] for event in events], dtype=float)
    given = score_all(judge, events)
    if out:
        rows = ({"scores": {judge.dimension: None if np.isnan(score) else score}} for score in given)
        (out / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    scores = np.nan_to_num(given, nan=1.0)
    bootstrap = Bootstrap(labels, [event.metadata.get("group", event.query) for event in events])
    area = bootstrap.interval(auroc, scores)
    print(
        f"{name}, {judge.dimension}: {len(events)} rows, {np.isnan(given).sum()} without a score\n"
        f"  AUROC {area.value:.3f} ({area.low:.3f} to {area.high:.3f}), "
        f"F1 on bad rows {f1_of_bad(labels, scores):.3f}, "
        f"calibration error {calibration_error(labels, scores):.3f}, "
        f"mean score {np.nanmean(given):.3f} where {labels.mean():.3f} are good",
        flush=True,
    )
    return labels, scores


def rank_systems(labels: Floats, scores: Floats) -> None:
    """Mock systems are drawn, with replacement, from half of the rows, and labelled rows from the rest."""
    taus = []
    for seed in range(SEEDS):
        rng = np.random.default_rng(seed)
        gold_pool, traffic_pool = np.array_split(rng.permutation(len(labels)), 2)
        shared = mock(labels, gold_pool, RATES.mean(), LABELS, rng)
        estimates = []
        for rate in RATES:
            traffic = scores[mock(labels, traffic_pool, rate, TRAFFIC, rng)]
            own = mock(labels, gold_pool, rng.binomial(LABELS, rate) / LABELS, LABELS, rng)
            estimates.append(
                (
                    estimate_rate(labels[shared], scores[shared], traffic, method="ppi").value,
                    estimate_rate(labels[own], scores[own], traffic).value,
                    labels[own].mean(),
                )
            )
        taus.append([kendalltau(RATES, column).statistic for column in np.transpose(estimates)])
    print(
        "  Kendall's tau: {:.2f} with one set of labels for all (ARES's way), "
        "{:.2f} with each system's own, {:.2f} from those labels alone".format(*np.mean(taus, axis=0))
    )


def mock(labels: Floats, pool: np.ndarray, rate: float, size: int, rng: np.random.Generator) -> np.ndarray:
    good = round(float(rate) * size)
    sides = ((1, good), (0, size - good))
    return np.concatenate([rng.choice(pool[labels[pool] == label], count) for label, count in sides])


def refusals(panel: Panel, data: Path) -> None:
    _, events = split_source(data, REFUSAL, "more/refusals_delucionqa.jsonl.gz")
    answered = np.array([1 - event.labels[REFUSAL] for event in events], dtype=float)
    found = np.array([not answer.refusal for answer in panel.judges[ANSWER_RELEVANCE].answers(events)], float)
    print(f"refusals: F1 {f1_of_bad(answered, found):.3f}, {(answered == 0).sum()} in {len(events)} rows")


def cases(panel: Panel, file: Path) -> None:
    """Each line's `expect` gives a `status`, `refusal`, or dimensions that must be "high", "low" or null."""
    rows = [row.fields for row in read_rows(file)]
    missed = 0
    for row, (position, event) in zip(rows, read_events(file, load_settings().events), strict=True):
        found = {"status": "rejected"}
        if isinstance(event, Event):
            (judgement,) = panel.judge([event])
            found = {"status": "scored", "refusal": judgement.refusal} | {
                dimension: None if score.value is None else "high" if score.value > 0.5 else "low"
                for dimension, score in judgement.scores.items()
            }
        if wrong := [key for key, value in row.get("expect", {}).items() if found.get(key) != value]:
            missed += 1
            print(f"  {position}, {row.get('id')}: {', '.join(wrong)}")
    print(f"{file.name}: {len(rows) - missed} of {len(rows)} lines are right")


def main() -> None:
    names = ["chat", "gate", *TRIALS, "refusals"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--profile", choices=("accurate", "fast"))
    parser.add_argument("--only", choices=names, nargs="*", default=names)
    parser.add_argument("--cases", type=Path, nargs="*", default=[])
    parser.add_argument("--twins", type=Path, nargs="*", default=[])
    parser.add_argument("--rows", type=int, help="a seeded sample of this size from each file")
    parser.add_argument("--scores", type=Path, help="a folder to keep the scores in")
    parser.add_argument("--config", type=Path)
    arguments = parser.parse_args()
    panel = Panel(load_settings(arguments.config, {"judges.profile": arguments.profile}).judges)
    for file in arguments.cases:
        cases(panel, file)
    for file in arguments.twins:
        chat_answers.twins_in(panel, file)
    others = {
        "chat": chat_answers.held_out_twins,
        "gate": chat_answers.gate,
        "refusals": partial(refusals, data=arguments.data),
    }
    for name in arguments.only:
        if not (trial := TRIALS.get(name)):
            others[name](panel)
            continue
        events = read_labelled(arguments.data / trial.file)
        if arguments.rows:
            events = random.Random(0).sample(events, min(arguments.rows, len(events)))
        judge = JudgeCandidate(trial.dimension, name, name, panel.judges[trial.dimension].score)
        measured = measure(name, judge, events, arguments.scores)
        if trial.ranks_systems:
            rank_systems(*measured)


if __name__ == "__main__":
    main()
