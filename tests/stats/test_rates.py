import numpy as np
import pytest
from ppi_py import ppi_mean_pointestimate

from benchmarks import intervals, verdicts
from dev.simulated import judge
from monitor.stats import estimate_rate
from monitor.stats.rates import variance_of_mean


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("method", "lam"), [("ppi", 1), ("ppi++", None)])
@pytest.mark.parametrize("auroc", [0.3, 0.5, 0.8, 0.99])
def test_point_estimates_match_ppi_python(auroc, method, lam, weighted):
    rng = np.random.default_rng(0)
    labels, others = 1.0 * (rng.random(120) < 0.7), rng.random(900) < 0.7
    sample = (labels, judge(rng, labels, auroc), judge(rng, others, auroc))
    w, w_unlabelled = (rng.uniform(1, 9, size) if weighted else None for size in (120, 900))

    ours = estimate_rate(*sample, method=method, labelled_weights=w, unlabelled_weights=w_unlabelled)

    theirs = ppi_mean_pointestimate(*sample, lam=lam, w=w, w_unlabeled=w_unlabelled)
    assert ours.value == pytest.approx(theirs.item(), abs=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rate", "labels", "auroc"), [(0.5, 50, 0.95), (0.7, 300, 0.8), (0.97, 50, 0.5), (0.99, 100, 0.95)]
)
def test_intervals_cover_and_stay_open_within_the_unit(rate, labels, auroc):
    coverage, lowest, highest, least_width = intervals.cell(rate, labels, auroc, runs=500)
    assert coverage >= 0.93
    assert 0 <= lowest < highest <= 1
    assert least_width > 0


def test_intervals_are_hardly_wider_than_ppi_pythons():
    assert intervals.width_ratio(0.7, 0.95, runs=50) <= 1.05


@pytest.mark.slow
@pytest.mark.parametrize("scenario", intervals.SCENARIOS)
def test_intervals_cover_when_labels_are_not_a_plain_sample(scenario):
    assert intervals.sampling_coverage(scenario, runs=150) >= 0.9


@pytest.mark.parametrize("method", ["ppi++", "ppi", "label_shift"])
@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("unlabelled", [[], [0.2], [1.0] * 500])
def test_equal_labels_and_scores_give_an_open_interval(method, label, unlabelled):
    estimate = estimate_rate([label] * 50, [1.0] * 50, unlabelled, method=method)
    assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1
    assert estimate.high - estimate.low > 0.05


def test_label_shift_follows_a_fall_that_frozen_ppi_misses():
    rng = np.random.default_rng(1)
    gold, now = 1.0 * (rng.random(2_000) < 0.9), rng.random(20_000) < 0.7
    sample = (gold, judge(rng, gold, 0.8), judge(rng, now, 0.8))
    shifted = estimate_rate(*sample, method="label_shift")
    assert 0.6 < shifted.low < 0.7 < shifted.high < 0.8 < estimate_rate(*sample).low


@pytest.mark.parametrize(("bad_rows", "auroc"), [(2, 0.95), (100, 0.5)])
def test_label_shift_knows_nothing_with_few_rows_or_a_blind_judge(bad_rows, auroc):
    rng = np.random.default_rng(2)
    labels = np.repeat([0.0, 1.0], [bad_rows, 200])
    scores = judge(rng, labels, auroc)
    estimate = estimate_rate(labels, scores, scores, method="label_shift")
    assert (estimate.low, estimate.high) == (0, 1)


def test_copies_within_clusters_add_no_certainty():
    values = np.tile([0.0, 1.0], 20)
    copies, clusters = np.repeat(values, 5), np.repeat(np.arange(40), 5)
    assert variance_of_mean(copies, np.ones(200), clusters) == pytest.approx(
        variance_of_mean(values, np.ones(40))
    )


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([], [], [0.5]), {}, "no labels"),
        (([1, 0], [0.5], [0.5]), {}, "2 labels but 1"),
        (([1, 2], [0.5, 0.5], [0.5]), {}, r"labels\[1\] is 2"),
        (([1], [0.5], [np.nan]), {}, r"unlabelled_scores\[0\] is nan"),
        (([[1]], [0.5], [0.5]), {}, "shape"),
        (([1], [0.5], [0.5]), {"method": "ares"}, "method"),
        (([1], [0.5], [0.5]), {"alpha": 0}, "alpha"),
        (([1], [0.5], [0.5]), {"labelled_weights": [0]}, "above 0"),
        (([1], [0.5], [0.5]), {"unlabelled_weights": [1, 1]}, "unlabelled_weights"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        estimate_rate(*arguments, **options)


@pytest.mark.parametrize(
    ("kind", "widest"), [("good", 0.75), ("useless", 1.05), ("changing", 0.9), ("failing", 0.95)]
)
def test_verdicts_narrow_the_interval_and_it_still_holds(kind, widest):
    coverage, width = verdicts.measure(verdicts.simulated_rows(kind), labels=100, runs=300)
    assert coverage >= 0.93
    assert width <= widest


@pytest.mark.parametrize("seen", [0, 5])
def test_next_to_no_verdicts_change_nothing(seen):
    labels, scores, said = verdicts.simulated_rows("good", rows=1_000)
    said[100 + seen :] = np.nan
    sample = (labels[:100], scores[:100], scores[100:])
    given = {"labelled_verdicts": said[:100], "unlabelled_verdicts": said[100:]}
    assert estimate_rate(*sample, **given) == estimate_rate(*sample)


def test_verdicts_count_by_the_weight_of_their_rows():
    """Bad rows were scored a fifth as often, and their weights say so."""
    labels, scores, said = verdicts.simulated_rows("good", rows=20_000)
    kept = np.flatnonzero((labels == 1) | (np.arange(20_000) % 5 == 0))[400:]
    found = estimate_rate(
        labels[:300],
        scores[:300],
        scores[kept],
        unlabelled_weights=np.where(labels[kept], 1, 5),
        labelled_verdicts=said[:300],
        unlabelled_verdicts=said[kept],
    )
    assert found.low < 0.85 < found.high < 0.89


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"labelled_verdicts": [1, 0]}, "unlabelled_verdicts is missing"),
        ({"labelled_verdicts": [1, 0], "unlabelled_verdicts": [1]}, "1 unlabelled_verdicts for 2 rows"),
        ({"labelled_verdicts": [1, 5], "unlabelled_verdicts": [1, None]}, r"labelled_verdicts\[1\] is 5"),
        ({"labelled_verdicts": [1, 0], "method": "label_shift"}, "takes no verdicts"),
    ],
)
def test_bad_verdicts_are_named(given, message):
    with pytest.raises(ValueError, match=message):
        estimate_rate([1, 0], [0.9, 0.1], [0.5, 0.5], **given)
