"""A Markov chain for the density exp(-eta F) on a convex domain.

It alternates two moves that each keep that density. One resamples among the current point and fresh
proposals around F's basins, which carries it between them. The other is Hamiltonian, and mixes within one.
The basins do not depend on the key, so seeds that share a sequence share the search for them.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax.cumulative import Objective
from ftpl_jax.cumulative.objective import Wanted
from ftpl_jax.domains import Box, Domain
from ftpl_jax.learners.charts import Chart, chart_of
from ftpl_jax.oracles.descent import descend, finite_or_worst
from ftpl_jax.oracles.starts import cell_winners, most_promising
from ftpl_jax.oracles.steps import Spectral

_BASINS, _DESCENT_STEPS, _WIDTH_STEPS = 8, 24, 4
_CELLS = 256  # so many that a basin which has lost the lead still wins one; else the chain sticks in it
_STRETCHES = np.array([1, 1.4, 2.2])  # of a basin's widths, for tails heavier than a Gaussian's
_UNIFORM_SHARE = 0.2
_PROPOSALS, _LEAPS = 16, 8
_FREE_BOUND = 16


class _Energy(Objective):
    """Minus the log density in free coordinates, up to a constant."""

    losses: Objective
    eta: Array
    chart: Chart

    @property
    def domain(self) -> Domain:
        dim = jax.eval_shape(self.chart.free, self.chart.domain.middle[:, None]).shape[0]
        return Box(-_FREE_BOUND, _FREE_BOUND, dim)

    def evaluate(self, points: Array, wanted: Wanted = "both") -> tuple[Array, Array]:
        (actions, log_uniform), pull_back = jax.vjp(
            lambda free: (self.chart.points(free), self.chart.log_uniform(free)), points
        )
        values, gradients = self.losses.evaluate(actions, wanted)
        (gradients,) = pull_back((self.eta * gradients, -jnp.ones_like(values)))
        return finite_or_worst(self.eta * values - log_uniform), gradients

    def candidates(self) -> tuple[Array, Array]:
        """The most promising of the losses' candidates, moved off the edge."""
        domain, (pool, values) = self.chart.domain, self.losses.candidates()
        starts = most_promising(domain, *cell_winners(pool, values, None, _CELLS), _BASINS)
        free = self.chart.free(0.98 * starts + 0.02 * domain.middle[:, None])
        return free, self.evaluate(free, "values")[0]


class _Basins(NamedTuple):
    """Gaussians with independent coordinates, one around each local minimum of the energy."""

    centres: Array
    widths: Array
    log_shares: Array

    @classmethod
    def of(cls, energy: _Energy) -> _Basins:
        centres, depths = descend(Spectral(), energy, None, energy.candidates()[0], _DESCENT_STEPS)
        dim = len(centres)
        both_ways = jnp.stack([jnp.eye(dim), -jnp.eye(dim)], 1)[..., None]

        def refit(_: int, widths: Array) -> Array:
            # The rise over one width, unlike a second derivative, is also right at a kink.
            probes = centres[:, None, None] + both_ways * widths
            rises = energy.evaluate(probes.reshape(dim, -1), "values")[0].reshape(2, dim, -1) - depths
            return jnp.minimum(widths * jnp.nan_to_num(rises.sum(0), nan=1).clip(1 / 16, 1024) ** -0.5, 2)

        widths = lax.fori_loop(0, _WIDTH_STEPS, refit, jnp.full_like(centres, 0.1))
        masses = jnp.nan_to_num(jax.nn.softmax(jnp.log(widths).sum(0) - depths))
        return cls(centres, widths, jax.nn.log_softmax(jnp.log(masses + 0.5 / len(masses))))

    def sample(self, key: Array, count: int) -> Array:
        which_key, stretch_key, normal_key = jax.random.split(key, 3)
        which = jax.random.choice(which_key, len(self.log_shares), (count,), p=jnp.exp(self.log_shares))
        stretches = jax.random.choice(stretch_key, jnp.asarray(_STRETCHES), (count,))
        normals = jax.random.normal(normal_key, (len(self.centres), count))
        return self.centres[:, which] + stretches * self.widths[:, which] * normals

    def log_density(self, free: Array) -> Array:
        squares = jnp.sum(((free[:, None] - self.centres[..., None]) / self.widths[..., None]) ** 2, 0)
        stretches, peaks = _STRETCHES[:, None, None], self.log_shares - jnp.log(self.widths).sum(0)
        logs = peaks[:, None] - squares / (2 * stretches**2) - len(free) * np.log(stretches * math.tau**0.5)
        return jax.nn.logsumexp(logs, (0, 1)) - math.log(len(_STRETCHES))


def draw(losses: Objective, eta: Array, start: Array, moves: int, key: Array) -> Array:
    """The chain's point after so many pairs of moves from `start`. Both points are flat vectors."""
    chart = chart_of(losses.domain)
    energy = _Energy(losses.rounds, losses, eta, chart)
    basins = _Basins.of(energy)

    def move(number: Array, free: Array) -> Array:
        jump_key, glide_key = jax.random.split(jax.random.fold_in(key, number))
        return _glided(energy, basins, _jumped(energy, basins, free, jump_key), glide_key)

    free = lax.fori_loop(0, moves, move, chart.free(start[:, None]))
    return losses.domain.project(chart.points(free))[:, 0]


def _jumped(energy: _Energy, basins: _Basins, free: Array, key: Array) -> Array:
    chart, (kind_key, uniform_key, basin_key, choice_key) = energy.chart, jax.random.split(key, 4)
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
    surprise = finite_or_worst(energy.evaluate(choices, "values")[0] + proposed)
    return choices[:, jax.random.categorical(choice_key, surprise.min() - surprise), None]


def _glided(energy: _Energy, basins: _Basins, free: Array, key: Array) -> Array:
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

    kicks = jnp.asarray([0.5, *(_LEAPS - 1) * [1], 0.5], free.dtype)
    (_, momentum), (places, values) = lax.scan(leap, (free, push), kicks)
    gain = values[0] - values[-1] + (jnp.sum(push**2) - jnp.sum(momentum**2)) / 2
    return jnp.where(jnp.log(jax.random.uniform(accept_key)) < gain, places[-1], free)
