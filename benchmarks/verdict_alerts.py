"""How soon an LLM's verdicts page on a fall, and how often they page in a healthy month.

    python -m benchmarks.verdict_alerts [--months 200] [--runs 201]

The traffic is that of `benchmarks.alerts`. The daemon's own pacing spends 1,000 calls a day, and its own test
is checked each hour.
"""

import argparse
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from benchmarks import alerts
from benchmarks.alerts import BUDGET
from dev import simulated
from dev.simulated import DAY, FAITHFULNESS, GOOD_LLM, HOUR, MONDAY, WEEK
from monitor.audits.budget import RESERVED, AuditPace
from monitor.config.alert_types import ALERT_TYPES
from monitor.config.evaluators import EvaluatorSettings
from monitor.evaluators.llm.replies import Usage
from monitor.stats.cusum import Cusum
from monitor.stats.regression import stream_weights
from monitor.stats.verdicts import SUSPICIOUS, VerdictTest
from monitor.stats.windowed import LabelArrays

CALLS = 1_000
SETTINGS = EvaluatorSettings(daily_calls=CALLS, daily_tokens=10**9)


def paced_sample(times, draws):
    """The events that the daemon asks about in the normal way, which leaves the reserve alone."""
    pace, asked, spent = AuditPace.guess(MONDAY, calls=1), np.zeros(len(times), dtype=bool), Counter()
    hours = np.arange(MONDAY, times[-1] + HOUR, HOUR)
    edges = np.searchsorted(times, hours)
    for hour, first, last in zip(hours, edges, edges[1:], strict=False):
        if last > first:
            pace.record_traffic(last - first, hour + HOUR / 2)
            used = Usage(spent[hour // DAY] + round(RESERVED * CALLS))
            chance = pace.probability(SETTINGS, used, unseen=last - first, queued=0, more_to_come=True)
            drawn = first + np.flatnonzero(draws[first:last] < chance)[: max(0, CALLS - used.calls)]
            asked[drawn] = True
            spent[hour // DAY] += len(drawn)
    return asked


def hourly_states(times, evidence):
    """The CUSUM at the end of each hour in which it is suspicious or fires."""
    cusum, states = Cusum(), {}
    for time, each in zip(times.tolist(), evidence.tolist(), strict=True):
        if each > 0 or cusum.level:
            cusum.add(each, time)
            if not time % HOUR and (cusum.firing or cusum.level >= SUSPICIOUS):
                states[time] = replace(cusum)
    return states


def first_page(rng, events, score_tests, llm=GOOD_LLM, failures=(0, 0), beside_labels=False):
    """When the verdicts first page, or infinity. `failures` are the shares that fail, of good and of bad."""
    times, draws = events.times, rng.random(len(events))
    _, first, questions = np.unique(events.questions, return_index=True, return_inverse=True)
    failed = rng.random((len(events), 1)) < np.where(events.labels[:, [FAITHFULNESS]], *failures)
    verdicts = np.where(failed, np.nan, simulated.llm(rng, events.labels, *llm))[first[questions]]
    asked, reserve_spent = paced_sample(times, draws), Counter()

    def stream(dimension, start, end):
        rows = np.arange(*np.searchsorted(times, [start, end]))
        rows = rows[asked[rows] & ~np.isnan(events.scores[rows, dimension])]
        ones = np.ones(len(rows))
        weights = stream_weights(times[rows], ones, questions[rows], HOUR)
        return LabelArrays(times[rows], verdicts[rows, dimension], ones, ones, weights, questions[rows])

    start, watches = MONDAY + WEEK, []
    for name, dimension, ends, evidence in score_tests:
        if name == "RagJudgeScoreDropped":
            baseline = stream(dimension, MONDAY, start)
            test = VerdictTest(baseline, len(baseline) / 7, BUDGET, beside_labels=beside_labels)
            # To save time, the test runs only in the hours in which something could happen.
            at, own = test.evidence(stream(dimension, start, np.inf))
            levels = np.cumsum(own) - np.minimum(0, np.minimum.accumulate(np.cumsum(own)))
            due = set(at[levels >= SUSPICIOUS] // HOUR * HOUR + HOUR)
            watches.append((dimension, test, due, hourly_states(ends, evidence)))
    for now, (dimension, test, due, on_scores) in product(np.arange(start + HOUR, times[-1], HOUR), watches):
        if now not in due and now not in on_scores:
            continue
        scores, period = on_scores.get(now, Cusum()), (dimension, max(start, now - WEEK), now)
        run = partial(test.run, dropped_since=scores.onset if scores.firing else None)
        cusum = run(stream(*period))
        onsets = [each.onset for each in (scores, cusum) if each.firing or each.level >= SUSPICIOUS]
        left = round(RESERVED * CALLS) - reserve_spent[now // DAY]
        if onsets and left and not cusum.firing:
            waiting = np.flatnonzero(~asked & (times >= min(onsets)) & (times < now))
            extra = waiting[np.argsort(draws[waiting])][:left]
            asked[extra] = True
            reserve_spent[now // DAY] += len(extra)
            cusum = run(stream(*period))
        if cusum.firing:
            return now
        if cusum.level:
            due.add(now + HOUR)
    return np.inf


def healthy_month(month, beside_labels):
    """Whether the verdicts paged, and whether anything did."""
    rng = np.random.default_rng([5, month])
    events = simulated.traffic(rng, 37)
    tests = list(alerts.label_free_tests(events))
    found = alerts.label_free_alarms(events, tests)
    labelled = events[rng.random(len(events)) < alerts.LABELS_A_DAY / 2_000]
    found += alerts.label_alarms(labelled, found) if beside_labels else []
    paged = np.isfinite(first_page(rng, events, tests, beside_labels=beside_labels))
    return paged, paged or any(ALERT_TYPES[each.name].critical for each in found)


def delay(run, rate=0.8, **options):
    """Events from a fall to the page. The fall comes at any time in a week."""
    rng = np.random.default_rng([6, run])
    fall = MONDAY + WEEK * (1 + rng.random())
    events = simulated.traffic(
        rng, (fall - MONDAY) / DAY + 4, faithful=lambda times: np.where(times < fall, 0.9, rate)
    )
    paged = first_page(rng, events, alerts.label_free_tests(events), **options)
    return np.sum((events.times > fall) & (events.times <= paged)) if fall < paged < np.inf else np.inf


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--months", type=int, default=200)
    parser.add_argument("--runs", type=int, default=201, help="half as many for the other LLMs")
    arguments = parser.parse_args()
    llms = {
        "a good LLM": {},
        "a good LLM beside labels": {"beside_labels": True},
        "a fair LLM": {"llm": (0.7, 0.9)},
        "a good LLM that fails on 30% of bad answers": {"failures": (0.02, 0.3)},
    }
    for title, options in llms.items() if arguments.runs else ():
        found = [
            delay(run, **options)
            for run in range(arguments.runs // (2 if options.keys() - {"beside_labels"} else 1))
        ]
        print(
            f"0.90 to 0.80, {title}: median {np.median(found):,.0f} events, "
            f"{np.isfinite(found).mean():.0%} paged within four days",
            flush=True,
        )
    for beside_labels in (False, True) if arguments.months else ():
        own, any_ = np.mean([healthy_month(n, beside_labels) for n in range(arguments.months)], axis=0)
        print(
            f"{arguments.months} healthy months, with{'' if beside_labels else 'out'} labels: "
            f"verdicts paged in {own:.1%}, and anything in {any_:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
