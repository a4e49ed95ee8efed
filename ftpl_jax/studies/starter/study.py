"""The functions that the study names. Write them for one action and one round, with jax.numpy."""

import jax
import jax.numpy as jnp


def well(x: jax.Array, z: jax.Array) -> jax.Array:
    return -jnp.exp(-12.5 * jnp.sum((x - z) ** 2))


def target(key: jax.Array, t: jax.Array) -> jax.Array:
    return 0.6 * jnp.sin(t / 10) + 0.1 * jax.random.normal(key, (1,))
