"""Sums of past losses, in every arrangement of the inner loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ftpl_jax as fj
from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._jax.programs import quick_exp
from tests.helpers import history_of, linear, simulate, squared, well

LOSSES = {
    "elementwise": (well, 3),
    "trigonometric": (lambda x, z: jnp.cos(jnp.sum(x * z)), 2),
    "short product": (lambda x, z: jax.nn.sigmoid(x @ z), 4),
    "long product": (lambda x, z: jax.nn.sigmoid(x @ z), 20),
    "product with a logarithm": (lambda x, z: jnp.log(1 + jnp.exp(x @ z)), 20),
    "large array": (lambda x, z: jnp.mean(jnp.tanh(jnp.linspace(0, 1, 3000)[:, None] * (x - z))), 2),
}


@pytest.mark.parametrize(("loss", "dim"), LOSSES.values(), ids=LOSSES)
def test_values_and_gradients_equal_the_plain_sum(loss, dim):
    rng = np.random.default_rng(0)
    data = rng.normal(0, 0.3, (2, 71, dim)).astype(np.float32)
    pasts = [history_of(fj.Problem(loss, fj.Box(-1, 1, dim=dim), rounds), 64) for rounds in data]
    points = rng.uniform(-0.5, 0.5, (2, dim, 301)).astype(np.float32)

    def plain(rounds, columns):
        total = jax.value_and_grad(lambda x: jax.vmap(loss, (None, 0))(x, rounds).sum())
        return jax.vmap(total, 1, (0, 1))(columns)

    def check(ours, theirs):
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=2e-5), ours, theirs)

    evaluate = jax.jit(fj.History.evaluate)
    few = points[..., :3]
    check(evaluate(pasts[0], few[0]), plain(data[0], few[0]))
    check(jax.vmap(evaluate, (None, 0))(pasts[0], points), jax.vmap(plain, (None, 0))(data[0], points))
    check(
        jax.vmap(evaluate)(jax.tree.map(lambda *parts: jnp.stack(parts), *pasts), few),
        jax.vmap(plain)(data, few),
    )
    pool, values = pasts[0].candidates()
    check(values, plain(data[0], pool)[0])


def test_the_past_is_a_differentiable_function_with_weights_and_extra_terms():
    past = fj.History.empty(fj.Problem(squared, fj.Box(0, 1), np.zeros(3))).add(0.0, weight=3).plus(1.0, 0.5)
    value, gradient = jax.value_and_grad(past)(jnp.array([0.25]))
    assert (value, gradient[0], past.rounds) == (3 / 16 + 9 / 32, 1.5 - 0.75, 1)


def test_adding_past_the_horizon_cannot_go_unnoticed():
    past = history_of(fj.Problem(squared, fj.Box(0, 1), np.zeros(3)))
    assert np.isfinite(past(jnp.ones(1)))
    assert np.isnan(past.add(0.0)(jnp.ones(1)))


@pytest.mark.parametrize("dim", [2, 16])
def test_one_rounds_nan_gradient_leaves_the_others(dim):
    data = np.eye(dim)[:2]
    past = history_of(fj.Problem(lambda x, z: jnp.sqrt((x - z) @ (x - z)), fj.Box(-1, 1, dim=dim), data))
    np.testing.assert_allclose(
        jax.grad(past)(jnp.asarray(data[0])), (data[0] - data[1]) / np.sqrt(2), atol=1e-6
    )


def test_quick_exp_keeps_its_stated_accuracy_and_limits():
    x = np.linspace(-86, 88, 400_001, dtype=np.float32)
    assert (np.abs(quick_exp(x) / np.exp(x.astype(np.float64)) - 1) < 3e-7 * (1 + np.abs(x))).all()
    edges = quick_exp(jnp.array([0, -1e4, -jnp.inf, 100, jnp.inf, jnp.nan]))
    np.testing.assert_array_equal(edges, [1, 0, 0, np.inf, np.inf, np.nan])


def test_a_running_sum_of_a_million_float32_terms_is_accurate():
    terms = np.random.default_rng(0).uniform(0.3, 0.4, 10**6).astype(np.float32)
    running = jax.lax.scan(lambda total, term: (total.add(term), None), RunningSum.zeros(), terms)[0]
    exact = terms.sum(dtype=np.float64)
    assert abs(np.cumsum(terms)[-1] - exact) > 1
    assert running.on_host() == pytest.approx(exact, abs=1e-5)


class Constant(fj.Learner):
    def act(self, state, past, key):
        return jnp.full(1, 0.75), None


@pytest.mark.slow
def test_regret_over_a_million_rounds_is_accurate_in_float32():
    slopes = np.random.default_rng(0).uniform(0.3, 0.4, (10**6, 1)).astype(np.float32)
    result = simulate(
        fj.Problem(linear, fj.Box(0.5, 1), slopes), Constant(), 1, comparator=fj.oracles.MultiStart()
    )
    exact = slopes.sum(dtype=np.float64)
    assert result.total_loss.mean == pytest.approx(0.75 * exact, abs=1e-3)
    assert result.regret.mean == pytest.approx(0.25 * exact, abs=1e-3)
