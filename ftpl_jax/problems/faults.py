"""Turns the status that a run returns into an error on the host."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from ftpl_jax._core.shapes import BoolScalar, Vector
from ftpl_jax.problems.domains import Domain

_NEVER = np.iinfo(np.int32).max


class NonFiniteLossError(FloatingPointError, ValueError):
    """A loss was NaN or infinite during a run.

    Attributes:
        round: The first such round, counting from 1.
        seed: The number of the first seed that met it.
    """

    def __init__(self, round: int, seed: int, place: str) -> None:
        super().__init__(round, seed, place)
        self.round = round
        self.seed = seed
        self.place = place

    def __str__(self) -> str:
        return (
            f"the loss or its running sum is NaN or infinite in round {self.round} (index {self.round - 1}) "
            f"of seed {self.seed}, {self.place}. Every loss must be finite on the whole domain"
        )


def raise_first_fault(
    rounds: int,
    first_seed: int,
    bad_in_domain: ArrayLike,
    played: ArrayLike = _NEVER,
    bad_action: ArrayLike = _NEVER,
) -> None:
    """Each array holds, per seed, the first t at which its kind of fault occurred, or at least `rounds`."""
    # In a tie the first row is the cause: an action outside the domain may well have a NaN loss.
    times = np.stack(np.broadcast_arrays(bad_action, played, np.atleast_1d(bad_in_domain)))
    faulty = np.flatnonzero(times.min(0) < rounds)
    if not faulty.size:
        return
    seed = first_seed + int(faulty[0])
    kind = times[:, faulty[0]].argmin()
    t = int(times[:, faulty[0]].min())
    if kind == 0:
        raise ValueError(
            f"the learner's action is NaN or outside the domain in round {t + 1} of seed {seed}. An oracle "
            "gives NaN if its objective is NaN everywhere, as after more `past.plus` terms than `extra_terms`"
        )
    raise NonFiniteLossError(t + 1, seed, "at the action played" if kind == 1 else "at a point of the domain")


def first_time(so_far: Array, t: Array, happened: Array) -> Array:
    return jnp.where(happened, jnp.minimum(so_far, t), so_far)


def outside(domain: Domain, point: Vector) -> BoolScalar:
    excess = jnp.abs(domain.nearest(point) - point)
    return ~jnp.all(excess <= 1e-4 * domain.widths + 4 * jnp.finfo(point.dtype).eps * jnp.abs(point))
