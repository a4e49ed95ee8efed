"""Audits and the pilot, on runs whose true shift is known."""

import jax.numpy as jnp
import numpy as np
import pytest

import ftpl_jax as fj
from tests.helpers import assert_near, linear, simulate, wells_problem

EXACT = fj.oracles.MultiStart(steps=30, passes=64)


def test_an_exact_oracle_keeps_the_least_effort_and_the_plain_interval():
    result = simulate(wells_problem(), fj.FTPL(2.0), 4)
    assert result.audit.worst_gap < 1e-4
    assert "the best 4 starts of 16,384 points, 24 steps, effort chosen by a pilot" in str(result)
    np.testing.assert_allclose(result.regret, fj.Estimate.of(result.regrets), atol=0.02)


class Middle(fj.oracles.Oracle):
    def solve(self, objective, sigma, key):
        return fj.Minimum(jnp.zeros(1), objective(jnp.zeros(1)))


def test_the_audit_of_a_weak_oracle_matches_the_closed_form():
    problem = fj.Problem(linear, fj.Box(-1, 1), np.ones((40, 1)))
    result = simulate(problem, fj.FTPL(0.2, oracle=Middle()), 2**15)
    t = np.arange(40)
    at_top = np.exp(-0.2 * t)
    assert_near(result.audit.shift, -(2 * at_top - 1).sum())
    assert result.audit.shift.stderr < 1
    np.testing.assert_allclose(result.audit.mean_gap, np.mean(t - 5 + 10 * at_top), rtol=0.15)
    alpha, beta = result.audit.alpha_beta
    assert (result.audit.gaps <= alpha + beta * result.audit.sigma_norms + 1e-9).all()
    np.testing.assert_allclose(result.regret, fj.Estimate.of(result.regrets), atol=1e-3)


@pytest.mark.slow
def test_the_pilot_raises_the_effort_on_a_rugged_loss():
    rng = np.random.default_rng(3)
    waves = np.c_[rng.normal(0, 4, (40, 4)), rng.uniform(0, 6, 40)]
    problem = fj.Problem(lambda x, z: jnp.sin(z[:4] @ x + z[4]), fj.Box(-1, 1, dim=4), waves)
    default = simulate(problem, fj.FTPL(1.0), 16)
    exact, least = (
        simulate(problem, fj.FTPL(1.0, oracle=o), 16, audit=False).total_loss
        for o in (EXACT, fj.oracles.MultiStart())
    )
    assert "passes=1)" not in default.settings["oracle"]
    assert abs(default.total_loss.mean - exact.mean) < abs(least.mean - exact.mean) / 2
    assert default.total_loss.low < exact.mean < default.total_loss.high
