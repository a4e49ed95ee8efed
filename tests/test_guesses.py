"""Each guess is the function that it claims to be, on a loss that is not linear in its data."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

import ftpl_jax as fj
from ftpl_jax.cumulative import Table
from ftpl_jax.cumulative.pool import probe_points
from tests.helpers import CENTRES, well
from tests.stepping import played

ROUNDS, LINE = 9, np.linspace(-1, 1, 201)
DATA, FORECASTS = CENTRES[:ROUNDS, :1], CENTRES[:ROUNDS, 1:]
PROBLEM = fj.Problem(well, fj.Box(-1, 1), DATA)
guesses = fj.guesses


def wells(centres, x=LINE):
    return -np.exp(-12.5 * (x - centres) ** 2)


def averaging(decay):
    """Row t has the weight of each round's loss in g_t."""
    weights = np.tril(decay ** np.abs(np.arange(ROUNDS)[:, None] - np.arange(ROUNDS)), -1)
    return weights / np.maximum(weights.sum(1, keepdims=True), 1e-300)


def mixed(*members, rate):
    probes = np.asarray(probe_points(PROBLEM.domain))[0]
    slopes = -25 * (probes - DATA) * wells(DATA, probes)
    squares = np.array([np.abs(member @ slopes - slopes).max(1) ** 2 for member in members])
    shares = softmax(-rate * (np.cumsum(squares, 1) - squares), 0)
    return np.einsum("mt,mts->ts", shares, members)


class Slope(guesses.Guess):
    def init(self, setting):
        return jnp.zeros(())

    def update(self, state, round_loss):
        return round_loss.z[0]

    def value(self, state, action):
        return state * action[0]


LAST, LOSSES = np.eye(ROUNDS, k=-1), wells(DATA)
CASES = {
    "last": (guesses.Last(), LAST @ LOSSES),
    "periodic": (guesses.Periodic(3), np.eye(ROUNDS, k=-3) @ LOSSES),
    "mean": (guesses.Mean(), averaging(1.0) @ LOSSES),
    "fading": (guesses.Fading(0.6), averaging(0.6) @ LOSSES),
    "forecast": (guesses.Forecast(FORECASTS), wells(FORECASTS)),
    "repeated forecast": (
        guesses.Forecast(FORECASTS[:2], repeat=True),
        wells(FORECASTS[np.arange(ROUNDS) % 2]),
    ),
    "mixture": (
        guesses.Mixture([guesses.Last(), guesses.Mean()], rate=0.05),
        mixed(LAST, averaging(1.0), rate=0.05) @ LOSSES,
    ),
    "own": (Slope(), LAST @ DATA * LINE),
}


@pytest.mark.parametrize(("guess", "expected"), CASES.values(), ids=CASES)
def test_a_guess_is_its_function_alone_and_added_to_a_table(guess, expected):
    def step(carry, z):
        state, past = carry
        alone = jax.vmap(guess.value, (None, 0))(state, LINE[:, None])
        added = guess.added_to(state, past).evaluate(jnp.asarray(LINE[None]), "values")[0]
        return (guess.update(state, PROBLEM.round_loss(z)), past.add(z)), (alone, added)

    alone, added = jax.lax.scan(
        step, (guess.init(PROBLEM.setting), Table.empty(PROBLEM.loss, side=201)), DATA
    )[1]
    np.testing.assert_allclose(alone, expected, atol=1e-5)
    np.testing.assert_allclose(added, np.cumsum(LOSSES, 0) - LOSSES + expected, atol=2e-5)


@pytest.mark.parametrize("name", ["fading", pytest.param("mixture", marks=pytest.mark.slow)])
def test_the_default_oracle_minimises_the_past_plus_a_guess(name):
    guess, guessed = CASES[name]
    (actions,), _ = played(PROBLEM, fj.OFTPL(1e6, guess))
    followed = np.cumsum(LOSSES, 0) - LOSSES + guessed
    np.testing.assert_allclose(actions[1:, 0], LINE[followed.argmin(1)][1:], atol=0.006)


def test_a_forecast_must_fit_the_problem():
    with pytest.raises(ValueError, match="2 rows for 9 rounds"):
        guesses.Forecast(FORECASTS[:2]).init(PROBLEM.setting)
    with pytest.raises(ValueError, match="shape"):
        guesses.Forecast(CENTRES).init(PROBLEM.setting)
