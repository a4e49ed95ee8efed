"""Intervals of sums over strata, by simulation on normal samples."""

import numpy as np
import pytest
from scipy import stats

from ftpl_jax.results.strata import Strata
from ftpl_jax.simulation.estimators.sobol.allocation import cheapest_counts, predicted


def strata(*spans, allowance=0.0):
    return Strata.of([spans], np.zeros(len(spans)), np.full(len(spans), allowance))


def test_one_stratum_is_students_interval_plus_the_allowance():
    sample = np.random.default_rng(0).normal(size=7)
    low, high = stats.ttest_1samp(sample, 0).confidence_interval()
    assert strata(sample, allowance=0.5).curve.last[2:] == pytest.approx((low - 0.5, high + 0.5))


def test_two_strata_are_welchs_interval():
    rng = np.random.default_rng(1)
    a, b = rng.normal(0, 3, 4), rng.normal(0, 1, 30)
    expected = stats.ttest_ind(a, -b, equal_var=False).confidence_interval()
    assert strata(a, b).curve.last[2:] == pytest.approx(tuple(expected))


def test_a_difference_of_unequal_counts_has_the_spread_that_it_states():
    rng, differences = np.random.default_rng(2), []
    for _ in range(1000):
        shared = rng.normal(size=40)
        differences.append(strata(shared + 0.2 * rng.normal(size=40)).minus(strata(shared[:30])))
    means, stderrs = np.array(differences)[:, :2].T
    assert means.std() / np.sqrt(np.mean(stderrs**2)) == pytest.approx(1, abs=4 / 2000**0.5)


def test_work_is_shared_as_neyman_says():
    variances, costs, counts = np.array([4.0, 1, 1]), np.array([1.0, 1, 4]), np.full(3, 10)
    chosen = cheapest_counts(variances, costs, counts, 0.01)
    assert np.sum(variances / chosen) == pytest.approx(0.01 * np.sum(variances / counts), rel=0.02)
    assert chosen / chosen[-1] == pytest.approx([4, 2, 1], rel=0.01)


def test_a_spans_own_luck_hardly_moves_its_share():
    scales = np.linspace(1, 4, 32)
    lucky = 2 * scales
    lucky[10] = 0
    assert predicted(lucky, scales)[10] == pytest.approx(2 * scales[10], rel=0.02)
