"""Projected descent from many starts at once.

Every array here has one entry per start on its last axis, and starts do not affect each other.
"""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from ftpl_jax._core.components import Component, PyTree
from ftpl_jax._core.shapes import Column, IntScalar, Points, Scalar, Values, Vector
from ftpl_jax.cumulative import Objective
from ftpl_jax.cumulative.columns import columnwise
from ftpl_jax.cumulative.objective import Wanted
from ftpl_jax.problems.domains import Domain

_PATIENCE = 2  # negligible steps in a row that end a descent


class Probe(NamedTuple):
    """Points with their values and gradients."""

    points: Points
    values: Values
    gradients: Points


class Best(NamedTuple):
    """The best point that a search has met so far, and its value."""

    point: Vector
    value: Scalar


class Tilted(NamedTuple):
    """`objective(x) - <sigma, x>`, with a sigma per start."""

    objective: Objective
    sigmas: Float[Array, " dim #n"]

    def probe(self, points: Points, wanted: Wanted = "both") -> Probe:
        values, gradients = self.objective.evaluate(points, wanted)
        values = values - jnp.sum(self.sigmas * points, 0)
        gradients = jnp.where(jnp.isfinite(gradients), gradients, 0) - self.sigmas
        return Probe(points, finite_or_worst(values), gradients)


def tilt(objective: Objective, sigma: Vector | None) -> Tilted:
    """`objective` with one sigma, or none, for all points."""
    return Tilted(objective, (jnp.zeros(objective.domain.dim) if sigma is None else sigma)[:, None])


class StepRule(Component, ABC):
    """Decides where each start goes next."""

    @abstractmethod
    def descend(self, tilted: Tilted, starts: Points, steps: IntScalar) -> tuple[Points, Values]:
        """The points reached in at most `steps` steps, and their values."""

    @abstractmethod
    def path(self, tilted: Tilted, starts: Points, steps: int) -> Float[Array, "steps_plus_1 dim n"]:
        """The starts and each point tried after them, `[steps + 1, dim, starts]`."""


class FixedStep(StepRule):
    """Steps of `size / (past rounds + 1)`, ending wherever the last one lands."""

    size: float

    def descend(self, tilted: Tilted, starts: Points, steps: IntScalar) -> tuple[Points, Values]:
        ends = lax.fori_loop(0, steps, lambda _, points: self._step(tilted, points), starts)
        return ends, tilted.probe(ends, "values").values

    def path(self, tilted: Tilted, starts: Points, steps: int) -> Float[Array, "steps_plus_1 dim n"]:
        return lax.scan(lambda points, _: (self._step(tilted, points), points), starts, length=steps + 1)[1]

    def _step(self, tilted: Tilted, points: Points) -> Points:
        size = self.size / (tilted.objective.rounds + 1)
        return tilted.objective.domain.project(points - size * tilted.probe(points, "gradients").gradients)


class _Descent(NamedTuple):
    step: IntScalar
    state: PyTree
    trials: Points
    points: Points
    values: Values
    idle: Int[Array, " n"]


class WatchedRule(StepRule):
    """A rule that sees values too. Each start stops when it has settled and keeps the best point it saw."""

    @abstractmethod
    def init(self, tilted: Tilted, starts: Points) -> PyTree:
        """The rule's state before the starts are evaluated."""

    @abstractmethod
    def advance(self, tilted: Tilted, state: Any, probe: Probe) -> tuple[PyTree, Points, Bool[Array, " n"]]:
        """Take in the last trial. Returns the state, the next trial, and whether that step is negligible."""

    def descend(self, tilted: Tilted, starts: Points, steps: IntScalar) -> tuple[Points, Values]:
        def unfinished(descent: _Descent) -> Array:
            return (descent.step <= steps) & (descent.idle < _PATIENCE).any()

        descent = lax.while_loop(unfinished, partial(self._step, tilted), self._begin(tilted, starts))
        return descent.points, descent.values

    def path(self, tilted: Tilted, starts: Points, steps: int) -> Float[Array, "steps_plus_1 dim n"]:
        def step(descent: _Descent, _: None) -> tuple[_Descent, Array]:
            following = self._step(tilted, descent)
            return following, jnp.where(descent.idle < _PATIENCE, descent.trials, descent.points)

        return lax.scan(step, self._begin(tilted, starts), length=steps + 1)[1]

    def _begin(self, tilted: Tilted, starts: Points) -> _Descent:
        worst = jnp.full_like(starts[0], jnp.inf)
        zero = jnp.zeros(starts.shape[1], jnp.int32)
        return _Descent(
            step=zero[0],
            state=self.init(tilted, starts),
            trials=starts,
            points=starts,
            values=worst,
            idle=zero,
        )

    def _step(self, tilted: Tilted, descent: _Descent) -> _Descent:
        probe = tilted.probe(descent.trials)
        running = descent.idle < _PATIENCE
        state, trials, negligible = self.advance(tilted, descent.state, probe)
        # Near a minimum gradients stay accurate when values are noise, so later points win ties.
        better = running & (probe.values - rounding(probe.values) <= descent.values)
        points, values = where(better, (probe.points, probe.values), (descent.points, descent.values))
        idle = jnp.where(running & ~negligible, 0, descent.idle + 1)
        return _Descent(descent.step + 1, state, trials, points, values, idle)


def descend(
    rule: StepRule, objective: Objective, sigma: Vector | None, starts: Points, steps: int
) -> tuple[Points, Values]:
    """Descend `objective(x) - <sigma, x>` from the columns of `starts`. Returns the ends and their values."""
    sigmas = jnp.broadcast_to(tilt(objective, sigma).sigmas, starts.shape)
    return _descend((rule, objective, jnp.asarray(steps)), (sigmas, starts))


def finite_or_worst(values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Replace NaN by infinity, since `argmin` would pick a NaN."""
    return jnp.where(jnp.isnan(values), jnp.inf, values)


def safe_widths(domain: Domain) -> Column:
    """The domain's widths as a column to divide by."""
    return jnp.where(domain.widths > 0, domain.widths, 1)[:, None]


def rounding(values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The change in a value that may be rounding alone."""
    return 2 * jnp.finfo(values.dtype).eps * jnp.abs(values)


def where(condition: Array, chosen: PyTree, otherwise: PyTree) -> PyTree:
    """`jnp.where` on each pair of leaves of two pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


@columnwise
def _descend(
    shared: tuple[StepRule, Objective, IntScalar], columns: tuple[Points, Points]
) -> tuple[Points, Values]:
    rule, objective, steps = shared
    sigmas, starts = columns
    return rule.descend(Tilted(objective, sigmas), starts, steps)
