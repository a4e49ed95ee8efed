"""What is known before play begins."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int

from ftpl_jax._core.components import Component, PyTree, static
from ftpl_jax._core.integers import ceil_div
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.losses import Loss, RoundLoss

_CHECKPOINTS = 32


class Setting(Component):
    """What a learner may know before round 1. It holds no round's data.

    Attributes:
        loss: The loss, as a function of an action and a round's data.
        rounds: The horizon T.
        lipschitz: One round's Lipschitz constant in the l1 norm, stated or estimated, or None.
        slopes: Each coordinate's own constant as a fraction of that, where it was estimated.
    """

    loss: Loss
    rounds: int = static()
    lipschitz: float | None = None
    slopes: Array | float = 1.0
    z_layout: Any = static(default=None)

    @property
    def domain(self) -> Domain:
        return self.loss.domain

    @property
    def z_shapes(self) -> PyTree:
        """The shapes and types of one round's data."""
        leaves, structure = self.z_layout
        return structure.unflatten(leaves)

    def round_loss(self, z: PyTree) -> RoundLoss:
        """The loss of a round whose data is `z`, as a function of the action."""
        return RoundLoss(self.loss, jax.tree.map(jnp.asarray, z))


def checkpoints(rounds: int) -> Int[np.ndarray, " checkpoints"]:
    """The numbers of rounds after which the curves are taken, evenly spaced and ending at the horizon."""
    count = min(_CHECKPOINTS, rounds)
    return ceil_div(np.arange(1, count + 1) * rounds, count)
