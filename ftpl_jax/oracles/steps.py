"""The step rules of a descent: `Spectral`, `VariableMetric`, the direct search `Pattern`, and `OptaxStep`.

The first three need no tuning. They measure moves as fractions of each coordinate's width and adapt their
lengths as they go, so neither the scale of the loss nor that of the domain matters. `OptaxStep` takes the
steps of the user's optimizer.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

from ftpl_jax._core.components import PyTree, static
from ftpl_jax._core.shapes import Column, IntScalar, Points, Scalar, Values, Vector
from ftpl_jax.oracles.descent import Probe, Tilted, WatchedRule, rounding, safe_widths, where
from ftpl_jax.problems.domains import Domain

LARGEST_METRIC = 64  # above this dimension a dense metric costs more than it saves
_FIRST_MOVE = 0.02  # as a fraction of the domain's widths
_LONGEST_MOVE = 1e6  # before projection: long enough to carry weakly pulled coordinates to their bounds
_GROWTH = 4.0  # of the step, where the function shows no upward curvature
_NEAR_ZERO = 64  # a point counts as near 0 if it is so many times smaller than the domain's width
_DIRECTIONS = 1024  # in the fixed list that `Pattern` goes through
_STRETCH = 2.0  # of its ellipsoid, along a move that succeeds
_SHRINK = 0.5  # and along one that fails


class _SpectralState(NamedTuple):
    base: Probe
    rate: Values
    ceiling: Values  # a fading average of past values, which a trial must not exceed


class Spectral(WatchedRule):
    """Barzilai-Borwein rates with a non-monotone test, and backtracking folded into the steps."""

    def init(self, tilted: Tilted, starts: Points) -> _SpectralState:
        base = _before_first_trial(starts)
        return _SpectralState(base, jnp.zeros_like(base.values), base.values)

    def advance(
        self, tilted: Tilted, state: _SpectralState, probe: Probe
    ) -> tuple[_SpectralState, Points, Bool[Array, " n"]]:
        widths = safe_widths(tilted.objective.domain)
        first = jnp.isinf(state.base.values)
        secant = _secant(widths, state.base, probe)
        accepted = probe.values <= state.ceiling + rounding(state.ceiling)
        base = where(accepted, probe, state.base)
        slopes = base.gradients * widths
        curved = secant.curvature > 0

        rate = jnp.where(curved, jnp.sum(secant.move**2, 0) / secant.curvature, _GROWTH * state.rate)
        rate = jnp.where(
            first, _FIRST_MOVE * _unit_rate(slopes), jnp.minimum(rate, _LONGEST_MOVE * _unit_rate(slopes))
        )
        onward = tilted.objective.domain.project(base.points - rate * slopes * widths)
        trials = jnp.where(accepted, onward, base.points + secant.retreat * secant.move * widths)
        ceiling = jnp.where(first, base.values, 0.85 * state.ceiling + 0.15 * base.values)
        return _SpectralState(base, rate, ceiling), trials, _negligible(widths, base, trials, curved & ~first)


class _MetricState(NamedTuple):
    base: Probe
    metric: Float[Array, "dim dim n"]  # [dim, dim, starts]: the estimate of the inverse Hessian
    length: Values  # the multiple of the quasi-Newton step being tried


class VariableMetric(WatchedRule):
    """Projected steps in a BFGS metric, which follows narrow valleys and the edges of kinks.

    The metric learns from failed trials too: at a kink, they are what shows its direction.
    """

    def init(self, tilted: Tilted, starts: Points) -> _MetricState:
        base = _before_first_trial(starts)
        return _MetricState(
            base, jnp.zeros((len(starts), *starts.shape), starts.dtype), jnp.ones_like(base.values)
        )

    def advance(
        self, tilted: Tilted, state: _MetricState, probe: Probe
    ) -> tuple[_MetricState, Points, Bool[Array, " n"]]:
        domain = tilted.objective.domain
        widths = safe_widths(domain)
        first = jnp.isinf(state.base.values)
        secant = _secant(widths, state.base, probe)
        accepted = probe.values <= state.base.values + rounding(state.base.values)
        base = where(accepted, probe, state.base)

        on_face = domain.face(base.points, base.gradients)
        slopes = on_face(base.gradients * widths)
        move = secant.move
        gradient_change = on_face(secant.gradient_change)
        curvature = jnp.sum(move * gradient_change, 0)
        curved = (curvature > 0) & ~first & jnp.isfinite(probe.values)
        ratio = gradient_change / curvature
        pushed = jnp.sum(state.metric * ratio, 1)
        stretch = 1 / curvature + jnp.sum(ratio * pushed, 0)
        updated = (
            state.metric + stretch * move * move[:, None] - pushed * move[:, None] - move * pushed[:, None]
        )
        metric = jnp.where(curved, updated, state.metric)
        metric = jnp.where(first, jnp.eye(len(move))[..., None] * _FIRST_MOVE * _unit_rate(slopes), metric)

        length = jnp.where(
            accepted, jnp.where(curved | first, 1, _GROWTH * state.length), secant.retreat * state.length
        )
        length = jnp.minimum(length, _LONGEST_MOVE)
        trials = domain.project(base.points - length * on_face(jnp.sum(metric * slopes, 1)) * widths)
        return _MetricState(base, metric, length), trials, _negligible(widths, base, trials, curved)


class _PatternState(NamedTuple):
    base: Probe
    axes: Float[Array, "dim dim n"]  # [dim, dim, starts]: the ellipsoid on which trials lie
    direction: Column  # of the last trial, before `axes` was applied
    turn: IntScalar  # the place of the next trial's direction in the fixed list


class Pattern(WatchedRule):
    """A direct search, which follows the edge of a jump. The gradient only says which way along a line to go.

    Trials lie on an ellipsoid that stretches along each move that succeeds and shrinks along each that fails.

    Attributes:
        radius: The first move, as a fraction of the domain's widths.
        turn: Where it begins in a fixed list of directions.
    """

    radius: ArrayLike
    turn: ArrayLike

    def init(self, tilted: Tilted, starts: Points) -> _PatternState:
        sphere = self.radius * jnp.eye(len(starts), dtype=starts.dtype)[..., None]
        axes = jnp.broadcast_to(sphere, (len(starts), *starts.shape))
        return _PatternState(_before_first_trial(starts), axes, 0 * starts[:, :1], jnp.asarray(self.turn))

    def advance(
        self, tilted: Tilted, state: _PatternState, probe: Probe
    ) -> tuple[_PatternState, Points, Bool[Array, " n"]]:
        domain = tilted.objective.domain
        widths = safe_widths(domain)
        accepted = probe.values < state.base.values
        base = where(accepted, probe, state.base)
        last_move = jnp.sum(state.axes * state.direction, 1)
        change = jnp.where(accepted, _STRETCH, _SHRINK) - 1
        axes = state.axes + change * last_move[:, None] * state.direction

        direction = jnp.asarray(_directions(domain.dim), widths.dtype)[state.turn % _DIRECTIONS][:, None]
        move = jnp.sum(axes * direction, 1) * widths
        move = jnp.where(jnp.sum(move * base.gradients, 0) > 0, -move, move)
        negligible = jnp.abs(axes).max((0, 1)) <= jnp.finfo(axes.dtype).eps
        return (
            _PatternState(base, axes, direction, state.turn + 1),
            domain.project(base.points + move),
            negligible,
        )


def polishing_rule(domain: Domain) -> WatchedRule:
    return VariableMetric() if domain.dim <= LARGEST_METRIC else Spectral()


class OptaxStep(WatchedRule):
    """One optimizer update and a projection per step. Each start has its own optimizer state."""

    optimizer: optax.GradientTransformation = static()

    def init(self, tilted: Tilted, starts: Points) -> PyTree:
        state = jax.vmap(self.optimizer.init)(tilted.objective.domain.unflatten(starts.T))
        # A loop's carry cannot be weakly typed.
        return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)

    def advance(
        self, tilted: Tilted, state: PyTree, probe: Probe
    ) -> tuple[PyTree, Points, Bool[Array, " n"]]:
        domain = tilted.objective.domain
        optimizer = optax.with_extra_args_support(self.optimizer)

        def value_at(sigma: Vector, action: PyTree) -> Scalar:
            return tilted.objective(action) - jnp.sum(sigma * domain.flatten(action))

        def update(state: PyTree, sigma: Vector, at: Probe) -> tuple[PyTree, Vector]:
            action = domain.unflatten(at.points)
            gradient = domain.unflatten(at.gradients)
            step, state = optimizer.update(
                gradient, state, action, value=at.values, grad=gradient, value_fn=partial(value_at, sigma)
            )
            return state, at.points + domain.flatten(step)

        state, trials = jax.vmap(update, (0, -1, -1), (0, -1))(
            state, jnp.broadcast_to(tilted.sigmas, probe.points.shape), probe
        )
        # A schedule may rest and then move again, so no step counts as negligible.
        return state, domain.project(trials), jnp.zeros(trials.shape[1], bool)


class _Secant(NamedTuple):
    """What a trial shows, in units of the domain's widths."""

    move: Points
    gradient_change: Points
    curvature: Values  # <move, gradient_change>
    retreat: Values  # the fraction of the move to try next, if it failed


def _secant(widths: Column, base: Probe, trial: Probe) -> _Secant:
    shift = trial.points - base.points
    move = shift / widths
    gradient_change = (trial.gradients - base.gradients) * widths
    slope = jnp.sum(base.gradients * shift, 0)
    parabola = -slope / (2 * (trial.values - base.values - slope))
    retreat = jnp.where(parabola > 0.1, jnp.minimum(parabola, 0.5), 0.1)
    return _Secant(move, gradient_change, jnp.sum(move * gradient_change, 0), retreat)


def _unit_rate(slopes: Points) -> Values:
    """The rate at which the steepest coordinate crosses the domain in one step."""
    return 1 / jnp.maximum(jnp.abs(slopes).max(0), _LONGEST_MOVE * jnp.finfo(slopes.dtype).tiny)


def _negligible(widths: Column, base: Probe, trials: Points, curved: Bool[Array, " n"]) -> Bool[Array, " n"]:
    """Whether each step is too small to change its point, or to change its value by more than rounding."""
    shift = trials - base.points
    eps = jnp.finfo(shift.dtype).eps
    # Near 0 numbers are finer than the domain's width suggests, and a vast domain may have its detail there.
    scales = jnp.clip(_NEAR_ZERO * jnp.abs(base.points).max(0), eps * widths, widths)
    tiny_move = (jnp.abs(shift) <= eps * scales).all(0)
    return tiny_move | curved & (jnp.sum(jnp.abs(base.gradients * shift), 0) <= rounding(base.values))


def _before_first_trial(starts: Points) -> Probe:
    return Probe(starts, jnp.full(starts.shape[1], jnp.inf, starts.dtype), jnp.zeros_like(starts))


def _directions(dim: int) -> Float[np.ndarray, "directions dim"]:
    draws = np.random.default_rng(0).standard_normal((_DIRECTIONS, dim))
    return draws / np.linalg.norm(draws, axis=1, keepdims=True)
