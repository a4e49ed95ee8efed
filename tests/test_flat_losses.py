"""Searches where the gradient is no guide, or the domain is vast, or the objective is NaN."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ftpl_jax as fj
from tests.helpers import simulate, squared

slow = pytest.mark.slow


def mistake(x, z):
    return 1.0 * (x @ z <= 0)


def separable(dim, rounds):
    rng = np.random.default_rng(1)
    normal, points = rng.normal(size=dim), rng.normal(size=(rounds, dim))
    return points * np.sign(points @ normal)[:, None]


@slow
@pytest.mark.parametrize("dim", [10, pytest.param(20, marks=pytest.mark.extra)])
def test_the_comparator_separates_separable_data(dim):
    problem = fj.Problem(mistake, fj.Box(-1, 1, dim=dim), separable(dim, 200))
    assert not simulate(problem, fj.OGD(0.1)).best_losses.any()


@slow
@pytest.mark.parametrize("dim", [3, 6])
def test_so_does_each_seeds_own(dim):
    def sample(key):
        point = jax.random.normal(key, (dim,))
        return point * jnp.sign(point @ jnp.cos(jnp.arange(dim)))

    problem = fj.Problem(mistake, fj.Box(-1, 1, dim=dim), adversary=fj.adversaries.IID(sample), rounds=200)
    assert not simulate(problem, fj.OGD(0.1), 16).comparator.value.any()


@slow
def test_so_does_minimize():
    points = separable(10, 200)
    assert fj.minimize(lambda x: jnp.sum(1.0 * (points @ x <= 0)), fj.Box(-1, 1, dim=10)).value == 0


def test_a_descent_settles_on_a_vast_domain():
    assert fj.minimize(lambda x: jnp.abs(x[0] - 3), fj.Box(-1e10, 1e10), fj.oracles.MultiStart()).value < 1e-4


class Anchored(fj.Learner):
    """FTL with two made-up rounds, at 0 and at 1."""

    oracle: fj.oracles.Oracle
    room: int = fj.static(default=0)

    @property
    def extra_terms(self):
        return self.room

    def act(self, state, past, key):
        return self.oracle.solve(past.plus(0.0).plus(1.0), None, key).point, None


NUMBERS = fj.Problem(squared, fj.Box(0, 1), [0.2, 0.2, 0.2])


@pytest.mark.parametrize(
    "oracle",
    [
        fj.oracles.Grid(),
        fj.oracles.Linear(),
        fj.oracles.textbook(2, 2, 0.1),
        fj.oracles.Degraded(0.1, exact=fj.oracles.Grid()),
        fj.oracles.BranchAndBound(boxes=128),
    ],
    ids=lambda oracle: type(oracle).__name__,
)
def test_every_oracle_gives_nan_on_an_objective_that_is_nan_everywhere(oracle):
    full = fj.History.empty(NUMBERS).add(0.2).add(0.2).plus(0.0).plus(1.0)
    assert np.isnan(oracle.solve(full, None, jax.random.key(0)).point).all()


@pytest.mark.slow
def test_a_full_past_stops_the_run_and_a_learner_can_ask_for_room():
    with pytest.raises(ValueError, match=r"round 3 .*extra_terms"):
        simulate(NUMBERS, Anchored(fj.oracles.Grid(101)))
    result = simulate(NUMBERS, Anchored(fj.oracles.Grid(101), room=2))
    assert result.regret.mean == pytest.approx(0.3**2 + 0.2**2 + 0.15**2, abs=1e-6)
