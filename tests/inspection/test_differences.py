import numpy as np
import pytest

from dev.simulated import judge
from monitor.inspection.differences import ANSWERED, differences
from monitor.inspection.judging import Scored
from monitor.judges.judgement import Judgement, Score
from tests.fakes import make_event


def compared(scores, variants="a", query="Question {}?", refused=()):
    scored = [
        Scored(
            n + 1,
            make_event(timestamp=0.0, query=query.format(n), variant=variants[n % len(variants)]),
            Judgement({"quality": Score(float(score))}, n in refused, None),
        )
        for n, score in enumerate(scores)
    ]
    return differences(scored, ["quality"])


def test_variants_that_ran_side_by_side_are_compared_on_a_dozen_events():
    (found,) = compared([0.9, 0.2] * 6, "ab").found
    assert (found.lower.variant, found.higher.variant, found.lower.events) == ("b", "a", 6)


def test_a_fall_that_ended_is_found_where_it_was():
    (found,) = compared([0.9] * 40 + [0.3] * 10 + [0.9] * 40).found
    assert found.lower.in_file == pytest.approx((41, 50), abs=2)


def test_a_log_that_starts_low_is_not_steady_as_it_may_be_newest_first():
    (found,) = compared([0.3] * 40 + [0.9] * 40).found
    assert (found.rose, found.lower.in_file) == (True, (1, 40))


def test_a_repeated_answer_is_no_fall():
    assert compared([*np.linspace(0.8, 0.9, 40), *[0.1] * 40], query="The same?").found == []


def test_a_variant_that_refuses_more_is_found():
    (found,) = compared([0.9] * 40, "ab", refused=range(1, 40, 2)).found
    assert (found.dimension, found.lower.variant) == (ANSWERED, "b")


def test_a_small_variant_could_hide_a_large_fall():
    visible = compared([0.9] * 400, "a" * 199 + "b").visible_by_variant
    assert visible["a"] < 0.1 < visible["b"]


@pytest.mark.slow
def test_few_unchanged_logs_have_a_finding():
    rng = np.random.default_rng(0)
    logs = (judge(rng, rng.random(90) < 0.9, 0.9, "calibrated") for _ in range(60))
    assert sum(bool(compared(scores, "abc").found) for scores in logs) <= 6
