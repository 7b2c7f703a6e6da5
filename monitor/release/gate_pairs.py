"""The gate on two runs over the same questions, which needs no labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from monitor.analysis.estimates.label_arrays import clusters_of
from monitor.analysis.wording import counted
from monitor.config import Settings
from monitor.config.analysis import AnalysisSettings
from monitor.config.evaluators import VERDICT
from monitor.errors import InputError
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, DEFAULT_APP, DIMENSIONS, Event
from monitor.judges.text.answers import read_answer
from monitor.release.gate import Criteria, Failure, GateResult, inconclusive, rules_out
from monitor.release.gate_files import Records, Scorer, read_all
from monitor.release.pair_verdicts import ask_about_changes, with_verdicts
from monitor.release.pairing import Pairing, pair_up, question
from monitor.stats.paired import WEAK_JUDGE, Change, Run, judged_change, labelled_change
from monitor.stats.rates import Interval

# How `analysis.alpha` is split between the test of all questions and that of the answered ones.
_ALL_SHARE, _ANSWERED_SHARE = 0.8, 0.1
_RISK = 0.1  # How often the fall that must be ruled out may pass.
_MOVED = 0.2  # A question is listed as worse or better if its score moved by this much.
_SHOWN, _QUERY_LENGTH = 5, 100
_OF_THE_ANSWER = (ANSWER_FAITHFULNESS, ANSWER_RELEVANCE)
_NO_SCORE = Failure("missing", "No answer has a score in either file.")
_JUDGE_ALONE = "This rests on {judge} alone, so the interval allows that it saw only {seen:.0%} of the change"


@dataclass(frozen=True, slots=True)
class Moved:
    id: str
    query: str
    old: float | None  # None for a refusal or a missing score.
    new: float | None
    reason: str | None = None  # The LLM's, on the new answer.


@dataclass(frozen=True, slots=True, kw_only=True)
class PairedResult(GateResult):
    """One dimension's verdict. It has a `change`, in place of an estimate and a baseline."""

    change: Interval | None  # None if neither run has a score.
    confidence: float  # That of the change's interval.
    labels: int = 0  # How many labels correct the change. With none, it rests on the judge alone.
    model: str | None = None  # The LLM, if its verdicts took the place of scores.
    seen: float = WEAK_JUDGE  # The least share of the true change that `change` is taken to show.
    missing: dict[str, int] = field(default_factory=dict)  # Refusals and missing scores: "old" and "new".
    worse: tuple[Moved, ...] = ()
    better: tuple[Moved, ...] = ()

    def lines(self) -> Iterator[str]:
        heading, *findings = GateResult.lines(self)
        yield heading
        if self.change:
            alone = _JUDGE_ALONE.format(judge=_one_line(self.model or "the judge"), seen=self.seen)
            basis = f"It is corrected by {self.labels:,} labels" if self.labels else alone
            yield f"  The share of good answers changed by {_with_interval(self.change, self.confidence)}."
            yield f"  {basis}."
            if any(self.missing.values()):
                yield "  Refusals and missing scores count as bad: {old:,} before, {new:,} now.".format(
                    **self.missing
                )
        yield from findings
        for name, moved in (("worse", self.worse), ("better", self.better)):
            if moved:
                most = ", these most of all" * (len(moved) > _SHOWN)
                yield f"  {counted(len(moved), 'question')} got {name}{most}:"
            for each in moved[:_SHOWN]:
                old, new = ("none" if score is None else f"{score:.2f}" for score in (each.old, each.new))
                yield f"    {old} to {new}  {_one_line(each.id)}  {_one_line(each.query)}"
                if each.reason:
                    yield f"      {_one_line(each.reason, 2 * _QUERY_LENGTH)}"


@dataclass(frozen=True, slots=True)
class PairedGate:
    results: list[PairedResult]
    pairs: int
    unpaired: dict[str, list[dict[str, str]]]  # The id and query of rows only in the "old" or the "new" run.
    warnings: list[str]

    def lines(self) -> Iterator[str]:
        yield f"Compared {counted(self.pairs, 'pair')} of answers."
        yield from (f"warning: {warning}" for warning in self.warnings)
        yield from (line for result in self.results for line in result.lines())


def run_paired_gate(
    settings: Settings, criteria: Criteria, new: Records | None, old: Records, *, others: Sequence[object]
) -> PairedGate:
    """`others` are the gold and the database, which this gate has no use for."""
    if new is None:
        raise InputError("--against needs a file of new answers: gate NEW --against OLD")
    if any(each is not None for each in (*others, criteria.baseline, criteria.floor, criteria.window)):
        raise InputError(
            "--against compares two files with each other: "
            "--gold, --db, --baseline, --floor and --window belong to a gate without it"
        )
    pairing, lost = _pairing(read_all(old, settings), read_all(new, settings), criteria)
    known = (*DIMENSIONS, *settings.events.dimensions)
    dimensions = criteria.gated(settings.analysis, "", known, set(known))
    runs, warnings = _score(pairing, dimensions, Scorer(settings))
    clusters = clusters_of([(event.conversation_id, question(event)) for event in pairing.old])
    changed = ask_about_changes(pairing, settings) if VERDICT in settings.evaluators.use else {}
    said = {row: pair for row, pair in changed.items() if not any(each.failures for each in pair)}
    by_llm = [
        with_verdicts(*pair, changed, name) for name, pair in zip(dimensions, runs, strict=True) if said
    ]
    verdicts = compare_runs([*by_llm, *runs], clusters, settings.analysis, criteria.strict)
    if by_llm:
        runs, verdicts = by_llm, list(map(_unless_the_judge_objects, verdicts, verdicts[len(runs) :]))
    model = next((new.metadata["model"] for _, new in said.values()), None)
    reasons = {row: new.metadata["reason"] for row, (_, new) in said.items()}
    verdicts = [_with_unchecked(each, pairing, lost, settings.analysis.margin, criteria) for each in verdicts]
    results = [
        replace(
            verdict,
            app=criteria.app or DEFAULT_APP,
            dimension=dimension,
            model=model if after.seen > WEAK_JUDGE else None,
            missing={"old": int((~before.scored).sum()), "new": int((~after.scored).sum())},
            worse=_moved(pairing.new, before, after, -1, reasons),
            better=_moved(pairing.new, before, after, 1, reasons),
        )
        for dimension, (before, after), verdict in zip(dimensions, runs, verdicts, strict=True)
    ]
    if not criteria.dimensions and any(result.change for result in results):
        warnings += [f"left out {r.dimension}, as neither file has a score" for r in results if not r.change]
        results = [result for result in results if result.change]
    unpaired = {"old": pairing.only_old, "new": pairing.only_new}
    return PairedGate(
        results,
        len(pairing.new),
        {name: [{"id": e.id, "query": e.query} for e in events] for name, events in unpaired.items()},
        [*_pairing_warnings(pairing), *warnings],
    )


def compare_runs(
    runs: Sequence[tuple[Run, Run]], clusters: NDArray[np.intp], settings: AnalysisSettings, strict: bool
) -> list[PairedResult]:
    """Tests each dimension's old and new run. `settings.alpha` of unchanged runs are called regressed."""
    # A dimension on which nothing differs cannot regress, so it takes no share of alpha.
    tested = sum(
        not np.array_equal([old.scores, old.labels], [new.scores, new.labels], equal_nan=True)
        for old, new in runs
    )
    return [_verdict(*pair, clusters, settings, settings.alpha / max(1, tested), strict) for pair in runs]


def _verdict(
    old: Run, new: Run, clusters: NDArray[np.intp], settings: AnalysisSettings, alpha: float, strict: bool
) -> PairedResult:
    confidence = 1 - 2 * _ALL_SHARE * alpha
    kept = old.scored | new.scored
    if not kept.any():
        return PairedResult(change=None, confidence=confidence, failures=(_NO_SCORE,))
    old, new, clusters = old.where(kept), new.where(kept), clusters[kept]
    labels = [int(run.labelled.sum()) for run in (old, new)]
    corrected = min(labels) >= settings.min_labels
    measure = labelled_change if corrected else judged_change
    tests = [("it", measure(old, new, clusters, missing_is_bad=True), _ALL_SHARE * alpha)]
    if (new.scored & ~old.scored).any() and old.scored.any():
        # Any answer beats a refusal, so made-up answers in place of refusals would look like a gain.
        answered = measure(old, new, clusters, missing_is_bad=False)
        tests.append(("the share among answers with a score", answered, _ANSWERED_SHARE * alpha))
    change, margin = tests[0][1].interval(_ALL_SHARE * alpha), settings.margin
    worst, least = min(((each.interval(_RISK).low, each) for _, each, _ in tests), key=lambda t: t[0])
    beyond = f"by more than the margin of {100 * margin:g} points"
    failures = [
        Failure("regressed", f"{subject} is significantly worse, and {beyond}")
        for subject, each, level in tests
        if each.interval(level).high < 0 and each.value / each.seen < -margin
    ][:1]
    if strict and not failures and change.low < -margin:
        failures.append(Failure("strict", f"it may have fallen {beyond}"))
    failures = failures or _inconclusive(least, settings, corrected)
    return PairedResult(
        change=change,
        confidence=confidence,
        labels=sum(labels) * corrected,
        failures=tuple(failures),
        worst_change=worst,
        seen=tests[0][1].seen,
    )


def _unless_the_judge_objects(by_llm: PairedResult, by_scores: PairedResult) -> PairedResult:
    """An LLM may be blind to a kind of fault, so a fall that the classifier proves stands."""
    if any(each.cause == "regressed" for each in by_llm.failures):
        return by_llm
    proved = (each.message for each in by_scores.failures if each.cause == "regressed")
    failures = tuple(Failure("regressed", f"by the classifier's scores, {each}") for each in proved)
    return replace(by_llm, failures=failures or by_llm.failures)


def _inconclusive(change: Change, settings: AnalysisSettings, corrected: bool) -> list[Failure]:
    unit = "labelled questions in each file" if corrected else "different questions"
    otherwise = "" if corrected else f". So may labels on {settings.min_labels} or more of them in both files"

    def worst_with(growth: float) -> float:
        larger = replace(change, size=round(change.size * growth), variance=change.variance / growth)
        return larger.interval(_RISK).low

    return inconclusive(worst_with, settings.margin, change.size, unit, otherwise)


def _with_unchecked(
    verdict: PairedResult, pairing: Pairing, lost: int, margin: float, criteria: Criteria
) -> PairedResult:
    """A question whose new answer was not scored may have turned bad, so a pass must allow that all did."""
    lacking = f"the new file lacks {counted(lost, 'question')} of the old"
    if criteria.strict and lost:
        return replace(verdict, failures=(*verdict.failures, Failure("strict", lacking)))
    if verdict.failures or verdict.worst_change is None:
        return verdict
    pairs, copied = len(pairing.new), 0 if verdict.labels else _copied_scores(pairing)
    worst = (verdict.worst_change * pairs - lost - copied) / (pairs + lost)
    if rules_out(worst, margin):
        return replace(verdict, worst_change=worst)
    reason = (
        f"{counted(copied, 'answer')} changed and their own scores did not. Remove `scores` if it was copied."
        if copied > lost
        else f"{lacking}. Answer them too, or take them out of the old file."
    )
    return replace(verdict, worst_change=worst, failures=(Failure("inconclusive", reason),))


def _copied_scores(pairing: Pairing) -> int:
    """How many answers changed, if all kept their own scores. Verdicts of 0 or 1 may well stay the same."""
    pairs = zip(pairing.old, pairing.new, strict=True)
    rewritten = [(old, new) for old, new in pairs if (old.answer, old.contexts) != (new.answer, new.contexts)]
    rewritten = [pair for pair in rewritten if not any(read_answer(event.answer).refusal for event in pair)]
    graded = any(0 < (score or 0) < 1 for _, new in rewritten for score in new.scores.values())
    return len(rewritten) * (graded and all(old.scores == new.scores for old, new in rewritten))


def _pairing(old: Sequence[Event], new: Sequence[Event], criteria: Criteria) -> tuple[Pairing, int]:
    """Also counts the old questions that no variant of the new file answers."""
    if criteria.app:
        old, new = ([e for e in events if e.app in (criteria.app, DEFAULT_APP)] for events in (old, new))
    chosen = [event for event in new if criteria.variant in (None, event.variant)]
    for name, events in (("old", old), ("new", chosen)):
        if not events:
            which = " of that app or variant" * bool(criteria.app or criteria.variant)
            raise InputError(f"the {name} file has no events{which}")
    pairing = pair_up(old, chosen)
    if not pairing.new:
        raise InputError("the two files share no id and no query, so there is nothing to compare")
    asked = {question(event) for event in (*new, *pairing.old)}
    return pairing, len({question(event) for event in pairing.only_old} - asked)


def _score(
    pairing: Pairing, dimensions: Sequence[str], scorer: Scorer
) -> tuple[list[tuple[Run, Run]], list[str]]:
    """Each dimension's old and new run, and warnings. One judge scores both answers of a pair."""
    sides = (pairing.old, pairing.new)
    brought = [{name for event in events for name in event.scores} for events in sides]
    shared = brought[0] & brought[1]
    pairs = list(zip(*sides, strict=True))
    # Where only one answer of a pair has a score of its own, the other's is missing: ours would not compare.
    own = [shared & {*old.scores, *new.scores} for old, new in pairs]
    scored = [
        scorer.score(
            [
                replace(event, scores={name: event.scores.get(name) for name in names})
                for event, names in zip(events, own, strict=True)
            ],
            dimensions,
        )
        for events in sides
    ]
    runs = []
    for dimension in dimensions:
        # Some judges call a refusal perfectly faithful. The contexts are as good whatever the answer.
        old, new = (
            Run(
                np.where(each.refused & (dimension in _OF_THE_ANSWER), np.nan, each.column(dimension)),
                each.labels(dimension),
            )
            for each in scored
        )
        runs.append((old, new))
    warnings = [
        f"only one file has its own scores of {name}, so the judge scored both afresh"
        for name in dimensions
        if name in brought[0] ^ brought[1]
    ]
    return runs, warnings


def _pairing_warnings(pairing: Pairing) -> Iterator[str]:
    for name, events in (("old", pairing.only_old), ("new", pairing.only_new)):
        if events:
            shown = ", ".join(f'"{_one_line(event.query)}"' for event in events[:3])
            yield f"left out {counted(len(events), 'unpaired row')} of the {name} file, such as {shown}"


def _moved(
    events: Sequence[Event], old: Run, new: Run, direction: int, reasons: Mapping[int, str]
) -> tuple[Moved, ...]:
    """The questions whose scores moved that way, furthest first."""
    moves = direction * (np.nan_to_num(new.scores) - np.nan_to_num(old.scores))
    return tuple(
        Moved(
            events[row].id,
            events[row].query,
            _score_of(old, row),
            _score_of(new, row),
            reasons.get(row),
        )
        for row in np.argsort(-moves, kind="stable").tolist()
        if moves[row] >= _MOVED
    )


def _score_of(run: Run, row: int) -> float | None:
    return None if np.isnan(run.scores[row]) else float(run.scores[row])


def _with_interval(change: Interval, confidence: float) -> str:
    value, low, high = (f"{100 * each:+z.1f}" for each in (change.value, change.low, change.high))
    return f"{value} points ({100 * confidence:.3g}% interval: {low} to {high})"


def _one_line(text: str, length: int = _QUERY_LENGTH) -> str:
    """Users' text without the control characters that a terminal or a CI log would act on."""
    words = "".join(each if each.isprintable() else " " for each in text).split()
    return " ".join(words)[:length]
