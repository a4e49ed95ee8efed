"""MultiStart on functions whose minima are known."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.optimize import linprog

import ftpl_jax as fj
from tests.helpers import CENTRES, history_of, simulate, well

TARGET = np.array([0.31, -0.62, 0.17, 0.83, -0.45])
CUBE = fj.Box(-1, 1, dim=5)
CASES = {
    "absolute values": (lambda x: jnp.abs(x - TARGET).sum(), CUBE, 0),
    "maximum": (lambda x: jnp.abs(x - TARGET).max(), CUBE, 0),
    "slanted crease": (
        lambda x: 10 * jnp.abs(x[0] - x[1]) + (x[0] + x[1] - 0.5) ** 2,
        fj.Box(-1, 1, dim=2),
        0,
    ),
    "tent on a plateau": (
        lambda x: -jnp.maximum(0, 1 - 20 * jnp.abs(x - TARGET[:2]).sum()),
        fj.Box(-1, 1, dim=2),
        -1,
    ),
    "curved valley": (lambda x: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2, fj.Box(-5, 10, dim=2), 0),
    "linear on a ball": (lambda x: x @ TARGET, fj.Ball(2, dim=5), -2 * np.linalg.norm(TARGET)),
    "face of a simplex": (lambda x: jnp.sum((x - jnp.array([0.8, 0.6, -1])) ** 2), fj.Simplex(3), 1.08),
    "NaN gradient at the centre": (lambda x: jnp.linalg.norm(x) + 4 * jnp.abs(x[0] - 0.5), CUBE, 0.5),
    "NaN values on one side": (lambda x: x[0] - jnp.sqrt(x[0]), fj.Box(-1, 1), -0.25),
    "many dimensions": (lambda x: jnp.sum(jnp.arange(1, 101) * (x - 0.3) ** 2), fj.Box(-1, 1, dim=100), 0),
}


@pytest.mark.parametrize(("fn", "domain", "least"), CASES.values(), ids=CASES)
@pytest.mark.slow
def test_minimize_needs_no_tuning(fn, domain, least):
    found = fj.minimize(fn, domain)
    assert found.value == pytest.approx(least, abs=1e-4)
    assert found.value == pytest.approx(float(fn(found.point)), abs=1e-6)


def scaled_well(x, centre, context):
    return context["height"] * well(x / context["half"] - 1, centre)


@pytest.mark.slow
def test_the_scales_of_loss_and_box_do_not_change_what_is_played():
    def regrets(height, side):
        context = {"height": height, "half": side / 2}
        problem = fj.Problem(scaled_well, fj.Box(0, side, dim=2), CENTRES, context=context)
        return simulate(problem, fj.FTPL(eta=side / height), 16).regrets / height

    reference = regrets(1.0, 2.0)
    for height, side in [(1e-4, 2.0), (1e4, 2.0), (1.0, 500.0), (1e-4, 500.0), (1e4, 1e-3)]:
        np.testing.assert_allclose(regrets(height, side), reference, atol=5e-3)


def test_a_rounds_oracle_solves_perturbed_absolute_regression():
    rng = np.random.default_rng(0)
    features, sigmas = rng.normal(size=(40, 4)), rng.exponential(4, (16, 4))
    targets = features @ TARGET[:4] + 0.3 * rng.normal(size=40)
    past = history_of(
        fj.Problem(lambda x, z: jnp.abs(z[0] @ x - z[1]), fj.Box(-1, 1, dim=4), (features, targets))
    )
    found = jax.vmap(fj.oracles.MultiStart().solve, (None, 0, None))(past, sigmas, jax.random.key(0))
    rows = np.block([[features, -np.eye(40)], [-features, -np.eye(40)]])
    bounds = [(-1, 1)] * 4 + [(0, None)] * 40
    exact = [
        linprog(np.r_[-sigma, np.ones(40)], rows, np.r_[targets, -targets], bounds=bounds).fun
        for sigma in sigmas
    ]
    np.testing.assert_allclose(found.value, exact, atol=2e-3)


@pytest.mark.slow
def test_the_comparator_finds_needles_that_the_learners_oracle_misses():
    needles = np.array([[0.123, -0.456, 0.789]] * 3 + [[-0.5, 0.5, 0.1]] * 2)
    problem = fj.Problem(
        lambda x, z: -jnp.maximum(0, 1 - 1e3 * jnp.abs(x - z).sum()), fj.Box(-1, 1, dim=3), needles
    )
    result = simulate(problem, fj.FTPL(1.0, oracle=fj.oracles.textbook(2, 2, 0.1)), 2)
    assert (result.total_loss.mean, result.comparator.value) == (0, pytest.approx(-3))


@pytest.mark.parametrize("optimizer", [optax.adam(0.02), optax.sgd(0.1, momentum=0.5), optax.lbfgs()])
def test_an_optax_optimizer_can_take_the_steps(optimizer):
    domain = fj.Box(-1, 1, like={"u": jnp.zeros(2), "v": jnp.zeros(())})
    oracle = fj.oracles.MultiStart(starts=4, steps=200, polish=0, screen=False, optimizer=optimizer)
    found = fj.minimize(lambda x: jnp.sum((x["u"] - TARGET[:2]) ** 2) + (x["v"] - 2) ** 2, domain, oracle)
    np.testing.assert_allclose(found.point["u"], TARGET[:2], atol=2e-3)
    assert found.point["v"] == 1


def test_the_chosen_optimizer_is_the_one_that_steps():
    oracle = fj.oracles.MultiStart(starts=1, steps=3, polish=0, screen=False, optimizer=optax.sgd(0.25))
    box = fj.Box(-1, 1)
    start = box.sample(jax.random.fold_in(jax.random.key(0), 0), 1)[:, 0]
    np.testing.assert_allclose(fj.minimize(lambda x: x[0] ** 2, box, oracle).point, start / 8, rtol=1e-6)


@pytest.mark.parametrize("oracle", [fj.oracles.MultiStart(), fj.oracles.textbook(8, 100, 0.2)])
def test_nan_gradients_at_some_starts_do_not_decide_the_argmin(oracle):
    def fn(x):  # its gradient is NaN for all x < 0
        return jnp.where(x[0] > 0, (jnp.sqrt(x[0]) - 0.7) ** 2, 1.0)

    assert fj.minimize(fn, fj.Box(-1, 1), oracle).point[0] == pytest.approx(0.49, abs=1e-3)
