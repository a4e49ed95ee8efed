"""Guesses g_t of the coming loss (Rakhlin and Sridharan 2013). Each is a function of the action."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from ftpl_jax._core import checks
from ftpl_jax._core.components import Component, PyTree, static
from ftpl_jax._core.shapes import BoolScalar, IntScalar, Scalar, Vector
from ftpl_jax.cumulative import Extended, History, Objective, Past
from ftpl_jax.cumulative.pool import probe_points
from ftpl_jax.problems.losses import Loss, RoundLoss, gradients_at
from ftpl_jax.problems.setting import Setting

__all__ = ["Fading", "Forecast", "Guess", "Last", "Mean", "Mixture", "Periodic"]


class Guess(Component, ABC):
    """A state that follows the losses, and the function that it stands for. Your own defines these three."""

    def __init_subclass__(cls) -> None:
        """A user's class that changes the guess inherits neither its parent's shortcut nor its guarantee."""
        super().__init_subclass__()
        if cls.__module__ != __name__ and vars(cls).keys() & {"init", "update", "value"}:
            for name in {"added_to", "averages_losses"} - vars(cls).keys():
                setattr(cls, name, vars(Guess)[name])

    @abstractmethod
    def init(self, setting: Setting) -> PyTree:
        """The state before round 1."""

    @abstractmethod
    def update(self, state: Any, round_loss: RoundLoss) -> PyTree:
        """The state after a round, whose data is `round_loss.z`."""

    @abstractmethod
    def value(self, state: Any, action: PyTree) -> Scalar:
        """g_t at one action."""

    @property
    def averages_losses(self) -> bool:
        """Whether g_t is 0 or an average of the problem's losses, so that g_t - f_t is 2L-Lipschitz."""
        return False

    def added_to(self, state: Any, past: Past) -> Objective:
        """F_{t-1} + g_t. Subclasses may know a cheaper form."""
        return Extended(past, type(self).value, self, state)

    def errors(self, state: Any, round_loss: RoundLoss) -> Vector:
        """Each coordinate's largest slope of g_t - f_t at fixed points. Their maximum estimates L_t."""
        domain = round_loss.loss.domain
        probes = probe_points(domain)
        guessed = gradients_at(partial(self.value, state), domain, probes)
        return jnp.abs(guessed - round_loss.gradients(probes)).max(1)


class _Rows(NamedTuple):
    loss: Loss
    data: PyTree
    t: IntScalar

    @property
    def current(self) -> PyTree:
        return jax.tree.map(lambda leaf: leaf[self.t % len(leaf)], self.data)


class _OneLoss(Guess):
    """The loss at one round's data, once there is any."""

    @abstractmethod
    def _is_ready(self, state: _Rows) -> BoolScalar: ...

    def value(self, state: _Rows, action: PyTree) -> Scalar:
        return lax.cond(self._is_ready(state), lambda: state.loss(action, state.current), lambda: 0.0)

    def added_to(self, state: _Rows, past: Past) -> Objective:
        return lax.cond(self._is_ready(state), lambda: past.plus(state.current), lambda: past)


class Periodic(_OneLoss):
    """The loss of one period ago: g_t = f_{t - period}, and 0 until there is one."""

    period: int = static()
    averages_losses = True

    def __post_init__(self) -> None:
        self._set(period=checks.whole("period", self.period))

    def init(self, setting: Setting) -> _Rows:
        blank = jax.tree.map(lambda z: jnp.zeros((self.period, *z.shape), z.dtype), setting.z_shapes)
        return _Rows(setting.loss, blank, jnp.int32(0))

    def update(self, state: _Rows, round_loss: RoundLoss) -> _Rows:
        data = jax.tree.map(lambda rows, z: rows.at[state.t % self.period].set(z), state.data, round_loss.z)
        return _Rows(state.loss, data, state.t + 1)

    def _is_ready(self, state: _Rows) -> BoolScalar:
        return state.t >= self.period


class Last(Periodic):
    """The coming loss will repeat the last one: g_t = f_{t-1}."""

    period: int = static(default=1, init=False)


class Forecast(_OneLoss):
    """The loss at forecast data: row t of `data` is the forecast of round t's data, the first round's too.

    With `repeat=True` the rows are used over and over.
    """

    data: PyTree
    repeat: bool = static(default=False)

    def __post_init__(self) -> None:
        checks.flags(self, "repeat")
        self._set(data=checks.rows("the forecast", self.data))

    def init(self, setting: Setting) -> _Rows:
        given = jax.tree.map(lambda leaf: list(leaf.shape[1:]), self.data)
        if given != (wanted := jax.tree.map(lambda z: list(z.shape), setting.z_shapes)):
            raise ValueError(f"a row of the forecast has shape {given}, and a round's data has {wanted}")
        if not self.repeat and (rows := len(jax.tree.leaves(self.data)[0])) < setting.rounds:
            raise ValueError(f"the forecast has {rows} rows for {setting.rounds} rounds; or pass repeat=True")

        def conformed(rows: Array, z: Any) -> Array:
            if jnp.issubdtype(rows.dtype, jnp.floating) and not jnp.issubdtype(z.dtype, jnp.floating):
                raise TypeError(f"the forecast has real numbers where the data has {z.dtype}; convert one")
            return jnp.asarray(rows, z.dtype)

        return _Rows(setting.loss, jax.tree.map(conformed, self.data, setting.z_shapes), jnp.int32(0))

    def update(self, state: _Rows, round_loss: RoundLoss) -> _Rows:
        return state._replace(t=state.t + 1)

    def _is_ready(self, state: _Rows) -> BoolScalar:
        return jnp.array(True)


class Mean(Guess):
    """The mean of the past losses, which is not the loss at the mean of their data."""

    averages_losses = True

    def init(self, setting: Setting) -> History:
        return History.empty(setting, candidates=2)

    def update(self, state: History, round_loss: RoundLoss) -> History:
        return state.add(round_loss.z)

    def value(self, state: History, action: PyTree) -> Scalar:
        return state(action) / jnp.maximum(state.weight, 1)

    def added_to(self, state: History, past: Past) -> Objective:
        return past.scaled(1 + 1 / jnp.maximum(past.rounds, 1).astype(checks.float_type()))


class Fading(Mean):
    """The mean of the past losses, with the weight `decay^k` on that of k rounds before the last."""

    decay: float = 0.9
    added_to = Guess.added_to

    def __post_init__(self) -> None:
        self._set(decay=checks.positive("decay", self.decay, or_zero=True, most=1))

    def update(self, state: History, round_loss: RoundLoss) -> History:
        return state.scaled(self.decay).add(round_loss.z)


class _MixtureState(NamedTuple):
    states: list[PyTree]  # one for each guess
    squared_errors: Float[Array, " guesses"]  # summed over the past, less the least of these sums


class Mixture(Guess):
    """An average of `guesses`, each weighted by exp(-rate * the sum of its past squared errors L_s^2).

    Example:
        >>> guess = fj.guesses.Mixture([fj.guesses.Last(), fj.guesses.Periodic(7)])
    """

    guesses: Sequence[Guess]
    rate: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.guesses, Sequence) or not self.guesses:
            raise ValueError("guesses must be a list of guesses, with at least one")
        for guess in self.guesses:
            checks.instance("each of guesses", guess, Guess, "fj.guesses.Last()")
        self._set(guesses=tuple(self.guesses), rate=checks.positive("rate", self.rate))

    @property
    def averages_losses(self) -> bool:
        return all(guess.averages_losses for guess in self.guesses)

    def init(self, setting: Setting) -> _MixtureState:
        return _MixtureState([guess.init(setting) for guess in self.guesses], jnp.zeros(len(self.guesses)))

    def update(self, state: _MixtureState, round_loss: RoundLoss) -> _MixtureState:
        pairs = list(zip(self.guesses, state.states, strict=True))
        errors = jnp.stack([guess.errors(own, round_loss).max() for guess, own in pairs])
        squares = state.squared_errors + errors**2
        return _MixtureState([guess.update(own, round_loss) for guess, own in pairs], squares - squares.min())

    def value(self, state: _MixtureState, action: PyTree) -> Scalar:
        values = [guess.value(own, action) for guess, own in zip(self.guesses, state.states, strict=True)]
        return jnp.sum(jax.nn.softmax(-self.rate * state.squared_errors) * jnp.stack(values))
