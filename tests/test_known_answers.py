"""Expected regret against closed forms and independent values."""

import jax
import numpy as np
import pytest
from scipy.stats import binom

import ftpl_jax as fj
from bench.workloads import YARDSTICK
from tests.helpers import assert_near, linear, simulate, squared


def fair_signs(key):
    return jax.random.rademacher(key, (1,), float)


@pytest.mark.parametrize(
    "learner",
    [
        pytest.param(fj.FTL(), marks=pytest.mark.extra),
        pytest.param(fj.FTPL(), marks=pytest.mark.extra),
        fj.OFTPL(eta=0.3),
    ],
    ids=["FTL", "FTPL", "OFTPL"],
)
@pytest.mark.slow
def test_every_learner_has_the_same_regret_against_random_signs(learner):
    heads = np.arange(101)
    truth = 0.5 * binom.pmf(heads, 100, 0.5) @ np.abs(2 * heads - 100)
    adversary = fj.adversaries.IID(fair_signs)
    problem = fj.Problem(lambda x, signs: signs @ (x - 0.5), fj.Box(0, 1), adversary=adversary, rounds=100)
    result = simulate(problem, learner, 2048)
    assert result.regret.stderr < 0.13
    assert_near(result.regret, truth)
    # Each seed's best action is an end of the interval, worth half of an even sum of signs.
    assert result.comparator.point.shape == (2048, 1)
    np.testing.assert_allclose(result.comparator.value, np.round(result.comparator.value), atol=1e-5)


@pytest.mark.parametrize("resample", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_linear_losses_on_a_box_follow_the_closed_form(resample):
    gradients = np.random.default_rng(1).normal(0.15, 1, (60, 3))
    low, high, eta = np.array([-1, 0, 2.0]), np.array([1, 0.5, 7.0]), 0.3
    before = np.cumsum(gradients, 0) - gradients
    at_top = np.minimum(1, np.exp(-eta * before))
    expected_losses = np.cumsum(((low + at_top * (high - low)) * gradients).sum(1))
    totals = np.cumsum(gradients, 0)
    best = np.minimum(totals * low, totals * high).sum(1)

    problem = fj.Problem(linear, fj.Box(low, high), gradients)
    result = simulate(problem, fj.FTPL(eta, resample=resample), 4096, record_actions=True)
    assert_near(result.total_loss, expected_losses[-1])
    np.testing.assert_allclose(result.best_losses, best[result.checkpoints - 1], atol=1e-4)
    truth = (expected_losses - best)[result.checkpoints - 1]
    assert (np.abs(result.curve.mean - truth) <= 4 * result.curve.stderr + 1e-4).all()
    frequency = np.isclose(result.actions, high).mean(0)
    assert (np.abs(frequency - at_top) <= 4.5 * np.sqrt(at_top * (1 - at_top) / 4096) + 1e-3).all()


def test_ftl_guesses_the_mean_of_the_past_numbers():
    numbers = np.random.default_rng(2).random(300)
    means = np.r_[0.5, np.cumsum(numbers)[:-1] / np.arange(1, 300)]
    result = simulate(fj.Problem(squared, fj.Box(0, 1), numbers), fj.FTL(), 2, record_actions=True)
    np.testing.assert_allclose(result.actions[0, :, 0], means, atol=3e-4)
    regret = ((means - numbers) ** 2).sum() - 300 * numbers.var()
    assert result.regret.mean == pytest.approx(regret, abs=2e-3)
    assert result.regret.mean <= fj.theory.number_guessing_bound(300)


@pytest.mark.parametrize(
    ("name", "total_loss", "slack", "least"),
    [
        ("wells-1d", -773.567, 0, -795.591),
        ("wells-2d", -203.42, 0.02, -223.149),
        ("classifier-16d", 195.92, 0.05, 153.624),
    ],
)
@pytest.mark.slow
def test_total_losses_match_independent_float64_code(name, total_loss, slack, least):
    work = YARDSTICK[name]
    result = simulate(work.problem(), fj.FTPL(work.eta), 256)
    assert_near(result.total_loss, total_loss, slack)
    assert result.comparator.value == pytest.approx(least, abs=1e-3)
