"""A learner, an oracle and an adversary as a user would write them, for outside.toml."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import ftpl_jax as fj


class Wanderer(fj.Learner):
    """Stays where it is, or with some chance moves to a uniformly random point."""

    chance: float

    def init(self, setting: fj.Setting, key: Array) -> Array:
        return setting.domain.centre

    def act(self, state: Array, past: Any, key: Array) -> tuple[Array, None]:
        coin_key, place_key = jax.random.split(key)
        moves = jax.random.uniform(coin_key) < self.chance
        return jnp.where(moves, past.domain.sample(place_key, 1)[:, 0], state), None

    def update(self, state: Array, action: Array, round_loss: Any) -> Array:
        return action


class RandomSearch(fj.oracles.Oracle):
    """The best of some uniformly random points."""

    tries: int = fj.static(default=64)

    def solve(self, objective: Any, sigma: Array | None, key: Array) -> fj.Minimum:
        points = objective.domain.sample(key, self.tries)
        values = objective.evaluate(points, "values")[0] - (0 if sigma is None else sigma @ points)
        return fj.Minimum(objective.domain.unflatten(points[:, values.argmin()]), values.min())


class Chaser(fj.adversaries.Adversary):
    """A round's data is the learner's last action."""

    def step(self, state: None, last_action: Array, t: Array, key: Array) -> tuple[None, Array]:
        return state, last_action
