"""What float32 does to a result is removed or lies inside its interval."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ftpl_jax as fj
from bench.learner_families import chaotic_descent, least_log_loss
from ftpl_jax._jax.promotion import in_float64
from tests.helpers import linear, simulate, squared

slow = pytest.mark.slow


def log_loss(weights, returns):
    return -jnp.log(weights @ returns)


def holds(estimate, truth):
    return estimate.low <= truth <= estimate.high


def test_a_chaotic_path_has_a_wide_interval_and_a_stable_one_a_tight_one(tmp_path):
    case = chaotic_descent(np.random.default_rng(0))
    both = fj.compare(case.problem, {"stable": fj.OGD(0.02), "chaotic": fj.OGD(0.2)}, progress=False)
    stable, chaotic = both["stable"], both["chaotic"]
    assert holds(stable.regret, case.truth(0.02))
    assert stable.total_loss.half_width < 1e-3
    assert "rounding" not in str(stable)

    assert abs(chaotic.regret.mean - case.truth(0.2)) > 0.1
    assert holds(chaotic.regret, case.truth(0.2))
    assert holds(both.difference("chaotic", "stable"), case.truth(0.2) - case.truth(0.02))
    assert "differ in the last place" in str(chaotic)
    chaotic.save(tmp_path / "chaotic.nc")
    assert fj.load(tmp_path / "chaotic.nc").regret == chaotic.regret


@slow
def test_chaos_that_passes_through_the_adversary_is_measured():
    def respond(state, last_action, key):
        return state, 3.9 * last_action[0] * (1 - last_action[0])

    class Echo(fj.Learner):
        def init(self, setting, key):
            return jnp.full(1, 0.3)

        def act(self, state, past, key):
            return state, None

        def update(self, state, action, round_loss):
            return round_loss.z[None]

    problem = fj.Problem(squared, fj.Box(0, 1), adversary=fj.adversaries.Adaptive(0, respond), rounds=300)
    action, last, truth = 0.3, 0.5, 0.0
    for _ in range(300):
        z = 3.9 * last * (1 - last)
        truth, last, action = truth + (action - z) ** 2, action, z
    result = simulate(problem, Echo())
    assert abs(result.total_loss.mean - truth) > 0.01
    assert holds(result.total_loss, truth)


def test_a_deterministic_learner_is_not_played_once_for_each_seed():
    problem = fj.Problem(squared, fj.Box(0, 1), [0.2, 0.9, 0.4])
    result = simulate(problem, fj.OGD(0.1), seeds=2**20)
    assert result.settings["method_detail"].startswith("one path")
    assert result.seeds == 2**20
    assert result.total_loss.mean == pytest.approx(0.3**2 + 0.46**2 + 0.132**2)


@slow
@pytest.mark.parametrize(
    ("learner", "assets", "price"), [(fj.OMD(0.05), 7, 1.0), (fj.OGD(0.05), 3, 1.01), (fj.Hedge(1.0), 2, 1.0)]
)
def test_a_flat_market_has_no_regret(learner, assets, price):
    rounds = 300 if isinstance(learner, fj.Hedge) else 2000
    regret = simulate(
        fj.Problem(log_loss, fj.Simplex(assets), np.full((rounds, assets), price)), learner
    ).regret
    assert holds(regret, 0)
    assert regret.high - regret.low < 1e-3


@slow
def test_the_best_portfolios_wealth_is_right_to_five_digits():
    returns = np.exp(np.random.default_rng(0).normal(0, np.linspace(0.005, 0.05, 16), (3000, 16)))
    returns = returns.astype(np.float32).astype(float)
    result = simulate(fj.Problem(log_loss, fj.Simplex(16), returns), fj.OMD(0.05))
    assert result.comparator.value == pytest.approx(least_log_loss(returns), abs=2e-5)


@slow
def test_a_mix_of_large_and_accurate_forecasts_has_a_narrow_bracket():
    rng = np.random.default_rng(0)
    errors = rng.normal(0, [3, 4, 5], (200, 3))
    data = np.c_[60_000 + errors, np.full(200, 60_000)].astype(np.float32)
    problem = fj.Problem(lambda x, z: (x @ z[:3] - z[3]) ** 2, fj.Simplex(3), data)
    errors = data[:, :3].astype(float) - 60_000
    least = 1 / np.linalg.solve(errors.T @ errors, np.ones(3)).sum()
    result = simulate(problem, fj.OMD(0.002))
    assert result.comparator.lower_bound <= least <= result.comparator.value + 1e-6
    assert result.bracket < 0.05 * result.regret.mean


def test_the_simplexs_projection_keeps_zeros_and_a_sum_of_one():
    weights = np.random.default_rng(0).dirichlet(np.ones(36), 200).T * (np.arange(36) < 5)[:, None]
    projected = np.asarray(fj.Simplex(36).project(jnp.asarray(weights / weights.sum(0))), float)
    assert not projected[5:].any()
    np.testing.assert_allclose(projected.sum(0), 1, rtol=0, atol=6e-8)


def test_a_boxs_bounds_round_inwards():
    box = fj.Box([-0.1, 0.7, 0.3], [0.1, 0.9, 0.3])
    low, high = np.asarray(box.project(jnp.array([[-5.0, 5.0]] * 3)), float).T
    assert (low[:2] >= [-0.1, 0.7]).all() and (high[:2] <= [0.1, 0.9]).all()
    np.testing.assert_allclose([low, high], [box.low, box.high], rtol=2e-7)


def test_a_large_offset_in_the_loss_widens_the_interval():
    problem = fj.Problem(lambda x, z: x @ z + 1e6, fj.Box(0, 1), np.full((200, 1), 0.1))
    truth = 0.1 * sum(np.exp(-0.1 * t) for t in range(200))
    assert holds(simulate(problem, fj.FTPL(1.0, oracle=fj.oracles.Linear()), 4096, audit=False).regret, truth)


def test_an_outcome_that_no_seed_met_is_allowed_for():
    # From round 2 it plays the wrong end with probability exp(-9 t).
    problem = fj.Problem(linear, fj.Box(0, 1), np.ones((4, 1)))
    result = simulate(problem, fj.FTPL(9.0, oracle=fj.oracles.Linear()), 256, audit=False)
    assert np.ptp(result.regrets) == 0
    assert holds(result.regret, 1 + np.exp(-9.0 * np.arange(1, 4)).sum())


def test_float64_keeps_a_programs_constants_loops_and_random_numbers():
    table = np.linspace(0, 1, 300)

    def function(x):
        looped = jax.lax.fori_loop(0, 3, lambda _, total: total + 1, jnp.float32(0))
        return (x + 1e8) - 1e8 + looped + jax.random.uniform(jax.random.key(0)) + table @ jnp.ones(300)

    plain = float(function(jnp.float32(0.5)))
    with jax.enable_x64(True):
        precise = float(in_float64(function, jnp.float32(0.5)))
    assert precise - plain == pytest.approx(0.5, abs=1e-4)
