"""The statistics, on simulated scores whose truth is known."""

import numpy as np
import pytest
from scipy import stats

from study.report.statistics.inference import Effect, Part, holm, judge, unpaired_p


def verdict_rates(effects, repeats, bounds=(), tries=4000):
    """Each effect is in standard deviations of the difference between two rows."""
    draws = np.random.default_rng(0).normal(size=(tries, len(effects), repeats))
    draws += np.array(effects)[:, None]
    summaries = np.stack([draws.mean(2), stats.sem(draws, axis=2)], axis=2).tolist()
    verdicts = [
        judge([Part("", Effect(mean, repeats, error), *bounds) for mean, error in parts])[0]
        for parts in summaries
    ]
    return verdicts.count("holds") / tries, verdicts.count("contradicted") / tries


@pytest.mark.parametrize(
    ("effects", "holds", "contradicted"),
    [
        ([0], 0.025, 0.025),  # each tail of a two-sided test at 5%
        ([0, 50], 0.025, 0.025),  # a sure part leaves Holm nothing to correct
        ([0, 0, 0], 0, 0.025),  # 0.025 ** 3, and three tails at a third of the level
    ],
)
def test_false_verdicts_come_at_the_rates_that_theory_gives(effects, holds, contradicted):
    assert verdict_rates(effects, 3) == pytest.approx((holds, contradicted), abs=0.008)


@pytest.mark.parametrize(("repeats", "size"), [(3, 3.5), (5, 1.8), (10, 1.1)])
def test_an_effect_of_the_size_that_the_docs_state_is_found_four_times_in_five(repeats, size):
    assert 0.8 <= verdict_rates([size], repeats)[0] < 0.9


def test_p_values_and_intervals_are_scipys():
    first, second = np.random.default_rng(1).normal(0.07, 0.001, size=(2, 5))
    effect, paired = Effect.of(first - second), stats.ttest_rel(first, second)
    assert effect.p() == pytest.approx(paired.pvalue)
    assert effect.interval == pytest.approx(tuple(paired.confidence_interval()))
    assert unpaired_p(first, second) == pytest.approx(stats.ttest_ind(first, second).pvalue)


def test_holm_steps_down_and_counts_comparisons_that_have_no_test_yet():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert holm([0.02, None, 0.9]) == [pytest.approx(0.06), None, 1]


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ([[5, 5.1, 4.9], [1, 1.1, 0.9]], ("holds", 1)),
        ([[5, 5.1, 4.9], [9, -1, 20]], ("inconclusive", 1)),
        ([None, [-5, -5.1, -4.9]], ("contradicted", 1)),
        ([None, [5, 5.1, 4.9]], ("not run", None)),
        ([[5]], ("inconclusive", 0)),
        ([[5, 5, 5]], ("inconclusive", 0)),
    ],
)
def test_verdicts(parts, expected):
    verdict, part = judge([Part(n, each and Effect.of(each)) for n, each in enumerate(parts)])
    assert (verdict, part and part.name) == expected


@pytest.mark.parametrize("repeats", [3, 10])
def test_a_difference_as_large_as_the_margin_is_called_none_once_in_forty(repeats):
    assert verdict_rates([4], repeats, (-4, 4)) == pytest.approx((0.025, 0.025), abs=0.008)
    assert verdict_rates([-0.5], repeats, (-0.5, 0.5))[0] <= 0.025
    assert verdict_rates([0], 10, (-1.5, 1.5), tries=500)[0] > 0.9


def test_every_verdict_agrees_with_the_interval_that_is_shown():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(1000):
        bounds = [(0, np.inf), (-np.inf, 0), (-2, 2)][rng.integers(3)]
        draws = rng.normal(rng.normal(0, 2), 1, size=(rng.integers(1, 6), 4))
        verdict, part = judge([Part("", Effect.of(each), *bounds) for each in draws])
        low, high = part.effect.interval
        inside, outside = bounds[0] < low and high < bounds[1], high < bounds[0] or bounds[1] < low
        assert verdict == ("holds" if inside else "contradicted" if outside else "inconclusive")
        seen.add((verdict, part.effect.level < 0.05))
    assert len(seen) == 5  # all but a corrected interval that holds
