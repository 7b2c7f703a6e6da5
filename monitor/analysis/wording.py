"""The sentences about estimates and unarmed alerts, for the terminal, the web pages and the JSON."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from monitor.analysis.reported import Reported
from monitor.analysis.results import MORE_CALLS, MORE_LABELS, AlertState, Estimate
from monitor.times import iso

_FAILURES_WORTH_A_WORD = 0.01

BASIS_NAMES = {
    "live": "Live labels",
    "model": "By the model",
    "reference": "Earlier labels",
    "stale": "Unverified",
    "none": "Judge only",
}
BASIS_MEANINGS = {
    "live": "from random labels on this window's traffic",
    "model": "the share that an LLM calls good, which people's labels have not corrected",
    "reference": "from earlier labels; it assumes that traffic is unchanged",
    "stale": "unverified, until this window has random labels",
    "none": "too few labels for a rate; the judge's mean score is not one",
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe(estimate: Estimate) -> str:
    """The figure, its interval and what it rests on."""
    if estimate.value is None:
        return "No answer in this window could be scored."
    wanted = f"{estimate.labels_needed} more random labels from this window"
    if estimate.basis == "none":
        return (
            f"The judge's mean score is {estimate.value:.2f}, which is not a rate. {wanted} would give one."
        )
    bounds = f"{estimate.low:.1%} to {estimate.high:.1%}"
    if estimate.basis == "stale":
        return f"Unverified, as {estimate.stale_because}: {bounds} good. It needs {wanted}."
    rate = f"{estimate.value:.1%} good ({100 * estimate.confidence:g}% interval: {bounds})"
    if estimate.basis == "model" and estimate.llm:
        return f"{estimate.llm.model} calls {rate}. {basis_note(estimate, iso)}"
    if estimate.labelled_span:
        start, end = map(iso, estimate.labelled_span)
        return f"{rate}, from {estimate.labels} random labels on traffic from {start} to {end}."
    if estimate.basis == "live":
        return f"{rate}, from {estimate.labels} labels."
    return f"{rate}, if traffic is still like the {estimate.labels} rows that were labelled earlier."


def basis_note(estimate: Estimate, format_time: Callable[[float], str]) -> str:
    """What the estimate rests on, for a page that already shows its figure."""
    wanted = counted(estimate.labels_needed, "more random label")
    if estimate.value is None:
        return describe(estimate)
    if estimate.basis == "none":
        return f"This is the judge's mean score, not the share of good answers. {wanted} would give that."
    if estimate.basis == "stale":
        return f"The labels are stale, as {estimate.stale_because}. It needs {wanted}."
    if estimate.basis == "model" and (llm := estimate.llm):
        start, end = map(format_time, llm.verdict_span)
        return (
            f"From {llm.verdicts:,} verdicts of {llm.model} on traffic from {start} to {end}. "
            f"{wanted} would correct its errors."
        )
    if estimate.labelled_span:
        start, end = map(format_time, estimate.labelled_span)
        return f"From {estimate.labels:,} random labels on traffic from {start} to {end}."
    return f"Assumes that traffic is still like the {estimate.labels:,} rows labelled earlier."


def llm_worth(estimate: Estimate) -> str:
    """What the LLM's verdicts are worth to this estimate, and what more labels or calls would buy."""
    if not (llm := estimate.llm):
        return ""
    said = []
    if llm.agreement is not None:
        shares = {"bad": llm.finds_bad, "good": llm.passes_good}
        each = " and ".join(
            f"{share:.0%} of the {kind}" for kind, share in shares.items() if share is not None
        )
        said.append(
            f"{llm.model} agrees with {llm.agreement:.0%} of {counted(llm.compared, 'label')}: {each}."
        )
    wide, with_calls = f"The interval is {_points(llm.width)} wide", _points(llm.width_with_more_calls)
    if llm.width_without is None or llm.width_with_more_labels is None:
        buys = f", and {MORE_CALLS:,} more calls would make it about {with_calls}"
        said.append(f"{wide}{buys * (with_calls != _points(llm.width))}.")
    else:
        said.append(
            f"{wide} with its {counted(llm.verdicts, 'verdict')}, and {_points(llm.width_without)} without. "
            f"{MORE_LABELS} more labels would make it about {_points(llm.width_with_more_labels)}, "
            f"and {MORE_CALLS:,} more calls {with_calls}."
        )
    if llm.failed_share >= _FAILURES_WORTH_A_WORD:
        widens = ", which widens the interval" * (estimate.basis == "model")
        said.append(f"The calls for {llm.failed_share:.0%} of the sample failed{widens}.")
    return " ".join(said)


def _points(width: float) -> str:
    return f"{100 * width:.1f} points"


def unarmed_subjects(states: Iterable[AlertState]) -> dict[str, dict[str, list[str]]]:
    """The dimensions and segments of the quiet unarmed alerts, by what they wait for and then by name."""
    return {
        wanted: {name: list(dict.fromkeys(s.subject for s in same if s.subject)) for name, same in by.items()}
        for wanted, by in _unarmed(state for state in states if not state.firing).items()
    }


def unarmed_lines(states: Sequence[AlertState]) -> Iterator[str]:
    """A line for each thing that alerts wait for. An alert that is only partly unarmed names the part."""
    whole = [state for state in states if not state.segment]

    def named(name: str, unarmed: Sequence[AlertState]) -> str:
        if len(unarmed) == sum(state.name == name for state in whole):
            return name
        return f"{name} ({', '.join(state.dimension or 'refusals' for state in unarmed)})"

    for wanted, by_name in _unarmed(whole).items():
        yield f"{', '.join(named(*each) for each in by_name.items())}: waiting for {wanted}"


def _unarmed(states: Iterable[AlertState]) -> dict[str, dict[str, list[AlertState]]]:
    groups: dict[str, dict[str, list[AlertState]]] = {}
    for state in states:
        if state.waiting_for:
            groups.setdefault(state.waiting_for, {}).setdefault(state.name, []).append(state)
    return groups


def reported_cells(row: Reported) -> tuple[str, ...]:
    """The feedback, the median latency, its 95th percentile and the cost, as cells of a table."""
    return (
        "–" if row.feedback is None else f"{row.feedback:.0%} from {row.feedback_events:,}",
        *("–" if each is None else f"{each:,.2f} s" for each in (row.latency_median, row.latency_p95)),
        "–" if row.cost_mean is None else f"{row.cost_mean:.4g}",
    )
