"""A population of points that follows the density exp(-eta F) as F grows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax.cumulative import History
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.losses import RoundLoss
from ftpl_jax.oracles.descent import finite_or_worst, safe_widths, where
from ftpl_jax.setting import Setting

# Each level has half the rate of the one before. The hot levels keep basins alive until they lead.
_LEVELS = 8


class Population(NamedTuple):
    """Sequential Monte Carlo at several temperatures, with Metropolis moves and swaps between them."""

    past: History
    points: Array  # [dim, levels, particles]
    values: Array  # [levels, particles]
    key: Array

    @classmethod
    def uniform(cls, setting: Setting, particles: int, key: Array) -> "Population":
        key, own = jax.random.split(key)
        points = setting.domain.sample(own, _LEVELS * particles).reshape(-1, _LEVELS, particles)
        return cls(History.empty(setting, candidates=2), points, jnp.zeros(points.shape[1:]), key)

    def draw(self, key: Array) -> Array:
        return jax.random.choice(key, self.points[:, 0], axis=1)

    def after(self, round_loss: RoundLoss, eta: Array, next_eta: Array, moves: int) -> "Population":
        """The population for one more round's loss and the next rate."""
        key, own = jax.random.split(self.key)
        heat, shape = 0.5 ** jnp.arange(_LEVELS)[:, None], self.values.shape
        losses = one_round(round_loss.loss, self.points.reshape(len(self.points), -1), round_loss.z)
        losses = finite_or_worst(losses.reshape(shape))
        weights = jax.nn.softmax(-heat * (next_eta * losses + (next_eta - eta) * self.values))
        combs = (jnp.arange(shape[1]) + jax.random.uniform(own, (_LEVELS, 1))) / shape[1]
        parents = jnp.sum(weights.cumsum(1)[:, :-1, None] <= combs[:, None], 1)
        resampled = Population(
            self.past.add(round_loss.z),
            jnp.take_along_axis(self.points, parents[None], 2),
            jnp.take_along_axis(self.values + losses, parents, 1),
            key,
        )
        rates = heat * next_eta
        return lax.fori_loop(0, moves, lambda _, now: now._moved(rates)._swapped(rates), resampled)

    def _moved(self, rates: Array) -> "Population":
        """Steps are multiples of the difference between two points, which is symmetric and keeps a simplex."""
        key, draw_key, turn_key, walk_key = jax.random.split(self.key, 4)
        domain, shape = self.past.domain, self.points.shape
        kinds, lengths, chances = jax.random.uniform(draw_key, (3, *shape[1:]))
        fresh = domain.sample(walk_key, self.values.size).reshape(shape)
        one, other = jax.random.randint(turn_key, (2,), 1, shape[2])
        among_peers = jnp.roll(self.points, one, 2) - jnp.roll(self.points, other, 2)
        steps = jnp.where(
            kinds < 0.5,
            among_peers * jnp.minimum(1.5 * 0.1**lengths, 1),
            (fresh - jnp.roll(fresh, 1, 2)) * 0.01**lengths,
        )
        trials = jnp.where(kinds > 0.9, fresh, self.points + steps).reshape(shape[0], -1)
        inside = domain.project(trials)
        values = self.past.evaluate(inside, "values")[0]
        allowed = jnp.max(jnp.abs(inside - trials) / safe_widths(domain), 0) <= 1e-6
        values = jnp.where(allowed, values, jnp.inf).reshape(shape[1:])
        accepted = jnp.log(chances) < rates * (self.values - values)
        points, values = where(accepted, (inside.reshape(shape), values), (self.points, self.values))
        return Population(self.past, points, values, key)

    def _swapped(self, rates: Array) -> "Population":
        key, own = jax.random.split(self.key)
        chances, levels = jnp.log(jax.random.uniform(own, self.values.shape)), np.arange(_LEVELS)
        points, values = self.points, self.values
        for parity in (1, 0):
            partners = np.clip(((levels + parity) ^ 1) - parity, 0, _LEVELS - 1)
            gain = (rates - rates[partners]) * (values - values[partners])
            swaps = chances[np.minimum(levels, partners)] < gain
            points, values = where(swaps, (points[:, partners], values[partners]), (points, values))
        return Population(self.past, points, values, key)
