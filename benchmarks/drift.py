"""Drift on CLINC150: the false alarms, power and speed of one check, and the alert over whole months.

python benchmarks/drift.py clinc150_queries.jsonl --cache clinc.npy

Each line of the file has a `query` and its `domain`. The embedding model is that of `judges.profile`.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import ks_2samp
from sqlite_utils import Database

from monitor.analysis.drift.check import check_drift
from monitor.config import Settings, load_settings
from monitor.events.event import Event
from monitor.judges.judgement import Judgement
from monitor.stats import compare_embeddings
from monitor.stats.drift import compare_pool
from monitor.stats.neighbours import pool_samples
from monitor.stats.topics import grown_topics
from monitor.store import scores
from monitor.store.database import open_database, transaction
from monitor.store.intake import queue

BASELINE, WINDOW, ALPHA, REPEATS = 2000, 500, 0.05, 40
STEP, HOUR, DAY, WEEK = 300, 3600, 86_400, 604_800
EVENTS_A_DAY = 1000


@dataclass(frozen=True)
class Corpus:
    queries: list[str]
    domains: NDArray[np.intp]
    vectors: NDArray[np.float32]


def load(path: Path, cache: Path | None) -> Corpus:
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    queries = [row["query"] for row in rows]
    if cache and cache.exists():
        vectors = np.load(cache)
    else:
        from monitor.judges.card import find_embedder
        from monitor.judges.models.embedder import Embedder
        from monitor.judges.models.runtime import Runtime

        settings = load_settings().judges
        vectors = np.array(
            Embedder(find_embedder(settings), settings, Runtime.choose(settings)).embed(queries)
        )
        if cache:
            np.save(cache, vectors)
    return Corpus(queries, np.unique([row["domain"] for row in rows], return_inverse=True)[1], vectors)


def single_checks(corpus: Corpus, trials: int, rng: np.random.Generator) -> None:
    print("| Window | Drifted | KS alone | First topic is mostly the new domain |\n|---|---|---|---|")
    cases = {"no drift": (0, 0), "one query 40 times": (0, REPEATS), "5% new": (25, 0), "10% new": (50, 0)}
    for name, (new, repeats) in cases.items():
        drifted = by_ks = leads = 0
        for trial in range(trials):
            is_new = corpus.domains == trial % (corpus.domains.max() + 1)
            known, unknown = (rng.permutation(np.flatnonzero(rows)) for rows in (~is_new, is_new))
            window = np.concatenate([unknown[:new], known[BASELINE : BASELINE + WINDOW - new]])
            window[:repeats] = window[0]
            pool = pool_samples(corpus.vectors[known[:BASELINE]], corpus.vectors[window])
            result = compare_pool(pool, alpha=ALPHA)
            drifted += result.drifted
            by_ks += result.ks_p_value < ALPHA
            if result.drifted and (topics := grown_topics(pool)):
                leads += np.mean(topics[0].rows[:5] < new) > 0.5
        lead = f"{leads / drifted:.1%} of those" if new and drifted else ""
        print(f"| {name} | {drifted / trials:.1%} | {by_ks / trials:.1%} | {lead} |", flush=True)


def speed(corpus: Corpus, rng: np.random.Generator) -> None:
    ours, loops = [], []
    for _ in range(15):
        baseline, window = np.split(corpus.vectors[rng.permutation(len(corpus.vectors))[:2500]], [BASELINE])
        started = time.process_time()
        compare_embeddings(baseline, window)
        between = time.process_time()
        for before, after in zip(baseline.T, window.T, strict=True):
            ks_2samp(before, after)
        ours.append(between - started)
        loops.append(time.process_time() - between)
    check, loop = np.median(ours), np.median(loops)
    print(f"\nOne check: {check:.2f} s of CPU, {check / loop:.2f} of the scipy KS loop's {loop:.2f} s\n")


def traffic(
    corpus: Corpus, new_domain: int, change_at: float, rng: np.random.Generator
) -> Iterator[list[int]]:
    """The queries of each step. Volume and subjects follow the hour and the weekend, and people repeat."""
    domains = corpus.domains.max() + 1
    rows = [np.flatnonzero(corpus.domains == domain) for domain in range(domains)]
    peak_hours, weekend_boost = rng.uniform(0, DAY, domains), np.where(rng.permutation(domains) < 3, 2.0, 1.0)
    favourites = rng.choice(np.flatnonzero(corpus.domains != new_domain), 50)
    for now in range(0, 10**9, STEP):
        weekend = now % WEEK >= 5 * DAY
        mix = np.sqrt(2) ** np.cos(2 * np.pi * (now - peak_hours) / DAY) * (weekend_boost if weekend else 1)
        mix[new_domain] = 0
        mix[new_domain] = mix.sum() / 9 if now >= change_at else 0
        volume = (
            EVENTS_A_DAY * STEP / DAY * (1 - 0.7 * np.cos(2 * np.pi * now / DAY)) * (0.5 if weekend else 1)
        )
        asked = [
            rng.choice(rows[each]) for each in rng.choice(domains, rng.poisson(volume), p=mix / mix.sum())
        ]
        asked += list(rng.choice(favourites, rng.poisson(volume / 5)))
        if rng.random() < STEP / DAY:
            asked += [rng.integers(len(corpus.queries))] * REPEATS
        yield asked


def store(db: Database, corpus: Corpus, rows: list[int], now: float) -> None:
    with transaction(db):
        for number, row in enumerate(rows):
            event = Event(id=f"{now}-{number}", query=corpus.queries[row], answer="", timestamp=now)
            seq = queue.enqueue(db, event, received_at=now)
            queue.finish(db, seq, "scored", refusal=False)
            judged = scores.Judged(Judgement({}, False, corpus.vectors[row]), {}, "shipped")
            scores.save_judgements(db, {seq: judged})


def month(corpus: Corpus, new_domain: int, rng: np.random.Generator) -> None:
    """A week of baseline, 30 healthy days checked every five minutes, then a new domain at 10%."""
    settings, change_at = Settings(), WEEK + 30 * DAY
    alerts = checks = under_alpha = 0
    firing, found = False, "not within 3 days"
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(open_database(Path(folder, "db"), create=True)) as db,
    ):
        db.execute("PRAGMA synchronous = OFF")
        steps = range(0, change_at + 3 * DAY, STEP)
        for now, rows in zip(steps, traffic(corpus, new_domain, change_at, rng), strict=False):
            store(db, corpus, rows, now)
            if now <= WEEK:
                continue
            check = check_drift(db, settings, "default", (0, WEEK), now)
            check.save(db, "default")
            result = check.result
            if now >= change_at and result.drifted:
                (events,) = db.execute(
                    "SELECT count(*) FROM events WHERE timestamp >= ?", [change_at]
                ).fetchone()
                found = f"{(now - change_at) / HOUR:.1f} h, {events} events"
                break
            if now < change_at and result.p_value is not None:
                checks += 1
                under_alpha += result.p_value < ALPHA
                alerts += result.drifted and not firing
                firing = result.drifted
    print(f"| {new_domain} | {under_alpha / checks:.0%} | {alerts} | {found} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--cache", type=Path, help="an .npy file that keeps the embeddings between runs")
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--months", type=int, default=3)
    arguments = parser.parse_args()
    corpus = load(arguments.queries, arguments.cache)
    if arguments.trials:
        single_checks(corpus, arguments.trials, np.random.default_rng(1))
        speed(corpus, np.random.default_rng(2))
    if arguments.months:
        print("| Month | Checks with p < 0.05 | False alerts | New domain found after |\n|---|---|---|---|")
    for number in range(arguments.months):
        month(corpus, number % (corpus.domains.max() + 1), np.random.default_rng([3, number]))


if __name__ == "__main__":
    main()
