"""Domains from outside the package, with public names only."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ftpl_jax as fj
from tests.helpers import assert_near, linear, sigmas_of, simulate

ITEMS = 12  # 479 million rankings
COSTS = np.random.default_rng(0).random((10, ITEMS))


class BySorting(fj.oracles.Oracle):
    def solve(self, objective, sigma, key):
        pull = jnp.zeros(ITEMS) if sigma is None else sigma
        slopes = objective.evaluate(objective.domain.middle[:, None])[1][:, 0]
        ranking = objective.domain.nearest(pull - slopes)
        return fj.Minimum(ranking, objective(ranking) - pull @ ranking)


class Rankings(fj.Domain):
    exact_oracle = BySorting()
    is_convex = False
    middle = property(lambda self: jnp.arange(float(ITEMS)))
    widths = property(lambda self: jnp.full(ITEMS, ITEMS - 1.0))

    def __init__(self):
        self.lay_out(ITEMS)

    def project(self, points):
        return points.argsort(0).argsort(0).astype(float)

    from_cube = furthest = project

    def face(self, points, gradients):
        return jnp.zeros_like


class Stubborn(fj.oracles.Oracle):
    def solve(self, objective, sigma, key):
        start = objective.domain.middle
        return fj.Minimum(start, objective(start) - (0 if sigma is None else sigma @ start))


def best_rankings(costs):
    return (-costs).argsort(-1).argsort(-1)


def test_the_comparator_and_the_learner_use_a_domains_exact_oracle():
    result = simulate(fj.Problem(linear, Rankings(), COSTS), fj.FTPL(2.0), 256)
    sums = COSTS.cumsum(0)
    assert_allclose(result.best_losses, np.sum(best_rankings(sums) * sums, 1), rtol=1e-6)
    assert result.bracket < 1e-4
    assert "the domain's exact oracle" in result.proof
    sigmas = np.random.default_rng(1).exponential(1 / 2.0, (20_000, *COSTS.shape))
    truth = np.sum(best_rankings(sums - COSTS - sigmas) * COSTS, (1, 2))
    assert_near(result.total_loss, truth.mean(), slack=4 * truth.std() / len(truth) ** 0.5)
    assert result.audit.worst_gap == 0


def test_the_audit_measures_a_given_oracle_against_the_domains():
    audit = simulate(fj.Problem(linear, Rankings(), COSTS), fj.FTPL(2.0, oracle=Stubborn()), 8).audit
    for seed in (0, 7):
        slopes = COSTS.cumsum(0) - COSTS - sigmas_of(seed, len(COSTS), ITEMS, 2.0)
        gaps = np.sum((np.arange(ITEMS) - best_rankings(slopes)) * slopes, 1)
        assert_allclose(audit.gaps[seed], gaps, rtol=1e-4)


def test_an_oracle_that_is_not_exact_for_the_loss_is_refused():
    def concave(ranking):
        return -jnp.sum((ranking - 0.9 * jnp.arange(ITEMS)) ** 2)

    assert fj.minimize(lambda x: x @ COSTS[0], Rankings()).point.tolist() == best_rankings(COSTS[0]).tolist()
    with pytest.raises(ValueError, match="exact_oracle is not exact"):
        fj.minimize(concave, Rankings())
    with pytest.raises(TypeError, match="needs a convex domain"):
        simulate(fj.Problem(linear, Rankings(), COSTS), fj.OGD(0.1))


@pytest.mark.slow
def test_the_audit_refuses_an_exact_oracle_that_mishandles_the_noise():
    class Deaf(BySorting):
        def solve(self, objective, sigma, key):
            return super().solve(objective, None, key)

    class Careless(Rankings):
        exact_oracle = Deaf()

    with pytest.raises(ValueError, match="exact_oracle is not exact"):
        simulate(fj.Problem(linear, Careless(), COSTS), fj.FTPL(0.1), 1024)


def test_a_domain_must_keep_to_the_actions_that_it_lists():
    class Ends(fj.Box):
        listed_actions = np.array([[0.0, 1.0]])

    class FromTheLowEnd(Ends):
        middle = property(lambda self: jnp.zeros(1))

    for kind, name in ((Ends, "middle"), (FromTheLowEnd, "project")):
        with pytest.raises(ValueError, match=f"{name} gives .* not among its listed_actions"):
            fj.Problem(linear, kind(0, 1), [[1.0]])


class Corners(fj.Box):
    listed_actions = property(lambda self: np.array([*itertools.product((0.0, 1.0), repeat=self.dim)]).T)
    middle = property(lambda self: jnp.zeros(self.dim))

    def project(self, points):
        return super().project(points).round()


@pytest.mark.parametrize("learner", [fj.FTPL(), fj.Hedge()], ids=["FTPL", "Hedge"])
@pytest.mark.slow
def test_a_domain_that_lists_its_actions_plays_as_the_finite_set_does(learner):
    corners = Corners(0, 1, dim=3)
    ours, finite = (
        simulate(fj.Problem(linear, domain, COSTS[:, :3] - 0.5, lipschitz=0.5), learner)
        for domain in (corners, fj.Finite(corners.listed_actions.T))
    )
    assert_allclose(ours.curve.mean, finite.curve.mean, atol=1e-5)
    assert list(ours.bounds()) == list(finite.bounds())


def test_replace_checks_as_the_constructor_does():
    assert fj.Box(-1, 1, like={"w": np.zeros(2)}).replace(high=3).centre["w"].tolist() == [1, 1]
    assert fj.Ball(2.0, centre=[1, 0]).replace(radius=1).bounds[1].tolist() == [2, 1]
    assert fj.Simplex(3).replace(dim=5).dim == 5
    assert fj.Finite([[0], [4]]).replace().widths.tolist() == [4]
    assert fj.FTPL("anytime", restart=5).replace(restart=7).rule == "anytime"
    with pytest.raises(ValueError, match="eta must be positive"):
        fj.FTPL().replace(eta=-1)
    with pytest.raises(ValueError, match="the box is empty"):
        fj.Box(0, 1).replace(low=2)
    with pytest.raises(TypeError, match="rate"):
        fj.FTPL().replace(rate=1)
