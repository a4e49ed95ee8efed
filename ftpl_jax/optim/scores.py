"""Diagnostics: how good the hints were, and the learner's regret."""

from typing import NamedTuple

import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from ftpl_jax._core.components import PyTree
from ftpl_jax.optim import trees


class HintScore(NamedTuple):
    cosine: Array
    hint_error: Array
    total_squared_hint_error: Array

    @classmethod
    def blank(cls) -> HintScore:
        return cls(*(trees.scalar(0) for _ in cls._fields))

    def after(self, hint: PyTree, gradient: PyTree) -> HintScore:
        error = trees.norm(optax.tree.sub(gradient, hint))
        return HintScore(trees.cosine(hint, gradient), error, self.total_squared_hint_error + error**2)


class RegretSums(NamedTuple):
    """The linear losses of the learner's steps and of a comparator's.

    The fields' names are stored in checkpoints and are part of a study's fingerprints, so they cannot change.
    """

    step: PyTree  # the step whose gradient is yet to come
    block_gradient: PyTree  # the sum of the gradients in the present block
    finished_norms: Array  # the sum of |block_gradient| over the finished blocks
    reach: Array  # the radius of the ball from which the default comparator takes its steps
    linear_loss: Array
    comparator_loss: Array

    @classmethod
    def blank(cls, params: PyTree) -> RegretSums:
        return cls(trees.zeros(params), trees.zeros(params), *(trees.scalar(0) for _ in range(4)))

    def after(
        self,
        gradient: PyTree,
        step: PyTree,
        block_ends: ArrayLike,
        radius: ArrayLike | None,
        comparator: PyTree,
    ) -> RegretSums:
        """Charge the pending step with `gradient`, and let `step` be the next that is pending."""
        block_gradient = optax.tree.add(self.block_gradient, gradient)
        norms = self.finished_norms + trees.norm(block_gradient)
        latest_radius = trees.norm(self.step) if radius is None else trees.scalar(radius)
        largest_radius = jnp.maximum(self.reach, latest_radius)
        pending = trees.cast_like(step, self.step)
        block_gradient = optax.tree.where(block_ends, trees.zeros(block_gradient), block_gradient)
        finished_norms = jnp.where(block_ends, norms, self.finished_norms)
        linear_loss = self.linear_loss + trees.inner(gradient, self.step)
        if comparator is None:  # in each block, the best step points against the sum of the gradients
            comparator_loss = -largest_radius * norms
        else:
            comparator_loss = self.comparator_loss + trees.inner(gradient, comparator)
        return RegretSums(
            pending, block_gradient, finished_norms, largest_radius, linear_loss, comparator_loss
        )


def diagnostics(state: optax.OptState) -> dict[str, Array]:
    """Read what the parts of an optimizer made with `diagnostics=True` have measured.

    From `oftrl` and `optimistic_ogd`, about the newest gradient g_n and the hint h that tried to predict it:

    - `cosine`: <h, g_n> / (|h| |g_n|), or 0 where either is 0.
    - `hint_error`: |g_n - h|.
    - `total_squared_hint_error`: the sum of its squares so far, as in optimistic OGD's regret bound.

    From `o2nc`, the terms of Theorem 7 in Cutkosky, Mehta and Orabona (2023),
    E F(x_M) = F(x_0) + E regret + E comparator_loss:

    - `linear_loss`: the sum of <g_n, Delta_n>.
    - `comparator_loss`: the sum of <g_n, u_n>. Pass u_n to every `update` as `comparator=`, or to none:
      it is then each block's best step in hindsight within the largest `radius` so far, or with no
      radius, within the longest step so far.
    - `regret`: their difference.

    Args:
        state: The optimizer's state. It may be chained, wrapped or batched.

    Example:
        >>> optimizer = fj.optim.oftrl(0.1, fj.optim.hints.Last(), diagnostics=True)
        >>> state = optimizer.init(jnp.zeros(2))
        >>> for gradient in jnp.array([[3.0, 4.0], [5.0, 0.0]]):
        ...     _, state = optimizer.update(gradient, state)
        >>> round(float(fj.optim.diagnostics(state)["cosine"]), 3)
        0.6
    """
    if measured := measurements(state):
        return measured
    raise ValueError("this state holds no diagnostics; make the optimizer with diagnostics=True")


def measurements(state: optax.OptState) -> dict[str, Array]:
    """`diagnostics`, or nothing if the state holds none."""
    measured: dict[str, Array] = {}
    if trees.nodes(state, HintScore):
        measured |= trees.only(state, HintScore, "hinted learner")._asdict()
    if trees.nodes(state, RegretSums):
        sums = trees.only(state, RegretSums, "o2nc")
        measured |= {
            "linear_loss": sums.linear_loss,
            "comparator_loss": sums.comparator_loss,
            "regret": sums.linear_loss - sums.comparator_loss,
        }
    return measured
