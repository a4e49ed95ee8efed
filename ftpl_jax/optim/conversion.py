"""The online-to-non-convex conversion (O2NC): a learner's steps, randomly scaled."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._jax.fingerprints import is_key
from ftpl_jax.optim import hyperparameters, trees
from ftpl_jax.optim.blocks import Blocks
from ftpl_jax.optim.scores import HintScore, RegretSums
from ftpl_jax.runtime.streams import root_key

_SCALINGS = {"exponential": jax.random.exponential, "uniform": jax.random.uniform}
# Folded into a learner's keys at a restart. No int32 count reaches it, so no step has used that stream.
_RESTART = 2**32 - 1


class Stream(NamedTuple):
    """A key as plain integers, which every checkpoint format can store."""

    words: Array

    @classmethod
    def of(cls, key: int | Array) -> Stream:
        if isinstance(key, Array) and key.ndim == 0 and jnp.issubdtype(key.dtype, jnp.integer):
            key = jax.random.key(key, impl="threefry2x32")  # a number that may be traced
        return cls(jax.random.key_data(root_key(key)))

    @property
    def key(self) -> Array:
        return root_key(jnp.asarray(self.words))

    def at(self, number: ArrayLike) -> Array:
        return jax.random.fold_in(self.key, number)


class O2NCState(NamedTuple):
    """`scale` is the newest s. The parts that the options do not call for are None.

    The fields' names are stored in checkpoints and are part of a study's fingerprints, so they cannot change.
    """

    count: Array  # type: ignore[assignment]
    stream: Stream
    scale: Array
    learner: optax.OptState
    remainder: PyTree  # x - w, under uniform scaling
    blocks: Blocks | None
    ledger: RegretSums | None


def transformation(name: str, given: Any, example: str) -> optax.GradientTransformationExtraArgs:
    """Any optax optimizer, as one whose `update` takes keyword arguments."""
    if isinstance(given, optax.MultiSteps):  # its own `gradient_transformation` would drop them
        return optax.GradientTransformationExtraArgs(given.init, given.update)
    checks.instance(name, given, optax.GradientTransformation, example)
    return optax.with_extra_args_support(given)


def o2nc(
    learner: optax.GradientTransformation | optax.MultiSteps,
    scaling: Literal["exponential", "uniform"] = "exponential",
    *,
    radius: ArrayLike | None = None,
    block: int | Array | None = None,
    key: int | Array = 0,
    diagnostics: bool = False,
) -> optax.GradientTransformationExtraArgs:
    """Turn an online learner of steps Delta_n into an optimizer for non-smooth, non-convex losses.

    One random number s_n per step makes E[F(x_n) - F(x_{n-1})] = E <g_n, Delta_n> with no smoothness assumed,
    so a learner with little regret on these linear losses lowers F.

    - Exponential scaling (Zhang and Cutkosky, 2024): the parameters are x_n = x_{n-1} + s_n Delta_n, with
      s_n ~ Exp(1).
    - Uniform scaling (Cutkosky, Mehta and Orabona, 2023): x_n = x_{n-1} + Delta_n, and the parameters are
      w_n = x_{n-1} + s_n Delta_n, with s_n ~ U[0, 1]. `iterate` gives x_n.

    Args:
        learner: `ogd`, `discounted_ogd`, `optimistic_ogd`, `oftrl` or any optax transformation. Keyword
            arguments of `update` are passed on to it.
        scaling: "exponential" or "uniform".
        radius: Clip each Delta_n to this Euclidean norm: delta / T in the theory.
        block: T. Restart the learner, from a step of 0, after every T gradients, and keep what
            `block_average` and `stationarity` need. Its schedules run on through a restart, and its
            random draws do not repeat.
        key: The seed of the s_n, as a number or a JAX key.
        diagnostics: Keep the learner's regret and the terms of Theorem 7, for `fj.optim.diagnostics`.

    Example:
        >>> optimizer = fj.optim.o2nc(fj.optim.discounted_ogd(1.0, discount=0.5), key=7)
        >>> update, state = optimizer.update(2.0, optimizer.init(0.0))
        >>> float(update / state.scale)
        -1.0
    """
    learner = transformation("learner", learner, "fj.optim.oftrl(1e-3)")
    if scaling not in _SCALINGS:
        raise ValueError(f"scaling must be 'exponential' or 'uniform', got {scaling!r}")
    if block is not None and not isinstance(block, Array):
        checks.whole("block", block, least=2)
    radius = hyperparameters.radius(radius)

    def init(params: PyTree) -> O2NCState:
        return O2NCState(
            jnp.zeros((), jnp.int32),
            Stream.of(key),
            jnp.ones((), jnp.float32),
            learner.init(params),
            trees.zeros(params) if scaling == "uniform" else None,
            None if block is None else Blocks.blank(params),
            RegretSums.blank(params) if diagnostics else None,
        )

    def update(
        gradient: PyTree, state: O2NCState, params: PyTree = None, *, comparator: PyTree = None, **extra: Any
    ) -> tuple[PyTree, O2NCState]:
        scale_key, block_key = jax.random.split(state.stream.at(state.count))
        origin = None if params is None else _iterate(state, params)
        step, learner_state = learner.update(gradient, state.learner, origin, **extra)
        step = trees.clipped(trees.widened(step), radius)
        blocks = state.blocks
        regret_sums = state.ledger
        remainder = state.remainder
        ends: ArrayLike = False
        if block is not None and blocks is not None:
            if params is None:
                raise TypeError(
                    "o2nc with block= averages the parameters: call update(gradient, state, params)"
                )
            ends = (state.count + 1) % block == 0
            blocks = blocks.after(params, gradient, state.count, block, block_key)
            learner_state = _restarted(ends, learner_state, learner.init(origin))
            step = optax.tree.where(ends, trees.zeros(step), step)
        if regret_sums is not None:
            regret_sums = regret_sums.after(gradient, step, ends, radius, comparator)
        scale = _SCALINGS[scaling](scale_key, dtype=jnp.float32)
        move = optax.tree.scale(scale, step)
        if remainder is not None:
            rest = trees.cast_like(optax.tree.sub(step, move), remainder)
            move = optax.tree.add(remainder, move)
            remainder = rest
        count = optax.safe_increment(state.count)
        new_state = O2NCState(count, state.stream, scale, learner_state, remainder, blocks, regret_sums)
        return trees.cast_like(move, gradient), new_state

    return optax.GradientTransformationExtraArgs(init, update)


def iterate(state: optax.OptState, params: PyTree) -> PyTree:
    """The x_n of `o2nc`: w_n + (1 - s_n) Delta_n under uniform scaling, and otherwise the parameters.

    Args:
        state: The state of an `o2nc`. It may be chained, wrapped or batched, or an `nnx.Optimizer`'s.
        params: The parameters, with the newest update applied.

    Example:
        >>> optimizer = fj.optim.o2nc(fj.optim.ogd(0.5), "uniform")
        >>> update, state = optimizer.update(2.0, optimizer.init(3.0))
        >>> round(float(fj.optim.iterate(state, 3.0 + update)), 5)
        2.0
    """
    return trees.moved(params, trees.only(state, O2NCState, "o2nc").remainder)


def _iterate(state: O2NCState, params: PyTree) -> PyTree:
    return params if state.remainder is None else optax.apply_updates(params, state.remainder)


def _restarted(ends: ArrayLike, state: optax.OptState, fresh: optax.OptState) -> optax.OptState:
    """The fresh state if `ends`, or else the old one.

    Schedules, injected hyperparameters and hint scores outlast a restart, and random keys move on.
    """
    lasting = optax.ScaleByScheduleState | HintScore
    wrappers = optax.InjectStatefulHyperparamsState | optax.MultiStepsState

    def choose(old: Any, new: Any) -> Any:
        if isinstance(old, lasting):
            return old
        if isinstance(old, optax.InjectStatefulHyperparamsState):
            return old._replace(inner_state=_restarted(ends, old.inner_state, new.inner_state))
        if isinstance(old, optax.MultiStepsState):
            restarted = optax.MultiStepsState(*_restarted(ends, tuple(old), tuple(new)))
            return restarted._replace(gradient_step=old.gradient_step)  # the clock of its schedule
        return jnp.where(ends, _next_key(old) if _holds_keys(old) else new, old)

    return jax.tree.map(choose, state, fresh, is_leaf=lambda part: isinstance(part, lasting | wrappers))


def _holds_keys(leaf: Any) -> bool:
    """Typed keys, or the two plain words of a `PRNGKey` or a `Stream`."""
    return is_key(leaf) or (jnp.shape(leaf) == (2,) and jnp.result_type(leaf) == jnp.uint32)


def _next_key(key: Array) -> Array:
    """A key for after a restart. With the old key and a count back at 0, a learner would repeat its draws."""
    if is_key(key) and key.ndim > 0:
        return jax.vmap(_next_key)(key)
    return jax.random.fold_in(key, jnp.uint32(_RESTART))
