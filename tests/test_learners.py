"""Gradient learners, rates and restarts against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

import ftpl_jax as fj
from tests.helpers import CENTRES, well
from tests.stepping import LINEAR, played

SLOPES = np.random.default_rng(0).uniform(-2, 2, (24, 2))
ON_A_SQUARE = fj.Problem(LINEAR, fj.Box(-1, 1, dim=2), SLOPES, lipschitz=2)
BEFORE = np.cumsum(SLOPES, 0) - SLOPES
KEY = jax.random.key(0)


def rates_of(learner, problem=ON_A_SQUARE):
    def step(state, z):
        return learner.update(state, problem.domain.centre, problem.round_loss(z)), state.rate.eta

    return np.asarray(jax.lax.scan(step, learner.init(problem.setting, KEY), problem.adversary.data)[1])


@pytest.mark.parametrize("learner", [fj.OGD(0.3), fj.OMD(0.3)], ids=["OGD", "OMD"])
def test_gradient_descent_steps_and_projects(learner):
    x, expected = np.zeros(2), []
    for centre in CENTRES:
        expected.append(x)
        x = x - 0.3 * 25 * (x - centre) * np.exp(-12.5 * np.sum((x - centre) ** 2))
        x = x / max(1, np.linalg.norm(x) / 0.5)
    actions, _ = played(fj.Problem(well, fj.Ball(0.5, dim=2), CENTRES), learner)
    np.testing.assert_allclose(actions[0, :12], expected[:12], atol=1e-3)  # rounding grows in the steep wells


def test_optimistic_descent_adds_its_hint_and_keeps_its_bound():
    last = np.vstack([[0, 0], SLOPES[:-1]])
    means = BEFORE / np.maximum(np.arange(24), 1)[:, None]
    for guess, hints in ((None, last), (fj.guesses.Mean(), means)):
        (actions,), _ = played(ON_A_SQUARE, fj.OptimisticOGD(0.2, guess))
        np.testing.assert_allclose(actions, np.clip(-0.2 * (BEFORE + hints), -1, 1), atol=1e-5)
        regret = np.sum(actions * SLOPES) + np.abs(SLOPES.sum(0)).sum()
        assert regret <= fj.theory.optimistic_ogd_bound(0.2, np.sqrt(2), np.sum((SLOPES - hints) ** 2))


def test_entropic_mirror_descent_is_exponential_weights():
    actions, _ = played(fj.Problem(LINEAR, fj.Simplex(2), SLOPES, lipschitz=2), fj.OMD())
    np.testing.assert_allclose(actions[0], softmax(-np.sqrt(2 * np.log(2) / 24) / 2 * BEFORE, 1), atol=1e-6)


def test_a_falling_rate_applies_to_the_whole_sum_of_gradients():
    rates, last = 0.5 / np.sqrt(np.arange(1, 25))[:, None], np.vstack([[0, 0], SLOPES[:-1]])
    (actions,), _ = played(ON_A_SQUARE, fj.OptimisticOGD(lambda t: 0.5 / jnp.sqrt(t)))
    np.testing.assert_allclose(actions, np.clip(-rates * (BEFORE + last), -1, 1), atol=1e-5)
    (actions,), _ = played(ON_A_SQUARE.replace(domain=fj.Simplex(2)), fj.OMD(lambda t: 0.5 / jnp.sqrt(t)))
    np.testing.assert_allclose(actions, softmax(-rates * BEFORE, 1), atol=1e-5)


def test_a_global_that_a_schedule_or_regulariser_reads_is_never_stale():
    scale = [1.0]
    scheduled = fj.FTRL(lambda t: 0.1 * scale[0], linearised=True)
    regularised = fj.FTRL(
        0.1, regulariser=lambda x: x @ x / (2 * scale[0]), linearised=True, oracle=fj.oracles.Grid(101)
    )
    for scale[0] in (1.0, 2.0):
        for learner in (scheduled, regularised):
            (actions,), _ = played(ON_A_SQUARE, learner.checked(ON_A_SQUARE.setting))
            np.testing.assert_allclose(actions, np.clip(-0.1 * scale[0] * BEFORE, -1, 1), atol=0.011)


def test_the_regularised_leader_is_ridge_regression_and_linearised_it_is_lazy_descent():
    problem, numbers = fj.catalog.number_guessing(rounds=24), fj.catalog.number_guessing(24).adversary.data
    actions, _ = played(problem, fj.FTRL(0.5, oracle=fj.oracles.Grid(2001)))
    ridge = (2 * (np.cumsum(numbers) - numbers) + 0.5 / 0.5) / (2 * np.arange(24) + 1 / 0.5)
    np.testing.assert_allclose(actions[0, :, 0], ridge, atol=1e-3)
    actions, _ = played(ON_A_SQUARE, fj.FTRL(0.2, linearised=True))
    np.testing.assert_allclose(actions[0], np.clip(-0.2 * BEFORE, -1, 1), atol=1e-5)


def test_a_regulariser_of_ones_own_is_used():
    learner = fj.FTRL(
        0.2, regulariser=lambda x: jnp.sum(x**4) / 4, linearised=True, oracle=fj.oracles.Grid(101)
    )
    np.testing.assert_allclose(
        played(ON_A_SQUARE, learner)[0][0], np.cbrt(-0.2 * BEFORE).clip(-1, 1), atol=0.02
    )


@pytest.mark.parametrize(
    ("learner", "rates"),
    [
        (fj.FTPL(), np.sqrt(2 / (2 * 24)) / 2),
        (fj.FTPL("sn"), 1 / (2 * np.sqrt(125 * 2 * 24))),
        (fj.FTPL("agh"), 24 ** (-2 / 3)),
        (fj.FTPL("anytime"), np.sqrt(2 / (2 * np.arange(1, 25))) / 2),
        (fj.FTPL("anytime", restart=5), np.sqrt(2 / (2 * (np.arange(24) % 5 + 1))) / 2),
        (fj.FTPL(restart=6), np.sqrt(2 / (2 * 6)) / 2),
        (fj.FTPL(lambda t: 1 / t), 1 / np.arange(1, 25)),
        (fj.FTPL(noise=fj.noise.Logistic()), np.sqrt(2 * np.log(2) / (0.25 * 2 * 24)) / 2),
        (fj.OGD(), np.sqrt(2) / (2 * np.sqrt(2 * 24))),
    ],
    ids=["theory", "sn", "agh", "anytime", "anytime restarted", "restarted", "schedule", "logistic", "OGD"],
)
def test_each_rule_gives_its_rate(learner, rates):
    np.testing.assert_allclose(rates_of(learner).reshape(24, -1)[:, 0], rates, rtol=1e-5)


@pytest.mark.parametrize("restart", [None, 5])
def test_the_optimistic_rate_follows_the_guesses_errors(restart):
    squares = np.abs(np.diff(SLOPES, axis=0, prepend=0)).max(1) ** 2
    remembered = [squares[t - t % (restart or 24) : t].sum() for t in range(24)]
    rates = rates_of(fj.OFTPL(restart=restart))
    np.testing.assert_allclose(rates[:, 0], np.sqrt(2 / (2 * (4 + np.array(remembered)))), rtol=1e-5)


@pytest.mark.parametrize("optimistic", [False, True])
def test_a_restarted_leader_follows_only_its_own_stretch(optimistic):
    learner = (fj.OFTPL if optimistic else fj.FTPL)(1e6, restart=5, oracle=fj.oracles.Linear())
    followed = np.array(
        [SLOPES[t - t % 5 : t].sum(0) + optimistic * SLOPES[t - 1] * (t > 0) for t in range(24)]
    )
    problem = ON_A_SQUARE.replace(loss=lambda x, z: x @ z)
    np.testing.assert_array_equal(played(problem, learner)[0][0], np.where(followed > 0, -1, 1))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fj.FTPL("best"), "one of"),
        (lambda: fj.FTPL(restart=0), "restart must be at least 1"),
        (lambda: fj.FTPL(lambda t: 3.0 - t).describe(ON_A_SQUARE.setting), "in round 3"),
        (lambda: fj.OMD(1.0, "entropic").describe(ON_A_SQUARE.setting), "needs a Simplex"),
        (lambda: fj.OGD(1.0).init(ON_A_SQUARE.replace(domain=fj.Finite(np.eye(2))).setting, KEY), "convex"),
        (lambda: fj.OGD().init(ON_A_SQUARE.replace(lipschitz=None).setting, KEY), "Lipschitz"),
        (lambda: fj.FTRL(linearised=True, oracle=fj.oracles.Grid()), "takes no oracle"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
