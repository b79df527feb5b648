"""The statistics, on simulated scores whose truth is known."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from study.report.statistics.inference import LEVEL, Effect, holm, judge, unpaired_p

TRIES = 1000


def verdicts(effects, repeats):
    """Each effect is in standard deviations of the difference between two rows."""
    draws = np.random.default_rng(0).normal(size=(TRIES, len(effects), repeats))
    draws += np.array(effects)[:, None]
    counts = Counter(judge([Effect.of(part) for part in parts])[0] for parts in draws)
    return {verdict: counts[verdict] / TRIES for verdict in ("holds", "contradicted")}


@pytest.mark.parametrize("effects", [[0], [0, 50], [0, 0, 0]])
def test_a_false_verdict_is_no_more_frequent_than_the_level(effects):
    assert max(verdicts(effects, 3).values()) <= LEVEL


@pytest.mark.parametrize(("repeats", "size"), [(3, 3.5), (5, 1.8), (10, 1.1)])
def test_an_effect_of_the_size_that_the_docs_state_is_found_four_times_in_five(repeats, size):
    assert 0.8 <= verdicts([size], repeats)["holds"] < 0.9


def test_p_values_and_intervals_are_scipys():
    first, second = np.random.default_rng(1).normal(0.07, 0.001, size=(2, 5))
    effect, paired = Effect.of(first - second), stats.ttest_rel(first, second)
    assert effect.p == pytest.approx(paired.pvalue)
    assert (effect.low, effect.high) == pytest.approx(tuple(paired.confidence_interval()))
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
    assert judge([part and Effect.of(part) for part in parts]) == expected
