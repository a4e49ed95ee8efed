"""Which random numbers each seed, round and party gets."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import threefry_2x32
from jax.random import fold_in

from ftpl_jax._core import checks
from ftpl_jax._core.components import Component

_LEARNER, _ADVERSARY, _PILOT, _DRAWS = range(4)
_OBSERVING = 2**32 - 2  # far from the small numbers that a learner's own splits and folds use


def root_key(key: int | Array) -> Array:
    """A threefry key, whose streams do not depend on batch sizes, from a number or a JAX key."""
    if isinstance(key, jax.Array) and (key.shape == (2,) or jnp.issubdtype(key.dtype, jax.dtypes.prng_key)):
        words = jax.random.key_data(key)
    else:
        number = checks.whole("key", key, least=0)
        if number >= 2**64:
            raise ValueError(f"key must be below 2**64, got {number}")
        # jax.random.key would drop the high word in 32-bit mode.
        words = jnp.array(divmod(number, 2**32), jnp.uint32)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def pilot_key(key: Array) -> Array:
    """A key for work done before play, independent of every seed's streams."""
    return fold_in(key, _PILOT)


def draw_key(key: Array, purpose: int) -> Array:
    """A key for the methods that visit rounds on their own, independent of every seed's streams."""
    return fold_in(fold_in(key, _DRAWS), purpose)


def observing_key(acting_key: Array) -> Array:
    """The key of a learner's `observe`, from that of its `act` in the same round."""
    return fold_in(acting_key, _OBSERVING)


def numpy_generator(key: Array, *purpose: int) -> np.random.Generator:
    """A generator for draws on the host. Each `purpose` gets an independent one."""
    return np.random.default_rng([*jax.random.key_data(key).tolist(), *purpose])


def random_words(key: Array, t: Array, places: Array) -> Array:
    """32 random bits for each place in round `t`, from one pass of the cipher and no keys in between."""
    counters = jnp.stack(jnp.broadcast_arrays(t, places)).astype(jnp.uint32)
    return threefry_2x32(jax.random.key_data(key), counters)[0]


def as_levels(words: Array) -> Array:
    """Random bits as numbers strictly between 0 and 1."""
    return ((words >> 9).astype(checks.float_type()) + 0.5) / 2**23


class Streams(Component):
    """The keys that `simulate(..., key=key)` gives to seed number `seed`, for replaying it by hand.

    Where all seeds share one sequence, the adversary's keys are those of seed 0.
    """

    learner: Array
    adversary: Array

    def __init__(self, key: int | Array, seed: int | Array) -> None:
        root = root_key(key)
        self._set(
            learner=fold_in(fold_in(root, _LEARNER), seed), adversary=fold_in(fold_in(root, _ADVERSARY), seed)
        )

    @property
    def learner_init(self) -> Array:
        return fold_in(self.learner, 0)

    def learner_act(self, t: int | Array) -> Array:
        return fold_in(self.learner, t + 1)

    def learner_observe(self, t: int | Array) -> Array:
        return observing_key(self.learner_act(t))

    @property
    def adversary_init(self) -> Array:
        return fold_in(self.adversary, 0)

    def adversary_step(self, t: int | Array) -> Array:
        return fold_in(self.adversary, t + 1)
