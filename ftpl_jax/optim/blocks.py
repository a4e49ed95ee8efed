"""Averages over the blocks between restarts, and how near to stationary they are."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from ftpl_jax._core.components import PyTree
from ftpl_jax.optim import trees

_SOURCE = "o2nc(..., block=T)"


class Blocks(NamedTuple):
    """Running means over the present block, and one finished block drawn uniformly from all so far."""

    mean_point: PyTree
    mean_gradient: PyTree
    chosen_point: PyTree
    chosen_norm: Array
    mean_norm: Array

    @classmethod
    def blank(cls, params: PyTree) -> Blocks:
        start = jax.tree.map(jnp.copy, trees.cast_like(params, params))  # so that both can be donated
        return cls(
            trees.zeros(params), trees.zeros(params), start, trees.scalar(jnp.inf), trees.scalar(jnp.inf)
        )

    def after(self, point: PyTree, gradient: PyTree, count: Array, length: ArrayLike, key: Array) -> Blocks:
        """Add a gradient and its point to the means. `count` earlier ones came in blocks of `length`."""
        block = count // length + 1
        position = count % length + 1

        def running_mean(mean: Array, value: Array, number: Array = position) -> Array:
            return jnp.where(number == 1, value, mean + (value - mean) / number)

        mean_point = jax.tree.map(running_mean, self.mean_point, point)
        mean_gradient = jax.tree.map(running_mean, self.mean_gradient, gradient)
        norm = trees.norm(mean_gradient)
        ends = position == length
        # Reservoir sampling: the k-th block replaces the chosen one with probability 1 / k.
        chosen = ends & (jax.random.uniform(key) * block < 1)
        return Blocks(
            mean_point,
            mean_gradient,
            optax.tree.where(chosen, trees.cast_like(mean_point, self.chosen_point), self.chosen_point),
            jnp.where(chosen, norm, self.chosen_norm),
            jnp.where(ends, running_mean(self.mean_norm, norm, block), self.mean_norm),
        )


def block_average(state: optax.OptState) -> PyTree:
    """The output of Cutkosky, Mehta and Orabona (2023): the mean of the parameters over a random block.

    Every finished block is equally likely. Until one has finished, this gives the initial parameters.

    Args:
        state: The state of an `o2nc` with `block=T`. It may be chained, wrapped or batched.

    Example:
        >>> optimizer = fj.optim.o2nc(fj.optim.ogd(0.1), "uniform", block=2)
        >>> state = optimizer.init(1.0)
        >>> for point, gradient in [(1.0, 1.0), (0.5, -0.5)]:
        ...     _, state = optimizer.update(gradient, state, point)
        >>> float(fj.optim.block_average(state))
        0.75
    """
    return trees.only(state, Blocks, _SOURCE).chosen_point


def stationarity(state: optax.OptState, all_blocks: bool = False) -> Array:
    """epsilon = |g_1 + ... + g_T| / T, over the block of `block_average`.

    With steps of at most delta / T under uniform scaling, that block lies within delta of its average, which
    is therefore (delta, epsilon)-stationary (Cutkosky, Mehta and Orabona, 2023). Noise in the gradients
    raises epsilon on average. It is infinite until a block has finished.

    Args:
        state: The state of an `o2nc` with `block=T`. It may be chained, wrapped or batched.
        all_blocks: Give the mean over all finished blocks, which is what the theory bounds.

    Example:
        >>> optimizer = fj.optim.o2nc(fj.optim.ogd(0.1), "uniform", block=2)
        >>> state = optimizer.init(1.0)
        >>> for point, gradient in [(1.0, 1.0), (0.5, -0.5)]:
        ...     _, state = optimizer.update(gradient, state, point)
        >>> float(fj.optim.stationarity(state))
        0.25
    """
    blocks = trees.only(state, Blocks, _SOURCE)
    return blocks.mean_norm if all_blocks else blocks.chosen_norm
