"""Problems of fitting a model to arriving examples."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax.catalog import sources
from ftpl_jax.problems.domains import Ball, Box
from ftpl_jax.problems.losses import Features
from ftpl_jax.problems.problem import Problem

_TUKEY_CUTOFF = 0.2
_MOST_QUARTIC_DIM = 4  # above this, the features of phase retrieval outnumber a short run's rounds
_INPUT_BOUND = 2.0
_WEIGHT_BOUND = 6.0


def number_guessing(rounds: int = 256, seed: int = 0) -> Problem:
    """Guess a uniformly random number in [0, 1], at squared error. The loss is convex, and FTL does well."""
    numbers = sources.streams(seed, 1)[0].uniform(size=checks.whole("rounds", rounds))
    return Problem(_SQUARED_ERROR, Box(0, 1), numbers, lipschitz=2)


def engel(rounds: int = 235) -> Problem:
    """Robust regression: fit food spending as a line in income, under Tukey's biweight loss.

    The action is (intercept, slope), and a round is one of Engel's 235 households.
    """
    households = sources.households()
    steepest = 96 / (25 * math.sqrt(5) * _TUKEY_CUTOFF) * max(households[:, 0].max(), 1)
    return Problem(_biweight, Box([-0.5, 0], [0.5, 1]), households, rounds=rounds, lipschitz=steepest)


def phase_retrieval(rounds: int = 256, dim: int = 3, noise: float = 0.05, seed: int = 0) -> Problem:
    """Find a signal in the unit ball from noisy squares y of its projections on random unit vectors a.

    The loss is ((a @ x)^2 - y)^2, and the signal's negative fits as well as the signal.
    """
    layout, directions, scatter = sources.streams(seed, 3)
    shape = checks.whole("rounds", rounds), checks.whole("dim", dim)
    signal = 0.8 * _unit_rows(layout.standard_normal(dim))
    probes = _unit_rows(directions.standard_normal(shape))
    errors = checks.positive("noise", noise, or_zero=True) * scatter.standard_normal(rounds)
    squares = (probes @ signal) ** 2 + errors
    # |s (s^2 - y)| on [-1, 1] peaks at an end, or at s^2 = y / 3.
    peaks = np.maximum(np.abs(1 - squares), 2 * (np.clip(squares, 0, None) / 3) ** 1.5)
    lipschitz = 4 * np.max(peaks * np.abs(probes).max(1))
    loss = _QUARTIC if dim <= _MOST_QUARTIC_DIM else _phase_error
    return Problem(loss, Ball(1.0, dim), (probes, squares), lipschitz=lipschitz)


def network(rounds: int = 150, hidden: int = 2, seed: int = 0) -> Problem:
    """A sigmoid network with one hidden layer tells Iris versicolor from the other species, flower by flower.

    The loss is the probability given to the wrong class. Versicolor's petals lie between those of the
    others, so no network without a hidden layer can do it.
    """
    petals, labels = _flowers()
    rows = sources.shuffled_rows(len(labels), rounds, seed)
    return _network_problem(_wrong_chance, hidden, (petals[rows], labels[rows]))


def network_epochs(rounds: int = 32, hidden: int = 2) -> Problem:
    """`network`, where every round's loss is the mean over all 150 flowers."""
    return _network_problem(_EPOCH, hidden, np.ones(checks.whole("rounds", rounds)), _flowers())


def _flowers() -> tuple[np.ndarray, np.ndarray]:
    """The petals' lengths and widths, centred on 0, and labels of 1 for versicolor and -1 for the rest."""
    sizes, species = sources.irises()
    return _INPUT_BOUND * (2 * sizes[:, 2:] - 1), np.where(species == 1, 1.0, -1.0)


def _network_problem(loss: Callable[..., Any], hidden: int, data: PyTree, context: PyTree = None) -> Problem:
    # Each layer's last column holds its biases.
    layers = {"hidden": np.zeros((checks.whole("hidden", hidden), 3)), "output": np.zeros(hidden + 1)}
    lipschitz = _WEIGHT_BOUND * _INPUT_BOUND / 16  # through two sigmoids, each of slope at most 1/4
    domain = Box(-_WEIGHT_BOUND, _WEIGHT_BOUND, like=layers)
    return Problem(loss, domain, data, context=context, lipschitz=lipschitz)


def _wrong_chance(layers: PyTree, flower: tuple[Array, Array]) -> Array:
    petal, label = flower
    length, width = petal
    score = layers["output"][-1]
    for unit, weight in zip(layers["hidden"], layers["output"][:-1], strict=True):
        score += weight * jax.nn.sigmoid(unit[0] * length + unit[1] * width + unit[2])
    return jax.nn.sigmoid(-label * score)


def _unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _biweight(line: Array, household: Array) -> Array:
    income, food = household
    residual = (food - line[0] - line[1] * income) / _TUKEY_CUTOFF
    return 1 - jnp.maximum(1 - residual**2, 0) ** 3


def _phase_error(x: Array, measurement: tuple[Array, Array]) -> Array:
    probe, square = measurement
    return ((probe @ x) ** 2 - square) ** 2


def _products(vector: Array, off_diagonal: float = 1) -> Array:
    """The products of all pairs of entries. `(u @ v) ** 2` is `_products(u, 2) @ _products(v)`."""
    rows, columns = np.triu_indices(len(vector))
    return vector[rows] * np.where(rows == columns, 1, off_diagonal) * vector[columns]


_SQUARED_ERROR = Features(lambda y: jnp.stack([1, -2 * y, y**2]), lambda x: jnp.stack([x[0] ** 2, x[0], 1]))
_QUARTIC = Features(
    lambda z: _products(jnp.append(_products(z[0], 2), -z[1]), 2),
    lambda x: _products(jnp.append(_products(x), 1)),
)
_EPOCH = Features(
    lambda weight, flowers: weight,
    lambda layers, flowers: jax.vmap(_wrong_chance, (None, 0))(layers, flowers).mean(),
)
