"""Adam's moments, kept so that a huge gradient still gives the right step.

The square of 2e19 overflows float32. So a large second moment v is stored as -v / unit^2, where the sign
says which unit is meant. Every other one is stored as it is, and costs no precision and no extra array.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from ftpl_jax._core.components import PyTree
from ftpl_jax.optim import trees


class Moments(NamedTuple):
    mu: PyTree
    nu: PyTree

    @classmethod
    def blank(cls, params: PyTree) -> Moments:
        return cls(trees.zeros(params), trees.zeros(params))

    def after(self, gradient: PyTree, b1: ArrayLike, b2: ArrayLike) -> Moments:
        """m = b1 m + (1 - b1) g, and v = b2 v + (1 - b2) |g|^2."""
        return Moments(
            optax.tree.update_moment(gradient, self.mu, b1, 1),
            jax.tree.map(lambda nu, g: _second_moment(nu.real, g, b2), self.nu, gradient),
        )

    def step(self, gain: ArrayLike, debias: ArrayLike, eps_root: ArrayLike) -> PyTree:
        """gain m / sqrt(debias v + eps_root)."""

        def of_leaf(mu: Array, nu: Array) -> Array:
            shrink = jnp.where(nu < 0, 1 / _unit(nu), 1)
            return gain * (mu * shrink) * lax.rsqrt(debias * jnp.abs(nu) + eps_root * shrink * shrink)

        return jax.tree.map(of_leaf, self.mu, self.nu)


def _unit(nu: Array) -> Array:
    """A power of 2 in which the largest gradient can be squared, with room to spare: 2^66 in float32."""
    return jnp.asarray(2.0 ** (jnp.finfo(nu.dtype).maxexp // 2 + 2), nu.dtype)


def _second_moment(nu: Array, gradient: Array, b2: ArrayLike) -> Array:
    large_unit = _unit(nu)

    def measured_in(unit: ArrayLike) -> Array:
        change = jnp.where(nu < 0, large_unit / unit, 1 / unit)
        scaled = gradient / unit
        return (1 - b2) * (scaled.conj() * scaled).real + b2 * jnp.abs(nu) * change * change

    large = measured_in(large_unit)
    # The switch is at v = unit, which is far from overflow in one form and from underflow in the other.
    return jnp.where(large > 1 / large_unit, -large, measured_in(jnp.ones_like(large_unit)))
