"""Default runs on jumps, slivers, thin valleys and many basins, against float64 truths from other code."""

import jax.numpy as jnp
import numpy as np
import pytest

import ftpl_jax as fj
from bench import known
from bench.families import FAMILIES
from tests.helpers import assert_near, simulate

slow = pytest.mark.slow


def case(family, number, **sizes):
    return FAMILIES[family](np.random.default_rng(number), **sizes)


@pytest.mark.parametrize(
    ("family", "eta", "rounds"),
    [
        ("posted_price", 1.0, 100),
        pytest.param("frequency", 1.0, 40, marks=slow),
        pytest.param("robust_line", 3.0, 30, marks=slow),
        pytest.param("steep_valley", 1.0, 300, marks=slow),
        pytest.param("wells_20d", 1.0, 12, marks=slow),
    ],
)
def test_the_default_interval_is_narrow_and_near_the_truth(family, eta, rounds):
    problem, _, truth, _ = case(family, 0, rounds=rounds)
    result, expected = simulate(problem, fj.FTPL(eta)), truth(eta)
    assert_near(result.regret, expected)
    assert result.total_loss.half_width < 0.02 * expected


@slow
@pytest.mark.parametrize("options", [{}, {"method": "seeds", "seeds": 256}], ids=["sobol", "seeds"])
def test_a_leader_in_a_sliver_is_found(options):
    # For some rounds the only line with no mistake lies in a cell 0.001 wide. Missing it adds 1.3.
    problem, _, truth, _ = case("zero_one", 103)
    regret = simulate(problem, fj.FTPL(7.7), **options).regret
    assert_near(regret, truth(7.7))
    assert regret.stderr < 0.1


@slow
def test_basins_that_kinks_put_close_together_are_told_apart():
    # Sweeps of 32 points along each axis leave the comparator 0.04 above the least loss here.
    problem, _, truth, _ = case("tents_10d", 1019)
    regret = simulate(problem, fj.FTPL(30.0)).regret
    assert_near(regret, truth(30.0))
    assert regret.half_width < 0.01


@slow
def test_basins_that_only_rare_draws_reach_are_counted():
    # A strong search with no sweep misses under 1% of these solves, and holds in 80% of the runs.
    problem, truth = known.separable(known.wells, 4, rounds=8, eta=1.0)
    totals = [simulate(problem, fj.FTPL(1.0), 1024, key=key).total_loss for key in range(100)]
    assert sum(total.low <= truth.sum() <= total.high for total in totals) >= 90


@slow
def test_a_proof_decides_conditions_on_terms_that_are_switched_off():
    def unsold(x):
        first, second = 0.5 * (x[0] <= 0.5), 0.25 * (x[1] <= 0.25)
        return -(x[0] + x[1]) * (first + second > 0)

    best = fj.minimize(unsold, fj.Box(0, 1, dim=2))
    assert -1.501 < best.lower_bound <= -1.5 <= best.value < -1.499


@slow
def test_a_proof_that_finds_no_bound_is_no_proof():
    def distance(x, z):  # intervals cannot bound the quotient in any box that holds z
        length = jnp.linalg.norm(x - z)
        return jnp.where(length > 0, (x - z) @ ((x - z) / length), 0)

    problem = fj.Problem(distance, fj.Box(-1, 1, dim=2), [[0.3, 0.1], [-0.2, 0.4]])
    result = simulate(problem, fj.OGD(0.1), 2)
    assert "finds no bound" in result.proof
    assert result.regret.high == pytest.approx(result.regret.mean + result.margins[1, -1])
    assert result.margins.max() < 1e-6  # rounding alone
    assert result.comparator.value == pytest.approx(np.hypot(0.5, 0.3), abs=1e-5)


def test_the_audit_of_a_grid_sees_what_it_misses_between_jumps():
    problem = case("posted_price", 0, rounds=100).problem
    values = np.asarray(problem.adversary.data, float)
    sigmas = -np.log1p(-(np.arange(2048) + 0.5) / 2048)

    def total_loss(prices):
        losses = -prices * (prices <= values[:, None])
        before = losses.cumsum(0) - losses
        return sum(
            now[(past - sigmas[:, None] * prices).argmin(1)].mean()
            for past, now in zip(before, losses, strict=True)
        )

    shift = total_loss(np.linspace(0, 1, 33)) - total_loss(np.r_[values, 1])
    audit = simulate(problem, fj.FTPL(1.0, oracle=fj.oracles.Grid(33)), 256).audit
    assert abs(shift) > 2 * audit.shift.stderr
    assert_near(audit.shift, shift)


@slow
def test_gaps_that_remain_widen_the_interval_and_warn():
    problem, truth = known.separable(known.wells, 20, rounds=12, eta=5.0)
    with pytest.warns(UserWarning, match="still misses minima"):
        result = simulate(problem, fj.FTPL(5.0), 64)
    assert result.total_loss.low < truth.sum() < result.total_loss.high
    assert result.total_loss.half_width > 2 * fj.Estimate.of(result.regrets).half_width


@slow
def test_minimize_mends_one_coordinate_after_another():
    fn, domain, minimum = fj.catalog.FUNCTIONS["levy-20d"]
    values = [fj.minimize(fn, domain, key=key).value for key in range(8)]
    assert jnp.allclose(jnp.array(values), minimum, atol=1e-4)
