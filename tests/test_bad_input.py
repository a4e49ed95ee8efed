"""Every mistake gets an error that names its cause."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ftpl_jax as fj
from tests.helpers import linear, simulate, squared

BOX, DATA = fj.Box(-1, 1, dim=2), np.ones((5, 2))
IID = fj.adversaries.IID
GROWING = fj.adversaries.Adaptive(jnp.ones(1), lambda state, action, key: (jnp.tile(state, 2), action))

MISTAKES = [
    (lambda: fj.Problem(lambda x, z: x - z, BOX, DATA), r"scalar, got shape \(2,\)"),
    (lambda: fj.Problem(lambda x, z: (x @ z, x), BOX, DATA), "one real scalar"),
    (lambda: fj.Problem(lambda x, z: None, BOX, DATA), "one real scalar"),
    (lambda: fj.Problem(lambda x, z: np.exp(x).sum(), BOX, DATA), "not traceable.*jax.numpy"),
    (lambda: fj.Problem(lambda x, z: math.exp(x[0]), BOX, DATA), "not traceable"),
    (lambda: fj.Problem(lambda x, z: x[0] if z[0] > 0 else x[1], BOX, DATA), "not traceable.*jnp.where"),
    (lambda: fj.Problem(linear, BOX, np.ones((5, 3))), r"x = float32\[2\], z = float32\[3\]"),
    (lambda: fj.Problem(linear, BOX, DATA, context=1.0), "and the context.*positional"),
    (lambda: fj.Problem(linear, BOX, {"a": np.ones(5), "b": np.ones(4)}), r"unequal lengths.*\['b'\] has 4"),
    (lambda: fj.Problem(linear, BOX, [[1, 2], [3]]), "unequal lengths"),
    (lambda: fj.Problem(linear, BOX, [[1, 2], [3, np.nan]]), r"data contains NaN at index \[1, 1\]"),
    (lambda: fj.Problem(linear, BOX, [[1, np.inf]]), "infinite"),
    (lambda: fj.Problem(linear, BOX, np.ma.masked_equal(np.eye(2), 0)), "masked"),
    (lambda: fj.Problem(linear, BOX, [["a", "b"]]), "real numbers"),
    (lambda: fj.Problem(linear, BOX, np.ones((0, 2))), "data is empty"),
    (lambda: fj.Problem(linear, BOX, {"a": DATA, "b": 2.0}), "context"),
    (lambda: fj.Problem(linear, BOX, np.full((5, 2), 2**40)), "range of int32"),
    (lambda: fj.Problem(linear, BOX, DATA, context=[np.nan]), "context contains NaN"),
    (lambda: fj.Problem(linear, BOX), "data or an adversary"),
    (lambda: fj.Problem(linear, BOX, DATA, rounds=6), "only 5 rounds"),
    (lambda: fj.Problem(linear, (-1, 1), DATA), "domain must be"),
    (lambda: fj.Problem(linear, BOX, DATA, lipschitz=0), "lipschitz must be positive"),
    (lambda: fj.Problem(linear, BOX, adversary=IID(lambda key: DATA[0])), "rounds=T"),
    (lambda: fj.Problem(linear, BOX, adversary=IID(lambda: 1), rounds=5), "the adversary failed"),
    (lambda: fj.Problem(linear, BOX, adversary=GROWING, rounds=5), "the adversary failed"),
    (lambda: fj.Problem(linear, BOX, adversary=IID(lambda key: np.random.rand(2)), rounds=5), "jax.random"),
    (lambda: fj.Problem(squared, fj.Box(1e6, 1e6 + 1), [1e6]), "float32 cannot resolve"),
    (lambda: fj.Box(1, -1, dim=2), "box is empty"),
    (lambda: fj.Box([0, 2], [1, 1]), "empty.*coordinate 1"),
    (lambda: fj.Box(0, np.inf), "high contains an infinite"),
    (lambda: fj.Box([0, 0], [1, 1, 1]), "high does not match"),
    (lambda: fj.Box([0, 0], 1, dim=3), "dim is 3"),
    (lambda: fj.Box(0, 1, dim=0), "dim must be at least 1"),
    (lambda: fj.Ball(-1, dim=2), "radius must be positive"),
    (lambda: fj.Simplex(1), "at least 2"),
    (lambda: fj.FTPL(eta=0), "eta must be positive"),
    (lambda: fj.OFTPL(eta=-1), "eta must be positive"),
    (lambda: fj.FTPL(eta=np.nan), "eta must be positive"),
    (lambda: fj.FTPL(eta=[0.1, 0.2]), "eta must be one number"),
    (lambda: fj.FTPL(oracle=fj.oracles.MultiStart), "the class MultiStart itself"),
    (lambda: fj.oracles.textbook(0, 20, 0.1), "starts must be at least 1"),
    (lambda: fj.oracles.textbook(8, 20, -1), "step_size must be positive"),
    (lambda: simulate(fj.Problem(linear, BOX, DATA), fj.FTPL), "the class FTPL itself"),
    (lambda: simulate(fj.Problem(linear, BOX, DATA), fj.FTL(), seeds=0), "seeds must be at least 1"),
    (lambda: simulate(fj.Problem(linear, BOX, 0 * DATA), fj.FTPL()), "every sampled gradient"),
    (lambda: fj.minimize(lambda x: jnp.sqrt(-2 - x[0]), BOX), "NaN or infinite at every point"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_the_error_names_the_cause(mistake, message):
    with pytest.raises((TypeError, ValueError), match=f"(?s){message}"):
        mistake()


def logarithm(x, z):
    return jnp.log(z - x[0])


@pytest.mark.parametrize("bad", [-5.0, 0.5], ids=["everywhere", "away from the actions played"])
def test_a_nan_loss_in_fixed_data_is_reported_with_its_round(bad):
    data = np.full(20, 3.0)
    data[13] = bad
    with pytest.raises(fj.NonFiniteLossError, match=r"round 14 \(index 13\) of seed 0"):
        simulate(fj.Problem(logarithm, fj.Box(-1, 1), data), fj.FTPL(1.0), 4)


@pytest.mark.parametrize("bad", [jnp.nan, jnp.inf])
def test_a_rare_bad_loss_is_reported_with_its_round_and_seed(bad):
    def unlucky(key):
        return jax.random.uniform(key) < 3e-4

    grid = jax.vmap(
        lambda seed: jax.vmap(lambda t: unlucky(fj.Streams(0, seed).adversary_step(t)))(jnp.arange(8))
    )
    seed, t = np.argwhere(grid(jnp.arange(2048)))[0]
    assert seed > 0
    problem = fj.Problem(lambda x, z: jnp.where(z, bad, x[0]), fj.Box(0, 1), adversary=IID(unlucky), rounds=8)
    with pytest.raises(fj.NonFiniteLossError) as caught:
        simulate(problem, fj.FTPL(1.0), 2048)
    assert (caught.value.seed, caught.value.round) == (seed, t + 1)
