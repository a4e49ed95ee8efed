"""The part of an update that the optimistic learners share: get a hint, use it, and keep its score."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax.optim import trees
from ftpl_jax.optim.hints import Hint, Memoryless, Seen
from ftpl_jax.optim.scores import HintScore


class HintState(NamedTuple):
    """Without diagnostics, `pending` and `score` are None."""

    memory: PyTree
    pending: PyTree  # the hint whose gradient is yet to come
    score: HintScore | None


class _NoHint(Memoryless):
    def predict(self, memory: PyTree, seen: Seen) -> PyTree:
        return None


def checked(rule: Hint | None) -> Hint:
    if rule is None:
        return _NoHint()
    checks.instance("hint", rule, Hint, "fj.optim.hints.EMA(0.9) or fj.optim.hints.Custom(function)")
    return rule


def start(rule: Hint, params: PyTree, diagnostics: bool) -> HintState:
    if not diagnostics:
        return HintState(rule.init(params), None, None)
    return HintState(rule.init(params), trees.zeros(params), HintScore.blank())


def hinted_step(rule: Hint, state: HintState, seen: Seen, given: PyTree) -> tuple[PyTree, HintState]:
    """The learner's step. A hint `given` to `update` takes the place of the rule's."""
    hint = rule.predict(state.memory, seen) if given is None else given
    if hint is not None and _shapes(hint) != _shapes(seen.gradient):
        raise ValueError(
            f"a hint must have the gradient's structure and shapes, {_shapes(seen.gradient)}; "
            f"got {_shapes(hint)}"
        )
    step = seen.step_for(trees.widened(hint))
    memory = trees.cast_like(rule.remember(state.memory, seen, hint, step), state.memory)
    if state.score is None:
        return step, state._replace(memory=memory)
    pending = trees.zeros(state.pending) if hint is None else trees.cast_like(hint, state.pending)
    return step, HintState(memory, pending, state.score.after(state.pending, seen.gradient))


def loss_at(
    value_fn: Callable[..., Array], all_params: PyTree, extra: dict[str, Any], point: PyTree
) -> Array:
    """The loss at a point, from the keyword arguments of `update`."""
    if all_params is not None:
        point = trees.unmasked(point, all_params)
    try:
        return value_fn(point, **_taken_by(value_fn, extra))
    except (AttributeError, TypeError) as error:
        if not trees.nodes(point, optax.MaskedNode):
            raise
        raise TypeError(
            "value_fn failed on parameters of which optax.masked hid some; pass all_params=params to update"
        ) from error


def _taken_by(value_fn: Callable[..., Array], extra: dict[str, Any]) -> dict[str, Any]:
    """The extra arguments that `value_fn` takes. Others may be meant for other parts of an optax chain."""
    offered = {name: value for name, value in extra.items() if name not in ("value", "grad")}
    if not offered:
        return {}
    parameters = inspect.signature(value_fn).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return offered
    return {name: offered[name] for name in list(parameters)[1:] if name in offered}


def _shapes(tree: PyTree) -> tuple[object, list[tuple[int, ...]]]:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [jnp.shape(leaf) for leaf in leaves]
