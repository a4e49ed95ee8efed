"""Learners as pure functions, outside the engine."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ftpl_jax as fj
from tests.helpers import CENTRES, linear, simulate, wells_problem

ORACLE = fj.oracles.MultiStart()
slow = pytest.mark.slow


@pytest.mark.parametrize(
    "learner",
    [
        pytest.param(fj.FTPL(2.0), id="default"),
        pytest.param(fj.FTL(oracle=ORACLE), id="FTL", marks=slow),
        pytest.param(fj.OFTPL(oracle=ORACLE), id="OFTPL, rate from theory", marks=slow),
        pytest.param(
            fj.FTPL(2.0, oracle=fj.oracles.textbook(8, 20, 0.2), resample=False), id="one sigma", marks=slow
        ),
    ],
)
def test_stepping_by_hand_and_under_scan_and_vmap_plays_what_simulate_plays(learner):
    problem = wells_problem()
    engine = simulate(problem, learner, 4, key=7, record_actions=True).actions
    learner, setting = fj.prepare(problem, learner, key=7)

    def step(streams, state, past, t, z):
        action, _ = learner.act(state, past, streams.learner_act(t))
        return (learner.update(state, action, problem.round_loss(z)), past.add(z)), action

    streams = fj.Streams(7, seed=2)
    carry = learner.init(setting, streams.learner_init), learner.empty_past(setting)
    for t, z in enumerate(CENTRES):
        carry, action = step(streams, *carry, t, z)
        np.testing.assert_allclose(action, engine[2, t], atol=5e-4)

    def own_run(seed):
        streams = fj.Streams(7, seed)
        start = learner.init(setting, streams.learner_init), fj.History.empty(problem)
        return jax.lax.scan(lambda carry, xs: step(streams, *carry, *xs), start, (jnp.arange(24), CENTRES))[1]

    np.testing.assert_allclose(jax.jit(jax.vmap(own_run))(jnp.arange(4)), engine, atol=5e-4)


@pytest.mark.parametrize(
    "learner",
    [
        fj.FTPL(2.0),
        *(pytest.param(each, marks=slow) for each in (fj.FTL(oracle=ORACLE), fj.OFTPL(2.0, oracle=ORACLE))),
    ],
)
def test_changing_a_round_leaves_the_actions_up_to_it_unchanged(learner):
    changed = CENTRES.copy()
    changed[10:] = [0.9, -0.9]
    before, after = (
        simulate(wells_problem(centres), learner, 4, record_actions=True).actions
        for centres in (CENTRES, changed)
    )
    np.testing.assert_array_equal(before[:, :11], after[:, :11])
    assert not np.array_equal(before[:, 11], after[:, 11])


class GradientDescent(fj.Learner):
    rate: float

    def init(self, setting, key):
        return setting.domain.centre

    def act(self, state, past, key):
        return state, None

    def update(self, state, action, round_loss):
        return jnp.clip(action - self.rate * jax.grad(round_loss)(action), -1, 1)


def test_a_learner_written_outside_the_package_runs():
    slopes = np.random.default_rng(0).normal(size=(24, 2))
    x, total = np.zeros(2), 0
    for z in slopes:
        total, x = total + x @ z, np.clip(x - 0.3 * z, -1, 1)
    result = simulate(fj.Problem(linear, fj.Box(-1, 1, dim=2), slopes), GradientDescent(0.3), 2)
    assert result.total_loss.mean == pytest.approx(total, abs=1e-5)


def test_an_action_outside_the_domain_is_an_error():
    problem = fj.Problem(linear, fj.Box(-0.5, 0.5, dim=2), np.ones((24, 2)))
    with pytest.raises(ValueError, match="outside the domain in round 3 of seed 0"):
        simulate(problem, GradientDescent(0.3), 2)


def test_learners_can_be_mapped_over_their_rate():
    problem, key = wells_problem(), jax.random.key(0)

    def sigma(eta):
        learner = fj.FTPL(eta)
        return learner.act(learner.init(problem.setting, key), fj.History.empty(problem), key)[1].sigma

    slow, fast = jax.vmap(sigma)(jnp.array([1.0, 4.0]))
    np.testing.assert_allclose(slow, 4 * fast, rtol=1e-6)
