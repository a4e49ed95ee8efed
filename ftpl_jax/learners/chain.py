"""A Markov chain for the density exp(-eta F) on a convex domain.

Each step makes three kinds of move, and each keeps that density. One resamples among the current point and
fresh proposals around F's best basins. One does the like for single coordinates, along which basins can
multiply past any list. The last is Hamiltonian, and mixes within a basin.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax._core.integers import ceil_div
from ftpl_jax._core.shapes import Column, IntScalar, Key, Points, Scalar, Values, Vector
from ftpl_jax.cumulative import Objective
from ftpl_jax.learners.charts import chart_of
from ftpl_jax.learners.proposals import Basins, Energy, Lines
from ftpl_jax.oracles.descent import finite_or_worst

# Sizes at the least effort.
_POOL = 1024  # candidate points
_BASINS = 8  # local minima that proposals are drawn around
_LINE_CELLS = 64  # cells in the histogram along one coordinate
_UNIFORM_SHARE = 0.2
_PROPOSALS = 16
_LINE_PROPOSALS = 3
_LEAPS = 8


class Chain(NamedTuple):
    """Each level of `effort` doubles the steps, the basins and the cells of a line."""

    moves: int
    effort: int

    @property
    def steps(self) -> int:
        return self.moves * 2**self.effort

    @property
    def pool_size(self) -> int:
        return _POOL * 4**self.effort

    def fitted(self, losses: Objective, eta: Scalar) -> tuple[Energy, Basins, Lines]:
        """The density, and the proposals for it."""
        energy = Energy(losses.rounds, losses, eta, chart_of(losses.domain), _BASINS * 2**self.effort)
        basins = Basins.of(energy)
        likeliest = basins.centres[:, basins.log_shares.argmax()]
        return energy, basins, Lines.through(likeliest, energy, _LINE_CELLS * 2**self.effort)

    def draw(self, losses: Objective, eta: Scalar, start: Vector, key: Key) -> Vector:
        """The chain's point after a round's steps from `start`. Both points are flat vectors."""
        energy, basins, lines = self.fitted(losses, eta)

        def move(number: Array, free: Array) -> Array:
            return stepped(energy, basins, lines, number, free, jax.random.fold_in(key, number))

        free = lax.fori_loop(0, self.steps, move, energy.chart.free(start[:, None]))
        return losses.domain.project(energy.chart.points(free))[:, 0]


def stepped(
    energy: Energy, basins: Basins, lines: Lines, number: IntScalar, free: Column, key: Key
) -> Column:
    """One step from the column `free`. It takes half of the lines, and `number` says which."""
    jump_key, line_key, glide_key = jax.random.split(key, 3)
    count = ceil_div(len(lines.axes), 2)

    def along(turn: Array, free: Array) -> Array:
        line = (number * count + turn) % len(lines.axes)
        return _slid(energy, lines, line, free, jax.random.fold_in(line_key, turn))

    free = lax.fori_loop(0, count, along, _jumped(energy, basins, free, jump_key))
    return _glided(energy, basins, free, glide_key)


def _resampled(energy: Energy, choices: Points, log_proposed: Values, key: Key) -> Column:
    """Draw one of `choices`, each weighted by its target density over its proposal density."""
    surprise = finite_or_worst(energy.evaluate(choices, "values")[0] + log_proposed)
    return choices[:, jax.random.categorical(key, surprise.min() - surprise), None]


def _slid(energy: Energy, lines: Lines, line: IntScalar, free: Column, key: Key) -> Column:
    """Resample one coordinate, among its current value and proposals from that line's histogram."""
    axis = lines.axes[line]
    place_key, choice_key = jax.random.split(key)
    places = jnp.append(free[axis], lines.sample(line, place_key, _LINE_PROPOSALS))
    choices = jnp.where(jnp.arange(len(free))[:, None] == axis, places, free)
    return _resampled(energy, choices, lines.log_density(line, places), choice_key)


def _jumped(energy: Energy, basins: Basins, free: Column, key: Key) -> Column:
    """Resample the whole point, among itself and proposals that are uniform or near a basin."""
    chart = energy.chart
    kind_key, uniform_key, basin_key, choice_key = jax.random.split(key, 4)
    fresh = jnp.where(
        jax.random.uniform(kind_key, (_PROPOSALS,)) < _UNIFORM_SHARE,
        chart.free(chart.domain.sample(uniform_key, _PROPOSALS)),
        basins.sample(basin_key, _PROPOSALS),
    )
    choices = jnp.hstack([free, fresh])
    proposed = jnp.logaddexp(
        math.log(_UNIFORM_SHARE) + chart.log_uniform(choices),
        math.log(1 - _UNIFORM_SHARE) + basins.log_density(choices),
    )
    return _resampled(energy, choices, proposed, choice_key)


def _glided(energy: Energy, basins: Basins, free: Column, key: Key) -> Column:
    """One move of Hamiltonian Monte Carlo: leapfrog steps, and then a Metropolis test."""
    basin_key, step_key, push_key, accept_key = jax.random.split(key, 4)
    # Steps that depended on the current point would not keep the density.
    widths = basins.widths[:, jax.random.categorical(basin_key, basins.log_shares), None]
    steps = widths * 1.2 * len(free) ** -0.25 * 0.2 ** jax.random.uniform(step_key)
    push = jax.random.normal(push_key, free.shape)

    def leap(state: tuple[Array, Array], kick: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        place, momentum = state
        value, gradient = energy.evaluate(place)
        momentum -= kick * steps * gradient
        return (place + steps * momentum, momentum), (place, value[0])

    kicks = jnp.asarray([0.5] + [1] * (_LEAPS - 1) + [0.5], free.dtype)
    (_, momentum), (places, values) = lax.scan(leap, (free, push), kicks)
    gain = values[0] - values[-1] + (jnp.sum(push**2) - jnp.sum(momentum**2)) / 2
    return jnp.where(jnp.log(jax.random.uniform(accept_key)) < gain, places[-1], free)
