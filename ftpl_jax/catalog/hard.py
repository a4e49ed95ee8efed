"""Problems built to make a kind of learner, or of oracle, fail."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax.catalog import sources
from ftpl_jax.catalog.places import well_problem
from ftpl_jax.problems.adversaries import Foreseeing, NoiseProbing, RandomSigns
from ftpl_jax.problems.domains import Box
from ftpl_jax.problems.losses import Features
from ftpl_jax.problems.problem import Problem


def tents(rounds: int = 256) -> Problem:
    """A tent of height 1/2 on [-1, 1], put where a copy of the learner plays.

    Every deterministic learner has a regret of at least T / 4 (Suggala and Netrapalli 2020, Proposition 3).
    """
    return Problem(_tent, Box(-1, 1), adversary=Foreseeing(), rounds=rounds, lipschitz=1)


def probing(rounds: int = 512) -> Problem:
    """The losses +x and -x on [-1, 1], in the order that defeats a learner with one sigma for all rounds."""
    return Problem(_LINEAR, Box(-1, 1), adversary=NoiseProbing(), rounds=rounds, lipschitz=1)


def random_signs(rounds: int = 100, dim: int = 1) -> Problem:
    """Linear losses with fair random signs, on a cube of side 1. All learners have the same regret."""
    return Problem(_LINEAR, Box(-0.5, 0.5, dim=dim), adversary=RandomSigns(), rounds=rounds, lipschitz=1)


def alternating(rounds: int = 256, error: float = 0.0, width: float = 0.2, seed: int = 0) -> Problem:
    """Wells at 0.5 and -0.5 in turn, each off its place by Gaussian noise of standard deviation `error`.

    The forecast is `guesses.Forecast([[0.5], [-0.5]], repeat=True)`. Wells come in mirrored pairs, and the
    first, at 1, breaks the ties, so that the leader is on the wrong side in every round.
    """
    (scatter,) = sources.streams(seed, 1)
    misses = scatter.standard_normal(checks.whole("rounds", rounds) // 2)
    right = 0.5 + checks.positive("error", error, or_zero=True) * misses
    mirrored_pairs = np.column_stack([-right, right]).ravel()
    centres = np.concatenate([[1], mirrored_pairs])
    return well_problem(centres[:rounds, None], width)


def ripples(rounds: int = 96, dim: int = 3) -> Problem:
    """Random plane waves in a cube, whose sum has many local minima: hard for a local search."""
    rng = np.random.RandomState(0)
    frequencies = rng.normal(0, 5, (checks.whole("rounds", rounds), checks.whole("dim", dim)))
    phases = rng.uniform(0, 2 * np.pi, rounds)
    waves = np.column_stack([frequencies, phases])
    return Problem(_wave, Box(-1, 1, dim=dim), waves, lipschitz=np.abs(frequencies).max())


def _tent(x: Array, peak: Array) -> Array:
    return jnp.maximum(0.5 - jnp.abs(x[0] - peak[0]), 0)


def _wave(x: Array, wave: Array) -> Array:
    return jnp.sin(wave[:-1] @ x + wave[-1])


_LINEAR = Features(jnp.asarray, jnp.asarray)
