"""The engine beside a slow float64 FTPL that searches a grid, fed the same noise."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import minimize

import ftpl_jax as fj
from tests.helpers import CENTRES, history_of, sigmas_of, simulate, wells_problem

GRID = np.stack(np.meshgrid(*2 * [np.linspace(-1, 1, 161)]), -1).reshape(-1, 2)


def numpy_losses(x, centres):
    return -np.exp(-12.5 * ((x[..., None, :] - centres) ** 2).sum(-1))


def exact_leader(centres, sigma):
    def objective(x):
        return numpy_losses(x, centres).sum(-1) - x @ sigma

    starts = GRID[np.argsort(objective(GRID))[:200:25]]
    fits = [minimize(objective, x, bounds=[(-1, 1)] * 2, tol=1e-12) for x in starts]
    return min(fits, key=lambda fit: fit.fun).x


@pytest.mark.parametrize("optimistic", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_same_noise_gives_the_same_actions_and_regret(optimistic):
    learner = (fj.OFTPL if optimistic else fj.FTPL)(eta=2.0)
    result = simulate(wells_problem(), learner, 4, key=5, record_actions=True)
    least = numpy_losses(exact_leader(CENTRES, np.zeros(2)), CENTRES).sum()
    for seed in (0, 3):
        sigmas, actions = sigmas_of(seed, 24, 2, eta=2.0, key=5), []
        for t in range(24):
            guess = CENTRES[t - 1 : t] if optimistic and t else CENTRES[:0]
            actions.append(exact_leader(np.r_[CENTRES[:t], guess], sigmas[t]))
        np.testing.assert_allclose(result.actions[seed], actions, atol=1e-3)
        total = np.trace(numpy_losses(np.array(actions), CENTRES))
        assert result.regrets[seed] == pytest.approx(total - least, abs=2e-3)


@pytest.mark.parametrize("steps", [1, 5])
def test_textbook_is_plain_projected_descent_from_uniform_starts(steps):
    problem, sigma, key = wells_problem(), np.array([0.7, 2.0]), jax.random.key(3)
    points = np.asarray(problem.domain.sample(jax.random.fold_in(key, 0), 8), np.float64).T
    for _ in range(steps):
        offsets = points[:, None] - CENTRES
        gradients = (-25 * numpy_losses(points, CENTRES)[..., None] * offsets).sum(1) - sigma
        points = np.clip(points - 0.9 / 25 * gradients, -1, 1)
    values = numpy_losses(points, CENTRES).sum(1) - points @ sigma

    found = fj.oracles.textbook(8, steps, 0.9).solve(history_of(problem), jnp.asarray(sigma), key)
    np.testing.assert_allclose(found.point, points[values.argmin()], atol=1e-4)
    assert found.value == pytest.approx(values.min(), abs=1e-4)
