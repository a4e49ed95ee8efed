"""The noise for randomised quasi-Monte Carlo. A draw is known by its stream, its round and its number."""

from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.stats import qmc

from ftpl_jax._jax.compiler import brief, jit
from ftpl_jax.learners import FTPL
from ftpl_jax.learners.noise import Noise
from ftpl_jax.runtime.streams import as_levels, random_words
from ftpl_jax.simulation.run import Run

LARGEST_NET = 4096
_PROBES = 2048


class Stream(IntEnum):
    """What some random numbers are for. The values seed the generators, so streams are independent."""

    PLAY = 1
    CORRECTION = 2
    CACHE = 3
    AUDIT = 4


class Batch(NamedTuple):
    """`count` consecutive draws from number `first`. Each `size` of them are one replicate, a whole net."""

    stream: Stream
    first: int
    count: int  # type: ignore[assignment]
    size: int = 1
    effort: int = 0  # each effort of the pilot has draws of its own

    def parts(self, most: int) -> list[Batch]:
        end = self.first + self.count
        return [
            self._replace(first=first, count=min(most, end - first)) for first in range(self.first, end, most)
        ]


class Source(NamedTuple):
    """One stream, as arrays that a compiled program can take."""

    noise: Noise
    net: Array
    words: Any  # the two words of a threefry key, and then the size of a replicate

    def draws(self, t: Array, numbers: Array) -> Array:
        """Noise at rate 1: the net, with a fresh digital shift and order for each round and replicate.

        So each number on its own is a true seed: its draws are uniform and independent.
        """
        size = self.words[2]
        numbers = numbers.astype(jnp.uint32)
        places = (
            numbers // size * (len(self.net) + 2) + jnp.arange(len(self.net) + 2, dtype=jnp.uint32)[:, None]
        )
        words = random_words(self._key, t, places)
        dealt = ((words[0] | 1) * numbers + words[1]) & (size - 1)
        return self.noise.quantile(as_levels(self.net[:, dealt] ^ words[2:]))

    def keys(self, t: Array, numbers: Array) -> Array:
        """A key for each draw's oracle."""
        of_round = jax.random.fold_in(jax.random.fold_in(self._key, 2**32 - 1), t)
        return jax.vmap(jax.random.fold_in, (None, 0))(of_round, numbers)

    @property
    def _key(self) -> Array:
        return jax.random.wrap_key_data(self.words[:2], impl="threefry2x32")


class Draws:
    """Scrambled Sobol noise, and random numbers for the host's searches."""

    def __init__(self, run: Run) -> None:
        assert isinstance(run.learner, FTPL)
        self._words = jax.random.key_data(run.key).tolist()
        self._dim = run.problem.domain.dim
        self._noise, self._net = jax.device_put((run.learner.noise, _sobol_net(self._dim, self._words[1])))
        self._key = cache(lambda stream, effort: self.rng(stream, effort).integers(2**32, size=2).tolist())

    def source(self, batch: Batch) -> Source:
        words = [*self._key(batch.stream, batch.effort), batch.size]
        return Source(self._noise, self._net, np.array(words, np.uint32))

    def probes(self) -> np.ndarray:
        """Fixed draws at rate 1, as columns. Each block of a power of 2 of them is roughly a net."""
        return np.asarray(_quantiles(self._noise, _sobol_net(self._dim, self._words[1] + 1)[:, :_PROBES]))

    def rng(self, stream: Stream, *place: int) -> np.random.Generator:
        return np.random.default_rng([*self._words, stream, len(place), *place])


@jit
@brief
def _quantiles(noise: Noise, words: Any) -> Array:
    return noise.quantile(as_levels(words))


@lru_cache(maxsize=8)
def _sobol_net(dim: int, scramble: int) -> np.ndarray:
    """32-bit Sobol points as columns. For each power of 2, the first so many are a net, in random order."""
    rng = np.random.default_rng(scramble)
    points = (qmc.Sobol(dim, bits=32, rng=rng).random(LARGEST_NET) * 2**32).astype(np.uint32)
    for power in range(1, LARGEST_NET.bit_length() - 1):
        rng.shuffle(points[2**power : 2 ** (power + 1)])
    return points.T
