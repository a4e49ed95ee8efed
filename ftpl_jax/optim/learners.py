"""Online learners of steps. Each is charged <g, Delta> for its last step Delta, and answers with the next."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from ftpl_jax._core.components import PyTree
from ftpl_jax.learners.gradient_rules import descent_step, optimistic_step
from ftpl_jax.optim import hinting, hyperparameters, trees
from ftpl_jax.optim.hints import Hint, Last, Seen
from ftpl_jax.optim.hyperparameters import new_clock, ticked
from ftpl_jax.optim.moments import Moments

_LAST = Last()


class OGDState(NamedTuple):
    clock: optax.ScaleByScheduleState
    step: PyTree


class OptimisticState(NamedTuple):
    """`count` is the number of gradients since the last restart. The clock never restarts."""

    clock: optax.ScaleByScheduleState
    count: Array  # type: ignore[assignment]
    sums: PyTree
    hint: hinting.HintState


def ogd(
    learning_rate: optax.ScalarOrSchedule, radius: ArrayLike | None = None
) -> optax.GradientTransformationExtraArgs:
    """Online gradient descent on the step: Delta <- project(Delta - eta g).

    It is the learner of Cutkosky, Mehta and Orabona (2023). It forgets nothing, so use it under `o2nc`
    with restarts.

    Args:
        learning_rate: eta, or a schedule of it.
        radius: Keep the step in the Euclidean ball of this radius.

    Example:
        >>> learner = fj.optim.ogd(1.0, radius=2.5)
        >>> learner.update(jnp.array([3.0, 4.0]), learner.init(jnp.zeros(2)))[0].tolist()
        [-1.5, -2.0]
    """
    return discounted_ogd(learning_rate, 1.0, radius)


def discounted_ogd(
    learning_rate: optax.ScalarOrSchedule, discount: ArrayLike = 0.9, radius: ArrayLike | None = None
) -> optax.GradientTransformationExtraArgs:
    """Online gradient descent that forgets: Delta <- project(b (Delta - eta g)).

    At a constant rate and with no radius it is `optax.sgd(b * eta, momentum=b)` (Zhang and Cutkosky, 2024).

    Args:
        learning_rate: eta, or a schedule of it.
        discount: b, from 0 to 1.
        radius: Keep the step in the Euclidean ball of this radius.

    Example:
        >>> learner = fj.optim.discounted_ogd(1.0, discount=0.5)
        >>> step, state = learner.update(1.0, learner.init(0.0))
        >>> float(step), float(learner.update(1.0, state)[0])
        (-0.5, -0.75)
    """
    rate = hyperparameters.schedule(learning_rate)
    radius = hyperparameters.radius(radius)
    discount = hyperparameters.fraction("discount", discount, or_one=True)

    def init(params: PyTree) -> OGDState:
        return OGDState(new_clock(), trees.zeros(params))

    def update(gradient: PyTree, state: OGDState, params: PyTree = None, **_: Any) -> tuple[PyTree, OGDState]:
        moved = descent_step(state.step, trees.widened(gradient), rate(state.clock.count))
        step = trees.cast_like(trees.clipped(optax.tree.scale(discount, moved), radius), state.step)
        return trees.cast_like(step, gradient), OGDState(ticked(state.clock), step)

    return optax.GradientTransformationExtraArgs(init, update)


def optimistic_ogd(
    learning_rate: optax.ScalarOrSchedule,
    hint: Hint | None = _LAST,
    radius: ArrayLike | None = None,
    *,
    diagnostics: bool = False,
) -> optax.GradientTransformationExtraArgs:
    """Optimistic online gradient descent on the step: Delta = project(-eta (g_1 + ... + g_t + h_t)).

    Its regret against u is at most |u|^2 / (2 eta) + (eta / 2) sum |g_t - h_{t-1}|^2, so it falls as the
    hints improve (Rakhlin and Sridharan, 2013). `update` takes `hint=` and `value_fn=`, as `oftrl`'s does.

    Args:
        learning_rate: eta, or a schedule of it. Each gradient keeps the rate of its own step.
        hint: One of `fj.optim.hints`, or None for h = 0.
        radius: Keep the step in the Euclidean ball of this radius.
        diagnostics: Score the hints, for `fj.optim.diagnostics`.

    Example:
        >>> learner = fj.optim.optimistic_ogd(0.5)
        >>> float(learner.update(1.0, learner.init(0.0), hint=3.0)[0])
        -2.0
    """
    project = partial(trees.clipped, radius=hyperparameters.radius(radius))

    def advance(anchor: PyTree, gradient: PyTree, guess: PyTree, eta: Array, t: Array) -> tuple[PyTree, ...]:
        if guess is None:
            guess = trees.zeros(anchor)
        return optimistic_step(anchor, gradient, guess, eta, project)

    return _optimistic(learning_rate, hint, diagnostics, trees.zeros, advance)


def oftrl(
    learning_rate: optax.ScalarOrSchedule,
    hint: Hint | None = None,
    b1: ArrayLike = 0.9,
    b2: ArrayLike = 0.999,
    *,
    eps_root: ArrayLike = 1e-8,
    diagnostics: bool = False,
) -> optax.GradientTransformationExtraArgs:
    """Optimistic follow the regularised leader: Adam, with its moments moved one step on by a hint h.

        m = b1 m + (1 - b1) g            v = b2 v + (1 - b2) g^2
        m' = b1 m + (1 - b1) h           v' = b2 v + (1 - b2) h^2           (not stored)
        Delta = -lr (m' / (1 - b1^t)) / sqrt(v' / (1 - b2^t) + eps_root)

    With no hint, m' = m and v' = v, which is `optax.adam(lr, eps=0, eps_root=1e-8)`. The rule is from Mezger,
    "Predictive Hints in Optimistic Online Learning for Better Optimizers" (2024); `optax.optimistic_adam` is
    another. For random scaling, wrap it in `o2nc`.

    `update(gradient, state, params, hint=h)` uses h for that step in place of the configured hint, and
    `value_fn=` passes the loss to a hint that needs it, as `hints.LookAhead` does.

    Args:
        learning_rate: lr, or a schedule of it.
        hint: One of `fj.optim.hints`, or None.
        b1: The decay of the first moment.
        b2: The decay of the second moment.
        eps_root: Added under the square root.
        diagnostics: Score the hints, for `fj.optim.diagnostics`.

    Example:
        >>> optimizer = fj.optim.oftrl(0.1, fj.optim.hints.EMA(0.5))
        >>> step, state = optimizer.update(2.0, optimizer.init(0.0))
        >>> round(float(step), 4)
        -0.1253
    """
    hyperparameters.not_rounded(b1=b1, b2=b2, eps_root=eps_root)
    b1 = hyperparameters.fraction("b1", b1)
    b2 = hyperparameters.fraction("b2", b2)
    eps_root = hyperparameters.positive("eps_root", eps_root, or_zero=True)

    def advance(moments: Moments, gradient: PyTree, guess: PyTree, lr: Array, t: Array) -> tuple[PyTree, ...]:
        moments = moments.after(gradient, b1, b2)
        ahead = moments if guess is None else moments.after(guess, b1, b2)
        return moments, ahead.step(gain=-lr / (1 - b1**t), debias=1 / (1 - b2**t), eps_root=eps_root)

    return _optimistic(learning_rate, hint, diagnostics, Moments.blank, advance)


def _optimistic(
    learning_rate: optax.ScalarOrSchedule,
    rule: Hint | None,
    diagnostics: bool,
    blank: Callable[[PyTree], PyTree],
    advance: Callable[..., tuple[PyTree, ...]],
) -> optax.GradientTransformationExtraArgs:
    """Make an optimistic learner from its update rule.

    `blank(params)` gives the first sums, and `advance(sums, gradient, hint, rate, t)` the next sums and the
    step. Only the step may depend on the hint.
    """
    rate = hyperparameters.schedule(learning_rate)
    hinter = hinting.checked(rule)

    def init(params: PyTree) -> OptimisticState:
        hint_state = hinting.start(hinter, params, diagnostics)
        return OptimisticState(new_clock(), jnp.zeros((), jnp.int32), blank(params), hint_state)

    def update(
        gradient: PyTree,
        state: OptimisticState,
        params: PyTree = None,
        *,
        hint: PyTree = None,
        value_fn: Callable[..., Array] | None = None,
        all_params: PyTree = None,
        **extra: Any,
    ) -> tuple[PyTree, OptimisticState]:
        count = optax.safe_increment(state.count)
        wide = trees.widened(gradient)

        def outcome(guess: PyTree) -> tuple[PyTree, ...]:
            return advance(state.sums, wide, guess, rate(state.clock.count), count)

        def step_for(guess: PyTree) -> PyTree:
            return trees.cast_like(outcome(guess)[1], gradient)

        loss = None if value_fn is None else partial(hinting.loss_at, value_fn, all_params, extra)
        seen = Seen(wide, count, params, loss, step_for)
        step, hint_state = hinting.hinted_step(hinter, state.hint, seen, hint)
        sums = trees.cast_like(outcome(None)[0], state.sums)
        return step, OptimisticState(ticked(state.clock), count, sums, hint_state)

    return optax.GradientTransformationExtraArgs(init, update)
