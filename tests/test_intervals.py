"""Enclosures hold the values and slopes that float64 finds inside random boxes."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ftpl_jax._jax.intervals import NoRuleError, enclose, enclose_at, simplex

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


HIDING_NAN = {
    "nan_to_num": lambda x: jnp.nan_to_num(jnp.sqrt(x[0]) + 1, nan=-3.0),
    "isnan": lambda x: -1.0 * jnp.isnan(jnp.log(x))[::-1][0],
    "fmax": lambda x: jnp.fmax(-2.0, jnp.log1p(x[0]) ** 2),
    "nansum": lambda x: jnp.nansum(1 + x**1.5),
    "less": lambda x: jnp.where(jnp.sqrt(x[0]) < 5, 1.0, -1.0),
    "not less": lambda x: jnp.where(jnp.sqrt(x).sum() >= -1, 1.0, -1.0),
    "0 / 0": lambda x: jnp.nan_to_num(jnp.maximum(x[0], 0) / jnp.maximum(x[1], 0) * 0, nan=-1.0),
    "0 * inf": lambda x: jnp.nan_to_num(jnp.maximum(x[0], 0) * jnp.exp(900 * x[1]), nan=-1.0),
    "inf - inf": lambda x: -1.0 * jnp.isnan(jnp.exp(900 * x[0]) - jnp.exp(900 * x[1])),
}


@pytest.mark.parametrize("name", HIDING_NAN)
def test_a_nan_that_a_comparison_turns_into_a_number_lies_inside(name):
    fn, rng = HIDING_NAN[name], np.random.default_rng(0)
    low, inside, high = np.sort(rng.uniform(-2, 2, (500, 2)) + rng.uniform(-0.5, 0.5, (3, 500, 2)), 0)

    def both(low, inside, high):
        return enclose(fn, low, high)[0], fn(inside)

    values, found = jax.jit(jax.vmap(both))(low, inside, high)
    assert not ((found < values.low) | (found > values.high)).any()


def test_a_distance_is_not_taken_for_nan_where_it_is_zero():
    def near(x):
        return 1.0 * (jnp.linalg.norm(x) + jnp.sqrt(x @ x / 2) < 1)

    value = jax.jit(lambda corner: enclose(near, -corner, corner)[0])(jnp.full(2, 0.1))
    assert value.low > 0.999


# Long doubles have 11 bits more than float64. NumPy has no erf, and Python's is good to an ulp.
ELEMENTARY = {
    jnp.exp: np.exp,
    jnp.expm1: np.expm1,
    jnp.log: np.log,
    jnp.log1p: np.log1p,
    jnp.sqrt: np.sqrt,
    jax.lax.rsqrt: lambda x: 1 / np.sqrt(x),
    jax.lax.logistic: lambda x: 1 / (1 + np.exp(-x)),
    jnp.tanh: np.tanh,
    jnp.arctan: np.arctan,
    jax.lax.erf: np.vectorize(math.erf),
    jnp.sin: np.sin,
    jnp.cos: np.cos,
}


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_each_elementary_function_errs_by_under_half_of_its_allowance(real):
    rng, limits = np.random.default_rng(0), np.finfo(real)
    any_size = np.exp(rng.uniform(np.log(limits.tiny), np.log(limits.max), 4000))
    near_one = 1 + rng.normal(size=4000) * 10 ** rng.uniform(-16, -1, 4000)
    sizes = np.r_[rng.uniform(0, [[1], [20], [750]], (3, 4000)).ravel(), any_size, near_one]
    x = np.r_[sizes, -sizes].astype(real)
    with jax.enable_x64(real is np.float64):
        found = jax.device_get(jax.jit(lambda x: [(fn(x), enclose_at(fn, x)) for fn in ELEMENTARY])(x))
    for (fn, reference), (value, (low, high)) in zip(ELEMENTARY.items(), found, strict=True):
        with np.errstate(all="ignore"):
            exact = reference(x.astype(np.longdouble))
            doubled = exact + (exact - value)
            inside = (low <= doubled) & (doubled <= high)
        assert inside[np.abs(exact) < limits.max].all(), fn.__name__


FORECASTS = np.array([60100.0, 59800.0, 60350.0], np.float32)
ON_A_SIMPLEX = {
    "product": lambda x: (x @ FORECASTS - 60000) ** 2,
    "sum": lambda x: jnp.abs(jnp.sum(x * FORECASTS) - 60000),
    "terms": lambda x: (x[0] * 60100 + x[1] * 59800 + x[2] * 60350 - 60000) ** 2,
    "curved": lambda x: jnp.sin(9 * jnp.sum(x**2)) + jnp.where(x @ FORECASTS > 60000, x[0], -jnp.sqrt(x[2])),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name == "product" else pytest.mark.slow) for name in ON_A_SIMPLEX]
)
def test_ranges_on_a_simplex_hold_there_and_follow_the_function(name):
    fn, rng = ON_A_SIMPLEX[name], np.random.default_rng(0)
    points = rng.dirichlet(np.full(3, 0.5), 4000).T
    sides = 10 ** rng.uniform(-7, 0, 4000) * rng.uniform(-0.3, 1, (2, 3, 4000)).clip(0)
    low = np.nextafter((points - sides[0]).astype(np.float32), -1).clip(0)
    high = np.nextafter((points + sides[1]).astype(np.float32), 2)

    @jax.jit
    def ranges(low, high):
        cut = simplex.cut(low, high)
        on_boxes = jax.vmap(lambda *box: simplex.enclose_on_simplex(fn, *box), 1, -1)
        values, at_anchors, slopes = on_boxes(cut.low, cut.anchors, cut.high)
        return cut, values, *simplex.along_axes(at_anchors, slopes, cut.anchors)

    cut, values, base, slopes = jax.device_get(ranges(low, high))
    with jax.enable_x64(True):
        exact = np.asarray(jax.jit(jax.vmap(fn, 1))(points))
    assert not cut.is_empty.any()
    assert ((cut.low <= points) & (points <= cut.high)).all()
    assert ((values.low <= exact) & (exact <= values.high)).all()
    with np.errstate(invalid="ignore"):
        ends = np.stack(slopes) * (points - cut.anchors)
    assert not (exact < base.low + ends.min(0).sum(0)).any()
    assert not (exact > base.high + ends.max(0).sum(0)).any()
    # Over a whole box of these sides, the mix varies by more than the forecasts differ.
    middling = np.abs(np.log10((high - low).max(0)) + 2) < 0.3
    assert np.median(((values.high - values.low) / (1 + np.abs(exact)))[middling]) < 0.1
