"""Learners that play what an oracle finds, and the two that add no noise."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree, is_foreign, static
from ftpl_jax._core.shapes import Key, Scalar, Vector
from ftpl_jax.cumulative import Extended, Objective, Past
from ftpl_jax.learners.base import Learner
from ftpl_jax.learners.gradient import descent_rate
from ftpl_jax.learners.rates import Rate, Rated
from ftpl_jax.oracles import MultiStart, Oracle
from ftpl_jax.oracles.exhaustive import Exact
from ftpl_jax.problems.losses import Loss, OfAction, RoundLoss
from ftpl_jax.problems.setting import Setting


class LeaderInfo(NamedTuple):
    """The perturbation of a round, as a flat vector, and the value that the oracle reached with it."""

    sigma: Float[Array, " draws"]
    value: Scalar


class Leader(Learner):
    """A learner that plays what its oracle finds.

    A subclass's `act` calls `self.search`, and returns the action with a `LeaderInfo`. A run then chooses
    the effort of the default oracle, and audits the oracle by calling `act` again with a stronger one.

    Args:
        oracle: The search for the minimum. With None, `simulate` chooses its effort.

    Example:
        >>> class Halved(fj.Leader):
        ...     def act(self, state, past, key):
        ...         sigma = jax.random.normal(key, (past.domain.dim,))
        ...         leader = self.search.solve(past.scaled(0.5), sigma, key)
        ...         return leader.point, fj.LeaderInfo(sigma, leader.value)
    """

    oracle: Oracle | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.oracle is not None:
            checks.instance("oracle", self.oracle, Oracle, "fj.oracles.MultiStart()")

    @property
    def search(self) -> Oracle:
        """The oracle in force. Before play, a run puts one that suits the problem in place of None."""
        return MultiStart() if self.oracle is None else self.oracle

    @property
    def _remembers_actions(self) -> bool:
        """Whether what it minimises, or where it starts, can depend on the actions that it has played."""
        return self.search.warm or is_foreign(self)

    @property
    def _candidates(self) -> int:
        return self.search.pool_size

    def describe(self, setting: Setting) -> dict[str, Any]:
        described: dict[str, Any] = {"oracle": str(self.search)}
        if isinstance(self.search, Exact) and setting.domain.exact_oracle is None:
            described["oracle_is_exact"] = True
        return described | super().describe(setting)


class FTL(Leader):
    """Follow the Leader: x_t = argmin F_{t-1}. It plays the domain's centre in round 1.

    Args:
        oracle: The search for the minimum. With None, `simulate` chooses its effort.
    """

    _analysis = "deterministic"

    def init(self, setting: Setting, key: Key) -> Vector:
        return setting.domain.middle

    def update(self, state: Vector, action: PyTree, round_loss: RoundLoss) -> Vector:
        return round_loss.loss.domain.flatten(action)

    def act(self, state: Vector, past: Past, key: Key) -> tuple[PyTree, LeaderInfo]:
        leader = self.search.solve_from(state, past, None, key)
        domain = past.domain
        point = jnp.where(past.rounds > 0, domain.flatten(leader.point), domain.middle)
        return domain.unflatten(point), LeaderInfo(jnp.zeros_like(point), leader.value)


class _RegularisedState(NamedTuple):
    rate: Rate
    last_point: Vector
    gradient_sum: Vector


class FTRL(Rated, Leader):
    """Follow the Regularised Leader: x_t = argmin F_{t-1}(x) + regulariser(x) / eta.

    Args:
        eta: A number, "theory" (OGD's rate; the default), "anytime", or a function of the round.
        regulariser: A function of the action. The default is half its squared distance from the centre.
        linearised: Replace each past loss by its tangent at the action played.
        oracle: The search for the minimum. With None, `simulate` chooses its effort.
    """

    regulariser: Callable[[PyTree], Array] | None = static(default=None, kw_only=True)
    linearised: bool = static(default=False, kw_only=True)
    _fingerprint: str = static(default="", init=False)
    _analysis = "deterministic"

    def __post_init__(self) -> None:
        Rated.__post_init__(self)
        Leader.__post_init__(self)
        checks.flags(self, "linearised")
        if self._has_closed_form and self.oracle is not None:
            raise ValueError(
                "linearised FTRL with the default regulariser is a projection, and takes no oracle"
            )

    @property
    def _remembers_actions(self) -> bool:
        return self.linearised or super()._remembers_actions

    @property
    def _has_closed_form(self) -> bool:
        return self.linearised and self.regulariser is None

    def checked(self, setting: Setting) -> Self:
        if self.regulariser is None:
            return super().checked(setting)
        program = Loss(OfAction(self.regulariser, "the regulariser"), setting.domain).program(None)
        return super().checked(setting)._with(_fingerprint=program.fingerprint)

    def tuned_rate(self, setting: Setting, rounds: int) -> Array:
        return descent_rate(setting, rounds)

    def init(self, setting: Setting, key: Key) -> _RegularisedState:
        middle = setting.domain.middle
        return _RegularisedState(self.first_rate(setting), middle, jnp.zeros_like(middle))

    def act(self, state: _RegularisedState, past: Past, key: Key) -> tuple[PyTree, LeaderInfo]:
        domain = past.domain
        zero = jnp.zeros_like(state.last_point)
        if self._has_closed_form:
            action = domain.unflatten(domain.nearest(domain.middle - state.rate.eta * state.gradient_sum))
            return action, LeaderInfo(zero, self._extra(state, domain, action))
        losses: Objective = past.scaled(0.0) if self.linearised else past
        objective = Extended(losses, FTRL._extra, self, state, domain)
        leader = self.search.solve_from(state.last_point, objective, None, key)
        return leader.point, LeaderInfo(zero, leader.value)

    def update(self, state: _RegularisedState, action: PyTree, round_loss: RoundLoss) -> _RegularisedState:
        point = round_loss.loss.domain.flatten(action)
        total = state.gradient_sum + round_loss.gradient(point) if self.linearised else state.gradient_sum
        return _RegularisedState(self.next_rate(state.rate), point, total)

    def _extra(self, state: _RegularisedState, domain: Any, action: PyTree) -> Scalar:
        offset = domain.flatten(action) - domain.middle
        penalty = jnp.sum(offset**2) / 2 if self.regulariser is None else self.regulariser(action)
        return penalty / state.rate.eta + jnp.sum(state.gradient_sum * offset)
