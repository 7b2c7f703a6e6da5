"""What an LLM's verdicts add to a window's estimate, and what they give where labels are too few."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from monitor.analysis.results import MORE_CALLS, MORE_LABELS, Estimate, LlmTier
from monitor.stats.rates import Labelled, Moments, ScoreSums, Verdicts, ppi_moments
from monitor.stats.windowed import LabelArrays, allowing_for_failures
from monitor.times import Period


def by_model(
    by_labels: Estimate,
    model: str,
    asked: LabelArrays,
    terms: tuple[Labelled, ScoreSums],
    span: Period,
    design_effect: float,
) -> Estimate:
    """The share that the LLM calls good. `terms` are its verdicts, which take the place of labels."""
    verdicts, alpha = terms[0], 1 - by_labels.confidence
    moments, rows = ppi_moments(*terms, design_effect=design_effect), verdicts.effective_rows
    failed, growth = _failed_share(asked), _growth(by_labels, asked)
    rate, later = (
        allowing_for_failures(
            replace(moments, from_labels=moments.from_labels / each).rate(rows * each, alpha), failed
        )
        for each in (1, growth)
    )
    return replace(
        by_labels,
        basis="model",
        method="ppi++",
        value=rate.value,
        low=rate.low,
        high=rate.high,
        labels_only=None,
        gate_rate=None,
        labelled_span=None,
        stale_because=None,
        llm=LlmTier(
            model=model,
            verdicts=len(verdicts.labels),
            failed_share=failed,
            verdict_span=span,
            width=rate.high - rate.low,
            width_with_more_calls=later.high - later.low,
        ),
        by_labels=by_labels,
    )


def worth(
    live: Estimate,
    model: str,
    asked: LabelArrays,
    gold: Labelled,
    verdicts: Verdicts,
    both: tuple[Moments, Moments],
) -> LlmTier:
    """`both` are the moments with the verdicts and without them."""
    moments, without = both
    more_labels = 1 + MORE_LABELS / len(gold.labels)

    def width(each: Moments, growth: float = 1) -> float:
        rate = each.rate(gold.effective_rows * growth, 1 - live.confidence)
        return rate.high - rate.low

    def agreement(rows: NDArray[np.bool_]) -> float | None:
        return float(np.mean(verdicts.of_gold[rows] == gold.labels[rows])) if rows.any() else None

    compared = ~np.isnan(verdicts.of_gold) & np.isin(gold.labels, (0, 1))
    return LlmTier(
        model=model,
        verdicts=int(asked.returned.sum()),
        failed_share=_failed_share(asked),
        verdict_span=(float(asked.times[0]), float(asked.times[-1])),
        compared=int(compared.sum()),
        agreement=agreement(compared),
        finds_bad=agreement(compared & (gold.labels == 0)),
        passes_good=agreement(compared & (gold.labels == 1)),
        width=width(moments),
        width_without=width(without),
        width_with_more_labels=width(
            replace(moments, from_labels=moments.from_labels / more_labels), more_labels
        ),
        width_with_more_calls=width(
            replace(moments, from_verdicts=moments.from_verdicts / _growth(live, asked))
        ),
    )


def _failed_share(asked: LabelArrays) -> float:
    return float(np.average(~asked.returned, weights=asked.weights))


def _growth(estimate: Estimate, asked: LabelArrays) -> float:
    """How many times larger more calls would make the sample. The window has only so many events."""
    return 1 + max(0, min(MORE_CALLS, estimate.events - len(asked))) / len(asked)
