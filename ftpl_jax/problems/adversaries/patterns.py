"""Sequences that drift, switch, repeat or follow a forecast."""

import dataclasses
from abc import abstractmethod

import jax
import jax.numpy as jnp
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.components import Component, PyTree, static
from ftpl_jax._core.shapes import Key
from ftpl_jax.problems.adversaries.base import Adversary
from ftpl_jax.problems.setting import Setting


class _Pattern(Adversary):
    """A known signal plus independent Gaussian noise in every entry."""

    noise: float = dataclasses.field(default=0.0, kw_only=True)
    shared: bool = static(default=True, kw_only=True)
    adaptive = False

    def __post_init__(self) -> None:
        checks.flags(self, "shared")
        self._set(noise=checks.positive("noise", self.noise, or_zero=True))

    @property
    def one_sequence(self) -> bool:
        return self.shared

    @abstractmethod
    def signal(self, t: Array) -> Array:
        """The data of round `t` without its noise."""

    def step(self, state: None, last_action: PyTree, t: Array, key: Key) -> tuple[None, Array]:
        signal = self.signal(t)
        return None, signal + self.noise * jax.random.normal(key, signal.shape)

    def _set_rows(self, name: str) -> None:
        self._set(**{name: checks.rows(name, checks.numeric_array(name, getattr(self, name)))})


class Drifting(_Pattern):
    """Data that moves at a steady speed from `start` to `end` in `duration` rounds, then back, and so on.

    `noise` is the standard deviation of Gaussian noise added to each entry. All seeds meet one draw of it,
    unless `shared=False`.

    Example:
        >>> fj.adversaries.Drifting([0.0], [1.0], duration=4).signal(5).tolist()
        [0.75]
    """

    start: Array
    end: Array
    duration: float

    def __post_init__(self) -> None:
        super().__post_init__()
        start = checks.numeric_array("start", self.start)
        end = checks.numeric_array("end", self.end)
        if start.shape != end.shape:
            raise ValueError(f"start has shape {start.shape}, and end {end.shape}")
        self._set(start=1.0 * start, end=1.0 * end, duration=checks.positive("duration", self.duration))

    def signal(self, t: Array) -> Array:
        return self.end + jnp.abs(t % (2 * self.duration) / self.duration - 1) * (self.start - self.end)


class Periodic(_Pattern):
    """The rows of `values` in turn, over and over. `noise` and `shared` are as for `Drifting`."""

    values: Array

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_rows("values")

    def signal(self, t: Array) -> Array:
        return jnp.asarray(self.values)[t % len(self.values)]


class Switching(Periodic):
    """Each row of `values` for `every` rounds, in turn. `noise` and `shared` are as for `Drifting`."""

    every: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(every=checks.whole("every", self.every))

    def signal(self, t: Array) -> Array:
        return super().signal(t // self.every)


class Predictable(_Pattern):
    """Row t of `forecasts`, off by Gaussian `noise`. Give `guesses.Forecast` the same rows."""

    forecasts: Array

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_rows("forecasts")

    @property
    def rounds(self) -> int:
        return len(self.forecasts)

    def signal(self, t: Array) -> Array:
        return jnp.asarray(self.forecasts)[t]


class RandomSigns(Adversary):
    """A fair sign for each coordinate of the action, drawn afresh for every round and seed.

    With the loss `L * z @ (x - centre)` on a box, every learner has `theory.random_signs_regret`.
    """

    adaptive = False

    def init(self, setting: Setting, learner: Component | None, key: Key) -> Array:
        return setting.domain.middle

    def step(self, state: Array, last_action: PyTree, t: Array, key: Key) -> tuple[Array, Array]:
        return state, jax.random.rademacher(key, state.shape, state.dtype)
