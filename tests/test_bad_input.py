"""Every mistake gets an error that names its cause."""

import math
from decimal import Decimal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import ftpl_jax as fj
from tests.helpers import linear, simulate, squared
from tests.stepping import played

BOX, DATA = fj.Box(-1, 1, dim=2), np.ones((5, 2))
IID, SIGNS = fj.adversaries.IID, fj.adversaries.RandomSigns()
GROWING = fj.adversaries.Adaptive(jnp.ones(1), lambda state, action, key: (jnp.tile(state, 2), action))
FRAME = pd.DataFrame({"a": [0.5, 1.5, 2.5], "b": [1, 0, 1]})
TABLE = np.arange(10.0).reshape(5, 2)


def by_row(x, row):
    return jnp.asarray(TABLE)[row] @ x


def drawn(adversary, rounds=5):
    return fj.Problem(linear, BOX, adversary=adversary, rounds=rounds)


MISTAKES = [
    (lambda: fj.Problem(lambda x, z: max(x[0], z[0]), BOX, DATA), "jnp.maximum"),
    (lambda: fj.Problem(lambda x, row: TABLE[row] @ x, BOX, [0]), r"jnp.asarray\(array\)"),
    (lambda: fj.Problem(lambda x, row: [1, 2][row] * x[0], BOX, [0]), "cannot index a list"),
    (lambda: fj.Problem(lambda x, z: x[x > 0].sum(), BOX, DATA), r"in place of x\[mask\]"),
    (lambda: fj.Problem(lambda x, z: x[0] * np.random.rand(), BOX, DATA), "the loss changes each time"),
    (lambda: fj.Problem(lambda x, z: x[1] * z[0], fj.Box(-1, 1), DATA), "beyond its end in round 1,"),
    (lambda: fj.Problem(by_row, BOX, [1, 2, 3, 4, 5]), "the loss reads .* in round 5,"),
    (lambda: fj.Problem(lambda x, z: x[z].sum(), BOX, [[0, 1], [1, -3]]), "beyond its end in round 2,"),
    (lambda: drawn(fj.adversaries.Oblivious(lambda key, t: jnp.asarray(TABLE)[t]), 7), "adversary.*round 6,"),
    (lambda: fj.minimize(lambda x: x[2], BOX), "fn reads an array beyond its end,"),
    (lambda: fj.Problem(lambda x, z: x[0] * z**2, BOX, [46340, 46341]), "overflows an integer in round 2"),
    (lambda: fj.Problem(lambda x, z: x[0] * (z @ z), BOX, [[40000, 40000]]), r"data.astype\(float\)"),
    (lambda: fj.Problem(linear, BOX, FRAME.assign(b="yes")), "'yes' in row 0 of column 'b'"),
    (lambda: fj.Problem(linear, BOX, FRAME.assign(b=pd.array([1, None, 3]))), "in row 1 of column 'b'"),
    (lambda: fj.Problem(linear, BOX, FRAME.assign(a=[0, 1, np.nan])), "NaN in row 2 of column 'a'"),
    (lambda: fj.Problem(lambda x, z: x[0] * z["a"], BOX, FRAME), r"data=dict\(frame\)"),
    (lambda: fj.Problem(linear, BOX, [{"a": 1}, {"a": 2}]), "an array for each part"),
    (lambda: fj.Problem(linear, BOX, [[1, "2"]]), r"got '2' at index \[0, 1\]"),
    (lambda: drawn(fj.adversaries.Adaptive(0, lambda state, action, key: action)), r"pair \(state, z\)"),
    (lambda: fj.Finite(5), "actions is one number"),
    (lambda: fj.FTPL(resample="false"), "resample must be True or False"),
    (lambda: fj.OGD(lambda t: 1 / np.sqrt(t)), "the schedule is not traceable"),
    (
        lambda: fj.FTRL(regulariser=jnp.square).checked(drawn(SIGNS).setting),
        "regulariser must return a scalar",
    ),
    (lambda: fj.minimize(linear, BOX), r"fn failed when traced with x = float32\[2\]:"),
    (lambda: fj.theory.sn_bound(100, -0.1, 1, 1, 1), "eta must be positive, got"),
    (lambda: fj.theory.tuned_rate(100, [1, -1], 1), "widths must be positive or 0"),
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


@pytest.mark.parametrize(
    ("loss", "data"),
    [
        (by_row, [0, 4, -1, -5]),
        (lambda x, row: jnp.where(row < 5, by_row(x, row), 0), [0, 5]),
        (lambda x, rows: jnp.sum(x[rows] * (rows < 2)), [[0, 2], [1, 9]]),
        (lambda x, rows: x.at[rows].get(mode="clip").sum(), [[0, 2]]),
        (lambda x, z: x[0] * 2**z, [3, 30]),  # squares its way past int32, and discards those squares
        (lambda x, z: x[0] * jax.random.randint(jax.random.key(z), (), 0, 1000), [1, 2]),
        (lambda x, z: jnp.interp(x[0], z, z**2) + jnp.median(x * z), [[-0.5, 0.25]]),
    ],
    ids=["in range", "where", "masked", "clipped", "power", "random", "library"],
)
def test_indices_and_integers_that_do_no_harm_are_let_through(loss, data):
    assert fj.Problem(loss, BOX, data).rounds == len(data)


@pytest.mark.parametrize(
    "data",
    [
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.astype({"b": bool}).set_axis([7, 3, 5]),
        FRAME.assign(a=FRAME["a"].map(Decimal)),
        pd.Series(list(FRAME.to_numpy())),
    ],
    ids=["plain", "nullable", "flags and an index", "decimals", "a series of vectors"],
)
def test_a_frame_of_numbers_is_its_rows(data):
    _, (met,) = played(fj.Problem(linear, BOX, data), fj.OGD(0.1))
    np.testing.assert_array_equal(met, [[0.5, 1], [1.5, 0], [2.5, 1]])


def test_small_integers_do_not_wrap():
    problem = fj.Problem(lambda x, z: x[0] * (z[0] - z[1]), BOX, np.array([[1, 2]], np.uint8))
    assert problem.round_loss(problem.adversary.data[0])(jnp.ones(2)) == -1


def test_an_array_that_the_loss_closes_over_follows_the_precision():
    weights = np.array([0.1, 0.7])
    problem = fj.Problem(lambda x, z: (z * weights) @ x, BOX, DATA)
    played(problem, fj.OGD(1.0))
    with jax.enable_x64(True):
        (actions,), _ = played(problem.checked(), fj.OGD(1.0))
    np.testing.assert_allclose(actions[1], -weights, rtol=1e-14)


DAYS = np.array([20240101, 20240102, 20240103])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DAYS[:, None] * 1.0, r"whole number 20240101 at index \[0, 0\], which float32 would round"),
        (pd.DataFrame({"day": DAYS, "x": [0.1, 0.2, 0.6]}), "20240101 in column 'day'"),
        (DAYS[:, None], "turns a whole number of the data or context into a real one.* in round 1"),
    ],
)
def test_whole_numbers_that_the_precision_would_round_are_refused(data, message):
    def loss(x, z):
        return x[0] * (z[0] - 20240100.0)

    with pytest.raises(ValueError, match=f"{message}.*enable_x64"):
        fj.Problem(loss, BOX, data)
    with jax.enable_x64(True):
        problem = fj.Problem(loss, BOX, data)
        assert problem.round_loss(problem.adversary.data[0])(jnp.ones(2)) == 1


def test_large_numbers_that_lose_no_meaning_are_taken():
    by_day = fj.Problem(lambda x, day: x[0] * (day % 100), BOX, DAYS)
    assert by_day.round_loss(DAYS[2])(jnp.ones(2)) == 3
    sized = fj.Problem(lambda x, z, scale: x[0] * z / scale, BOX, [123456789.0, 0.5e11 + 0.5], context=1e11)
    assert sized.round_loss(sized.adversary.data[1])(jnp.ones(2)) == pytest.approx(0.5)


def test_a_sparse_matrix_is_data():
    problem = fj.Problem(lambda x, z: z[1] * x @ z[0], BOX, (scipy.sparse.eye_array(3, 2).tocsr(), [1, 2, 3]))
    assert problem.adversary.data[0].tolist() == [[1, 0], [0, 1], [0, 0]]


def logarithm(x, z):
    return jnp.log(z - x[0])


@pytest.mark.parametrize("bad", [-5.0, 0.5], ids=["everywhere", "away from the actions played"])
def test_a_nan_loss_in_fixed_data_is_reported_with_its_round(bad):
    data = np.full(20, 3.0)
    data[13] = bad
    with pytest.raises(fj.NonFiniteLossError, match=r"round 14 \(index 13\) of seed 0"):
        simulate(fj.Problem(logarithm, fj.Box(-1, 1), data), fj.FTPL(1.0), 4)


@pytest.mark.parametrize("bad", [jnp.nan, pytest.param(jnp.inf, marks=pytest.mark.slow)])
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
