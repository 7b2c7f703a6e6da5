"""The user's LLM in the estimates and alerts."""

import numpy as np
import pytest

from dev import simulated
from dev.simulated import GOOD_LLM
from monitor.analysis.chosen_baseline import accept_baseline
from monitor.analysis.health import certainty
from monitor.analysis.incidents import incidents_of
from monitor.analysis.wording import describe, llm_worth
from monitor.config import Settings
from monitor.release.gate import Criteria, gate_store
from monitor.store.analysis import outbox
from tests.analysis.world import FAITHFULNESS, World
from tests.web.support import pages_alone

ALERT = "RagVerdictsRegressed"
PAGE, DROP = (ALERT, FAITHFULNESS), ("RagJudgeScoreDropped", FAITHFULNESS)


class WithLlm(World):
    def __init__(self, db, **analysis):
        super().__init__(db, **analysis)
        self.turn(["verdict"])

    def turn(self, use):
        given = {"analysis": self.settings.analysis, "evaluators": {"use": use}}
        self.settings = Settings.model_validate(given)
        self.restart()

    def ask(self, hours, rate=0.9, *, asked=0.5, labelled=0, llm=GOOD_LLM, fails=(0, 0), blind=False, **more):
        """`fails` are the shares of good and of bad answers that fail. A `blind` classifier sees no fall."""
        events = self.events(hours, rate, per_hour=100)
        if blind:
            events.scores = simulated.judge(self.rng, self.rng.random(events.labels.shape) < 0.9, 0.9)
        variants = np.resize(["a", "b"], len(events))
        seqs = simulated.store_traffic(self.db, events, variants=variants)
        for_people, for_llm, failed = (self.rng.random(len(events)) for _ in range(3))
        if (drawn := for_people < labelled).any():
            simulated.store_draws(self.db, seqs[drawn], labelled)
            simulated.store_labels(self.db, seqs[drawn], events.labels[drawn])
        given = simulated.llm(self.rng, events.labels, *llm)
        given[failed < np.where(events.labels[:, simulated.FAITHFULNESS], *fails)] = np.nan
        chances = np.where(drawn, 1, asked)
        kept = for_llm < chances
        simulated.store_verdicts(self.db, seqs[kept], given[kept], chances[kept], **more)


@pytest.fixture
def world(db):
    return WithLlm(db)


def test_fifty_verdicts_give_the_llms_own_rate_under_its_name(world, db, cli, db_path):
    world.ask(1, asked=0.3, llm=(1, 0.7))
    assert world.estimate().basis == "none"
    world.ask(10, llm=(1, 0.7))
    for segment in ("", "variant=b"):
        found = world.estimate(segment=segment)
        assert (found.basis, found.labels, found.llm.model) == ("model", 0, "the-llm")
        assert found.low < 0.63 < found.high < 0.75
    assert describe(found).startswith("the-llm calls ")
    assert "the-llm calls" in cli("report", "--db", db_path).stdout
    with pages_alone(db_path, analysis={"windows": ["24h"]}) as client:
        assert "verdicts of the-llm on traffic" in client.get("/").words
        assert "1,000 more calls would make it" in client.get("/").words
    [gated] = gate_store(db, world.settings, Criteria(baseline=0.5, dimensions=[FAITHFULNESS]))
    assert "missing" in [each.cause for each in gated.failures]

    world.ask(1, asked=0.2, model="another")
    assert world.estimate().basis == "none"


def test_failures_widen_the_llms_interval_and_are_never_bad(world):
    world.ask(10, rate=1, llm=(1, 1), fails=(0.2, 0.2))
    found = world.estimate()
    assert (found.value, found.llm.failed_share) == (pytest.approx(1), pytest.approx(0.2, abs=0.06))
    assert found.low < 0.85
    assert "failed, which widens" in llm_worth(found)


@pytest.mark.parametrize(("llm", "least", "most"), [(GOOD_LLM, 0.5, 0.85), ((0.3, 0.7), 0.93, 1.05)])
def test_verdicts_narrow_a_live_interval_and_say_by_how_much(world, llm, least, most):
    world.ask(20, 0.8, labelled=0.08, llm=llm)
    for segment in ("", "variant=a"):
        found = world.estimate(segment=segment)
        tier = found.llm
        assert (found.basis, found.high - found.low) == ("live", pytest.approx(tier.width))
        assert found.low < 0.8 < found.high
        assert least < tier.width / tier.width_without < most
        assert tier.width_with_more_labels < tier.width_with_more_calls <= tier.width
        assert tier.passes_good == pytest.approx(llm[1], abs=0.12)
    assert "100 more labels would make it" in llm_worth(found)


def test_a_fall_that_only_the_llm_sees_pages_and_an_outage_does_not_end_it(world, db, db_path):
    world.ask(30)
    assert world.state(ALERT).armed
    assert not world.firing()
    world.ask(6, 0.65, blind=True)
    assert world.firing() == {PAGE}
    assert "confirmed by the-llm" in world.state(ALERT).description
    assert outbox.after(db, 0)[-1].alert.model == "the-llm"
    [incident] = incidents_of(db, world.settings.analysis)
    assert (incident.confirmed, "confirmed by the-llm" in certainty(incident)) == (False, True)
    with pages_alone(db_path, analysis={"windows": ["24h"]}) as client:
        for path in ("/", f"/alert?name={ALERT}", f"/incident?id={incident.id}"):
            assert "confirmed by the-llm" in client.get(path).words

    world.serve(5, per_hour=100)
    world.ask(3, fails=(1, 1))
    world.ask(6, 0.65, blind=True, fails=(0, 0.9))
    world.restart()
    assert PAGE in world.firing()
    world.skip(9)
    world.serve(1, per_hour=100)
    assert PAGE in world.firing()
    world.ask(15)
    assert not world.firing()
    assert [each.ending for each in world.snapshot().alerts if each.name == ALERT] == ["recovered"]


def test_failures_cause_no_page_when_they_start_or_stop(world):
    world.ask(30, 0.75, fails=(0, 0.8))
    world.analyse()
    world.ask(3, 0.75, fails=(1, 1))
    world.ask(20, 0.75)
    assert world.state(ALERT).armed
    assert not world.snapshot().alerts


def test_a_drop_in_scores_that_the_llm_does_not_confirm_says_so(world):
    world.ask(30)
    world.analyse()
    world.ask(12, 0.68, llm=(0.12, 0.88))
    assert DROP in world.firing()
    assert PAGE not in world.firing()
    assert "the-llm does not confirm it so far" in world.state(DROP[0]).description


@pytest.mark.parametrize("decision", ["accept", "turn off"])
def test_a_decision_ends_the_page(world, db, decision):
    world.ask(30)
    world.ask(6, 0.6, blind=True)
    assert PAGE in world.firing()
    if decision == "accept":
        accept_baseline(db, world.settings, "default", "someone")
    else:
        world.turn([])
    world.ask(4, 0.6, blind=True)
    assert not world.firing()
    assert [each.ending for each in world.snapshot().alerts] == ["decided"]
