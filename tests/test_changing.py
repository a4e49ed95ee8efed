"""The comparators of dynamic and switching regret."""

import itertools

import jax
import numpy as np
import pytest

import ftpl_jax as fj
from ftpl_jax.simulation.comparators.changing import least_changing, least_changing_once
from tests.helpers import linear

KEY = jax.random.key(0)


def least_by_segments(segment_loss, rounds, switches):
    """Dynamic programming over the places of the changes, given each segment's least loss."""
    table = np.full((rounds + 1, rounds + 1), np.inf)
    for first, end in itertools.combinations_with_replacement(range(rounds + 1), 2):
        table[first, end] = segment_loss(first, end) if first < end else 0
    best = [table[0]]
    for _ in range(switches):
        best.append((best[-1][:, None] + table).min(0))
    return np.array(best)[:, -1]


def test_on_a_finite_set_it_is_exact_for_every_seed_and_budget():
    losses = np.random.default_rng(0).uniform(size=(3, 9, 4))
    setting = fj.Problem(linear, fj.Finite(np.eye(4)), losses[0]).setting
    mapped = jax.jit(jax.vmap(least_changing, (None, None, None, 0)))
    dynamic, switching = mapped(setting, KEY, np.arange(12), losses)  # more changes than there are rounds
    np.testing.assert_allclose(dynamic, losses.min(2).sum(1), rtol=1e-6)
    for own, found in zip(losses, switching, strict=True):
        truth = least_by_segments(lambda first, end, own=own: own[first:end].sum(0).min(), 9, 11)
        np.testing.assert_allclose(found, truth, rtol=1e-6)


def squared_distance(x, z):
    return ((x - z) ** 2).sum()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 5))
def test_in_many_dimensions_it_finds_the_segments_of_least_variance(seed):
    rng = np.random.default_rng(seed)
    places = np.repeat(rng.uniform(-0.4, 0.4, (5, 12)), [7, 40, 3, 29, 21], 0)
    points = places + 0.15 * rng.standard_normal(places.shape)
    setting = fj.Problem(squared_distance, fj.Box(-1, 1, dim=12), points).setting
    dynamic, switching = jax.jit(least_changing)(setting, KEY, np.arange(5), points)
    truth = least_by_segments(lambda first, end: (end - first) * points[first:end].var(0).sum(), 100, 4)
    assert dynamic == pytest.approx(0, abs=1e-5)
    np.testing.assert_allclose(switching, truth, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_on_a_shared_sequence_it_finds_the_best_cuts_of_a_random_walk(seed):
    points = np.cumsum(np.random.default_rng(seed).normal(0, 0.03, (150, 12)), 0)
    setting = fj.Problem(squared_distance, fj.Box(-2, 2, dim=12), points).setting
    truth = least_by_segments(lambda first, end: (end - first) * points[first:end].var(0).sum(), 150, 5)
    np.testing.assert_allclose(
        jax.jit(least_changing_once)(setting, KEY, np.arange(6), points)[1], truth, 1e-5
    )


@pytest.mark.slow
def test_a_run_reports_both_regrets_and_restarts_help_when_the_best_place_moves():
    problem = fj.catalog.switching(rounds=96, switches=2)
    learners = {"plain": fj.FTPL(4.0), "restarted": fj.FTPL(4.0, restart=16)}
    both = fj.compare(problem, learners, 64, method="seeds", switches=3, progress=False, audit=False)
    values = -np.exp(-12.5 * (np.linspace(-1, 1, 4001) - problem.adversary.data) ** 2)
    sums = np.cumsum(np.vstack([0 * values[0], values]), 0)
    truth = least_by_segments(lambda first, end: (sums[end] - sums[first]).min(), 96, 3)
    plain = both["plain"]
    np.testing.assert_allclose(plain.switching_losses, truth, atol=1e-3)
    assert plain.dynamic_regret.mean == pytest.approx(plain.total_loss.mean + 96, abs=1e-3)
    assert both["restarted"].switching_regret(2).high < plain.switching_regret(2).low / 2
