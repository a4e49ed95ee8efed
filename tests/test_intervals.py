"""Enclosures hold the values and slopes that float64 finds inside random boxes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ftpl_jax.intervals import NoRuleError, enclose

MATRIX = np.array([[1.0, -2.0, 0.5], [0.25, 3.0, -1.0]])
SMOOTH_OR_KINKED = {
    "arithmetic": lambda x: x[0] * x[1] - x[2] ** 3 / (2 + x[0] ** 2) + x[1] ** -2 + x @ x,
    "exponentials": lambda x: (
        jnp.exp(-x[0] * x[1]) + jnp.expm1(x[2]) * jnp.tanh(x[0]) + jax.nn.sigmoid(3 * x[1])
    ),
    "roots": lambda x: (
        jnp.linalg.norm(x) + jnp.log(1 + x[0] ** 2) + jnp.log1p(x[1] ** 2) * jax.lax.rsqrt(4 + x[2])
    ),
    "waves": lambda x: jnp.sin(40 * x[0]) * jnp.cos(x[1] * x[2]) + jnp.arctan(x[0]) + jax.lax.erf(x[1]),
    "real powers": lambda x: jnp.abs(x[0]) ** 1.5 + x[1] ** 2.0 + (x[2] - 2) ** jnp.sqrt(4.0),
    "kinks": lambda x: jnp.abs(MATRIX @ x).max() + jnp.clip(x, -0.3, 0.5).min() + jax.nn.relu(x[0] - x[1]),
    "network": lambda x: jax.nn.softplus(jnp.tanh(MATRIX @ x)).sum() + jax.nn.logsumexp(x),
    "filling": lambda x: x.at[np.array([1, 7])].get(mode="fill", fill_value=5.0).sum(),
    "rearranging": lambda x: jnp.prod(
        jnp.concatenate([x[::-1], jnp.ones(1)]).reshape(2, 2).T @ x[np.array([2, 0])]
    ),
}
WITH_JUMPS = {
    "branches": lambda x: jnp.where((x[0] > x[1]) | (x[2] <= 0), x[0], 2 - x[2]) + (x[1] < 0.2) * 3.0,
    "steps": lambda x: (
        jnp.floor(3 * x[0]) + jnp.sign(x[1]) - jnp.ceil(x[2]) + jnp.where(x[0] >= 0, 1.0, -4.0)
    ),
    "misleading gradient": lambda x: jnp.sum(jax.lax.stop_gradient(x) ** 2),
}


@pytest.mark.parametrize("name", SMOOTH_OR_KINKED | WITH_JUMPS)
def test_values_and_difference_quotients_lie_inside(name):
    fn, rng = (SMOOTH_OR_KINKED | WITH_JUMPS)[name], np.random.default_rng(0)
    centres, radii = rng.uniform(-2, 2, (3000, 3)), 10 ** rng.uniform(-8, 0, (3000, 1))
    low, high = (centres - radii).astype(np.float32), (centres + radii).astype(np.float32)
    values, slopes = jax.device_get(jax.jit(jax.vmap(lambda *box: enclose(fn, *box)))(low, high))
    first, second = low + (high.astype(float) - low) * rng.uniform(-0.3, 1.3, (2, 3000, 3)).clip(0, 1)
    with jax.enable_x64(True):
        at_first, at_second = (np.asarray(jax.jit(jax.vmap(fn))(points)) for points in (first, second))

    assert not (at_first < values.low).any()
    assert not (at_first > values.high).any()
    with np.errstate(invalid="ignore"):
        ends = np.stack(slopes) * (second - first)
    change, noise = at_second - at_first, 1e-13 * (1 + np.abs(at_first))
    assert not (change < ends.min(0).sum(1) - noise).any()
    assert not (change > ends.max(0).sum(1) + noise).any()
    # They are of use, too: on tiny boxes they are tight.
    tiny = radii[:, 0] < 1e-6
    assert np.median((values.high - values.low)[tiny]) < 1e-3
    assert np.median((slopes.high - slopes.low)[tiny]) < 2e-2


def test_an_operation_with_no_rule_is_named():
    with pytest.raises(NoRuleError, match="'sort'"):
        enclose(lambda x: jnp.sort(x)[0], jnp.zeros(3), jnp.ones(3))
