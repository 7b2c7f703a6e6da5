"""Has an app's traffic moved to other topics, and to which?"""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

from monitor.analysis.drift.keywords import keywords
from monitor.analysis.drift.samples import QuerySampler, Sample, has_new_hours
from monitor.analysis.results import DriftResult, DriftSeverity, DriftTopic
from monitor.analysis.snapshot import latest_drift
from monitor.config import Settings, seconds
from monitor.config.analysis import FEWEST_QUERIES, DriftSettings
from monitor.stats.drift import compare_pool, largest_kl_within
from monitor.stats.neighbours import Pool, pool_samples
from monitor.stats.topics import grown_topics, time_slices
from monitor.store import texts
from monitor.store.analysis import drift
from monitor.times import Period

_ENOUGH = f"{FEWEST_QUERIES} distinct queries"
_ALPHA = 0.01
_FEWEST_GAINED = 15  # In a small window, a few percent are a handful of queries.
_LEAST_KL_SHIFT = 0.1  # Nats: about what one of ten subjects taking over half the traffic gives.
_AT_ONCE = 3  # A gain of this many times `min_share` is drift without waiting for `hold`.
_SEVERITIES: tuple[tuple[float, DriftSeverity], ...] = ((0.3, "high"), (0.1, "medium"), (0.0, "low"))
_RECHECK_SHARE = 0.1  # While less of the window is new, the last check stands.
_MOST_TOPICS, _MOST_REPEATS, _FEWEST_REPEATS, _EXAMPLES = 10, 3, 10, 5
_EXAMPLE_LENGTH = 300


@dataclass(frozen=True, slots=True)
class DriftCheck:
    result: DriftResult
    window_seqs: list[int]
    sampler: QuerySampler | None

    def save(self, db: Database, app: str) -> None:
        if self.sampler and self.sampler.unsaved:
            drift.save_baseline(db, app, self.sampler.version, *self.sampler.unsaved)
        drift.save_check(db, app, asdict(self.result), self.window_seqs)


def check_drift(
    db: Database, settings: Settings, app: str, period: tuple[float, float], watermark: float
) -> DriftCheck:
    """Compares the latest queries with those of the baseline's period. It stores nothing."""
    last, last_seqs = latest_drift(db, app)
    version = drift.latest_version(db, app, watermark)
    sampler = QuerySampler(db, settings.drift, app, version) if version else None
    result, seqs = _measure(sampler, last, last_seqs, period, watermark)
    result = _with_verdict(result, last, settings.drift, watermark)
    if result.waiting_for and last.drifted and version not in (None, last.embedding_version):
        result, seqs = last, last_seqs  # A change of embeddings is no sign that the drift has ended.
    return DriftCheck(result, seqs, sampler)


def explain_drift(db: Database, app: str) -> dict[str, Any]:
    """The latest check as JSON, with keywords and example queries from those texts that are still stored."""
    return _explained(db, *latest_drift(db, app))


def grown_between(
    db: Database, settings: DriftSettings, app: str, before: Period, after: Period
) -> dict[str, Any] | None:
    """The like of `explain_drift` for any two periods. None if either has too few queries."""
    sampler = QuerySampler(db, settings, app, drift.latest_version(db, app, after[1]) or "")
    old, new = sampler.over(before), sampler.over(after)
    if not (old.enough and new.enough):
        return None
    times = {query.seq: query.timestamp for query in old.queries}
    seqs, vectors = drift.vectors(db, old.seqs)
    result = _compare(sampler, before, (np.array([times[seq] for seq in seqs]), vectors), new)
    result = _with_verdict(result, DriftResult(app=app, suspect_since=after[0]), settings, math.inf)
    return _explained(db, result, new.seqs)


def _explained(db: Database, result: DriftResult, seqs: list[int]) -> dict[str, Any]:
    events = texts.load_events(db, [*(seqs if result.topics else ()), *(seq for seq, _ in result.repeats)])
    queries = {seq: event.standalone_query[:_EXAMPLE_LENGTH] for seq, event in events.items()}
    topics = []
    for topic in result.topics:
        inside = [queries[seq] for seq in topic.seqs if seq in queries]
        outside = [query for seq, query in queries.items() if seq not in topic.seqs]
        topics.append(asdict(topic) | {"keywords": keywords(inside, outside), "examples": inside[:_EXAMPLES]})
    repeats = [{"query": queries[seq], "count": count} for seq, count in result.repeats if seq in queries]
    status = "insufficient data" if result.waiting_for else "drifted" if result.drifted else "steady"
    return asdict(result) | {"status": status, "topics": topics, "repeats": repeats}


def _measure(
    sampler: QuerySampler | None,
    last: DriftResult,
    last_seqs: list[int],
    period: tuple[float, float],
    watermark: float,
) -> tuple[DriftResult, list[int]]:
    app = last.app
    baseline = sampler.baseline(period, watermark) if sampler else None
    if not sampler or not baseline:
        return DriftResult(app=app, waiting_for=f"{_ENOUGH} in the baseline"), []
    window = sampler.window(baseline.end, watermark)
    if not window.enough:
        wanted = f"{_ENOUGH} after the baseline, within {sampler.settings.max_age}"
        return DriftResult(app=app, waiting_for=wanted, window_queries=len(window.queries)), []
    sampled = sampler.version, (baseline.start, baseline.end)
    same_baseline = (last.embedding_version, last.baseline_period) == sampled
    changed = len(set(window.seqs).symmetric_difference(last_seqs))
    if same_baseline and changed < 2 * _RECHECK_SHARE * len(window.queries):
        return replace(last, repeats=_repeats(window)), last_seqs
    earlier = drift.baseline_vectors(sampler.db, app, sampler.version, sampler.unsaved and sampler.unsaved[1])
    result = _compare(sampler, (baseline.start, baseline.end), earlier, window)
    if _is_suspect(result, sampler.settings) and has_new_hours(baseline, window):
        return DriftResult(app=app, waiting_for="the rebuilt baseline to cover these hours"), []
    return result, window.seqs


def _compare(
    sampler: QuerySampler,
    period: Period,
    earlier: tuple[NDArray[np.float64], NDArray[np.float16]],
    window: Sample,
) -> DriftResult:
    """`earlier` holds the times and the embeddings of the period's queries."""
    db, app, (times, before) = sampler.db, sampler.app, earlier
    seqs, after = drift.vectors(db, window.seqs)
    if min(len(before), len(after)) < 2:  # `forget` has taken the rest.
        return DriftResult(app=app, waiting_for=f"{_ENOUGH} in a new baseline")
    pool = pool_samples(before, after)
    tests = compare_pool(pool, alpha=_ALPHA)
    topics = _topics(db, pool, times, seqs)
    usual_kl = largest_kl_within(before.astype(np.float64), time_slices(times))
    in_topics = {seq for topic in topics for seq in topic.seqs}
    return DriftResult(
        app=app,
        share=sum(topic.share - topic.baseline_share for topic in topics),
        kl=tests.kl,
        kl_threshold=tests.kl_threshold,
        kl_limit=tests.kl_threshold + max(_LEAST_KL_SHIFT, 2 * usual_kl),
        ks_statistic=tests.ks_statistic,
        ks_p_value=tests.ks_p_value,
        p_value=tests.p_value,
        topics=tuple(topics[:_MOST_TOPICS]) if tests.drifted else (),
        repeats=_repeats(window),
        scores=drift.mean_scores(db, [seq for seq in seqs if seq not in in_topics]),
        window_queries=len(after),
        baseline_queries=len(before),
        baseline_period=period,
        embedding_version=sampler.version,
    )


def _topics(
    db: Database, pool: Pool, baseline_times: NDArray[np.float64], seqs: list[int]
) -> list[DriftTopic]:
    topics = []
    for topic in grown_topics(pool, baseline_times):
        members = [seqs[row] for row in topic.rows]
        scores = drift.mean_scores(db, members)
        topics.append(DriftTopic(topic.share, topic.baseline_share, topic.new, tuple(members), scores))
    return topics


def _repeats(window: Sample) -> tuple[tuple[int, int], ...]:
    seqs = {query.query_hash: query.seq for query in window.queries}
    most = window.asked.most_common(_MOST_REPEATS)
    return tuple((seqs[query], count) for query, count in most if count >= _FEWEST_REPEATS)


def _is_suspect(result: DriftResult, settings: DriftSettings, ease: float = 1.0) -> bool:
    needed = max(settings.min_share, _FEWEST_GAINED / max(1, result.window_queries))
    shifted = result.kl is not None and result.kl_limit is not None and result.kl > result.kl_limit
    return shifted or bool(result.topics and (result.share or 0.0) >= ease * needed)


def _with_verdict(result: DriftResult, last: DriftResult, settings: DriftSettings, now: float) -> DriftResult:
    share = result.share or 0.0
    # Drift continues at half the share that starts it, or a topic near the limit would flap.
    if not _is_suspect(result, settings, ease=0.5 if last.drifted else 1.0):
        return replace(result, drifted=False, severity="none", suspect_since=None)
    since = now if last.suspect_since is None else last.suspect_since
    drifted = last.drifted or now - since >= seconds(settings.hold) or share >= _AT_ONCE * settings.min_share
    severity = next(name for least, name in _SEVERITIES if share >= least) if drifted else "none"
    return replace(result, drifted=drifted, severity=severity, suspect_since=since)
