"""The load shedder against a simulated queue, and its weights through the store."""

import random
from collections import Counter

import pytest

from benchmarks.http_overload import as_events, as_traces
from dev.harness import eventually, record
from monitor.config import Settings
from monitor.pipeline.admission import Admission, thin_queue
from monitor.pipeline.load_shedding import LoadShedder, PushShedder
from monitor.sources.source import Chunk, Record
from monitor.store import state
from monitor.store.intake import counts, queue
from tests.fakes import SleepingJudges, make_event
from tests.web.support import site

JUDGE_RATE, READ_RATE, TICK = 10, 8_000, 0.25


class Simulation:
    def __init__(self, backlog=0, enabled=True):
        self.shedder = LoadShedder(Settings(), enabled=enabled)
        self.shedder.judged(JUDGE_RATE, 1.0)
        self.lag = backlog
        self.now = self.pending = self.arrived = self.scored = self.sampled_out = 0

    def run(self, duration, arrival_rate):
        for _ in range(int(duration / TICK)):
            self.now += TICK
            self.lag += arrival_rate * TICK
            self.arrived += arrival_rate * TICK
            limit = self.shedder.plan(self.now, pending=self.pending, lag=self.lag, arrived=self.arrived)
            read = min(limit, self.lag, READ_RATE * TICK)
            assert self.shedder.probability > 0
            self.lag -= read
            self.sampled_out += read * (1 - self.shedder.probability)
            self.pending += read * self.shedder.probability
            done = min(self.pending, JUDGE_RATE * TICK)
            self.pending -= done
            self.scored += done
        return self


def test_traffic_that_the_judges_can_take_is_scored_whole_even_after_a_burst():
    simulation = Simulation().run(600, 8).run(2, 500).run(1200, 8)
    assert simulation.sampled_out == 0
    assert simulation.lag == 0


@pytest.mark.parametrize("arrival_rate", [20, 2_000])
def test_overload_keeps_the_judges_busy_and_the_delay_bounded(arrival_rate):
    simulation = Simulation().run(600, arrival_rate)
    assert simulation.scored > 0.95 * 600 * JUDGE_RATE
    assert simulation.lag / arrival_rate + simulation.pending / JUDGE_RATE < 20
    assert simulation.run(120, 5).shedder.probability == 1


def test_a_backlog_of_two_million_takes_the_catch_up_time_with_the_judges_busy():
    simulation = Simulation(backlog=2_000_000).run(1_860, 3.3)
    assert simulation.lag < 10
    assert simulation.scored > 0.95 * 1_800 * JUDGE_RATE


def test_a_backlog_that_fits_the_catch_up_time_is_scored_whole():
    simulation = Simulation(backlog=10_000).run(1_800, 1)
    assert (simulation.sampled_out, simulation.lag) == (0, 0)


def test_turned_off_it_only_bounds_the_queue():
    simulation = Simulation(enabled=False).run(600, 2_000)
    assert simulation.sampled_out == 0
    assert simulation.pending <= Settings().queue.capacity


def test_a_rare_stratum_is_not_starved_and_the_total_stays_affordable():
    shedder = Simulation().run(60, 2_000).shedder
    strata = ["common"] * 19_980 + ["rare"] * 20
    probabilities = shedder.probabilities(strata)
    assert probabilities[-1] == 1
    assert sum(probabilities) == pytest.approx(shedder.probability * len(strata))


class Pushed:
    """Five requests a second to a simulated queue, in expected numbers of events."""

    def __init__(self, enabled=True, loading=0):
        self.shedder, self.loading = LoadShedder(Settings(), enabled=enabled), loading
        self.pushed = PushShedder(self.shedder)
        self.now = self.pending = self.sent = self.scored = 0
        self.waiting = []

    def run(self, duration, arrival_rate):
        for _ in range(round(duration * 5)):
            self.now += 0.2
            arrivals = int((self.sent + arrival_rate / 5) // 1 - self.sent // 1)
            self.sent += arrival_rate / 5
            self.pending += sum(self.pushed.probabilities(self.now, self.pending, ["a"] * arrivals))
            self.waiting.append(self.pending)
            self.pending *= self.pushed.share_to_keep(self.pending)
            if self.now > self.loading:
                self.shedder.judged(JUDGE_RATE, 1.0)
                done = min(self.pending, JUDGE_RATE / 5)
                self.pending, self.scored = self.pending - done, self.scored + done
        return self


@pytest.mark.parametrize("arrival_rate", [12, 100, 500])
def test_overload_over_http_keeps_under_a_minute_of_work_waiting_and_the_judges_busy(arrival_rate):
    simulation = Pushed().run(600, arrival_rate)
    assert max(simulation.waiting) < 60 * JUDGE_RATE
    assert max(simulation.waiting[-1000:]) < 10 * JUDGE_RATE
    assert simulation.scored > 0.98 * 600 * JUDGE_RATE
    assert simulation.run(120, 5).pushed.probability == 1


def test_one_large_request_beside_light_traffic_is_scored_whole():
    simulation = Pushed().run(60, 5).run(0.2, 5_000).run(600, 5)
    assert simulation.scored == pytest.approx(simulation.sent, abs=2)


def test_while_the_judges_load_the_queue_never_fills_and_then_it_is_thinned():
    simulation = Pushed(loading=120).run(121, 500)
    assert max(simulation.waiting) < 0.8 * Settings().queue.capacity
    assert simulation.pending < 60 * JUDGE_RATE


def test_turned_off_nothing_that_is_sent_is_sampled():
    simulation = Pushed(enabled=False).run(10, 500)
    assert simulation.pending + simulation.scored == pytest.approx(5_000)


def test_thinning_weighs_what_stays_and_spares_gold_a_rare_variant_and_the_judges_batch(db):
    random.seed(0)
    state.put(db, "secret.overload", "00" * 16)
    raws = [record(number, variant="rare" if number % 100 == 0 else "usual") for number in range(2_000)]
    chunk, admission = (
        Chunk([Record(raw=raw, stream="s", position="p", id="") for raw in raws]),
        Admission(Settings()),
    )
    admission.admit(db, chunk, sampler=lambda strata: [0.5] * len(strata))
    queue.count_attempt(db, batch := queue.oldest(db, 32))
    queue.enqueue_gold(db, [make_event() for _ in range(20)])
    spared = "SELECT seq, probability FROM events WHERE kind = 'gold' OR variant = 'rare' OR seq <= ?"
    before = db.execute(spared, [batch[-1].seq]).fetchall()
    thin_queue(db, lambda waiting: 300 / waiting)
    assert db.execute(spared, [batch[-1].seq]).fetchall() == before
    kept, weight = db.execute(
        "SELECT count(*), sum(1 / probability) FROM events WHERE kind = 'traffic'"
    ).fetchone()
    assert (kept, weight) == pytest.approx((332, 2_000), rel=0.12)
    assert counts.totals(db)["sampled_out"] == 2_000 - kept
    admission.admit(db, chunk)
    assert counts.totals(db)["duplicate"] == 2_000


@pytest.mark.slow
@pytest.mark.parametrize(("path", "encode"), [("/v1/events", as_events), ("/v1/traces", as_traces)])
def test_a_daemon_takes_more_than_its_queue_holds_and_counts_each_event_once(db, db_path, path, encode):
    with site(db_path, SleepingJudges(20), queue={"capacity": 120, "batch_size": 8}) as client:
        for first in range(0, 600, 20):
            body = encode(dict.fromkeys(range(first, first + 20), 0.9)).encode()
            reply = client.post(path, body, headers={"Content-Type": "application/json"})
            assert (reply.status, reply.json.get("accepted", 20)) == (200, 20)
        eventually(lambda: sum(counts.totals(db).values()) == 600)
    assert counts.totals(db)["sampled_out"] > 0
    assert db.execute("SELECT max(1 / probability) FROM events").fetchone()[0] > 1


@pytest.mark.slow
def test_stored_probabilities_undo_uneven_sampling_and_a_second_delivery_is_a_duplicate(db):
    state.put(db, "secret.overload", "00" * 16)
    chance, admission = random.Random(0), Admission(Settings())
    variants = chance.choices(["a", "b"], k=10_000)
    raws = [record(number, variant=variant) for number, variant in enumerate(variants)]
    chunk = Chunk([Record(raw=raw, stream="s", position="p", id="unused") for raw in raws])
    admission.admit(
        db, chunk, sampler=lambda strata: [0.1 if variant == "a" else 0.5 for _, variant in strata]
    )
    weighted = dict(db.execute("SELECT variant, sum(1 / probability) FROM events GROUP BY variant"))
    assert weighted == pytest.approx(dict(Counter(variants)), rel=0.1)
    assert counts.totals(db)["sampled_out"] + db["events"].count == 10_000
    admission.admit(db, chunk, sampler=lambda strata: [0.3] * len(strata))
    assert counts.totals(db)["duplicate"] == 10_000
