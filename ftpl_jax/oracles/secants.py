"""Looks for evidence against a stated Lipschitz or smoothness constant.

Gradients are not enough: a 0-1 loss has none that is not zero. So pairs of values are compared too, and
chords are halved until a jump stands out from what the constant allows over so short a step.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax._core.components import PyTree
from ftpl_jax._core.shapes import BoolScalar, HostVector, IntScalar, Points, Scalar, Values, Vector
from ftpl_jax._jax.compiler import brief, jit
from ftpl_jax.cumulative import Objective
from ftpl_jax.cumulative.history import as_point
from ftpl_jax.cumulative.pool import probe_points
from ftpl_jax.cumulative.sequence import round_data
from ftpl_jax.oracles.descent import Probe, tilt, where
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.losses import Loss, RoundLoss

STATED_ULPS = 64  # allowed for a loss's rounding, when only a constant is known about it
_LEEWAY = 1.01  # a constant may have been rounded down
_CHORDS = 32
_HALVINGS = 16  # leave a step over which the constant allows about as much as rounding does
_MOST_ROUNDS = 1024


class Claim(NamedTuple):
    """What is stated about a function on `domain`. Either constant may be missing."""

    domain: Domain
    lipschitz: Scalar | float | None
    smoothness: Scalar | float | None = None

    def times(self, weight: Scalar) -> Claim:
        """The claim for a sum of such functions."""
        lipschitz = None if self.lipschitz is None else weight * self.lipschitz
        smoothness = None if self.smoothness is None else weight * self.smoothness
        return Claim(self.domain, lipschitz, smoothness)

    def fails_between(self, first: Probe, second: Probe, size: Scalar | float = 0.0) -> BoolScalar:
        """Whether the claim is contradicted between any column of `first` and the same one of `second`.

        `size` is the size of any terms that were subtracted from the values, whose rounding they still carry.
        """
        step = second.points - first.points
        change = second.values - first.values
        steepest = jnp.maximum(jnp.abs(first.gradients).max(), jnp.abs(second.gradients).max())

        def rounding(slope: Array | float) -> Array:
            # Terms as large as the function's rise over the domain may have cancelled inside it.
            extent = jnp.abs(first.points).sum(0) + self.domain.l1_diameter
            terms = jnp.abs(first.values) + jnp.abs(second.values) + slope * extent + size
            return STATED_ULPS * jnp.finfo(change.dtype).eps * terms

        # Where a value is not finite, neither is the allowance, and nothing exceeds it.
        fails = jnp.zeros(change.shape, bool)
        if self.lipschitz is not None:
            most = _LEEWAY * self.lipschitz
            fails |= steepest > most
            fails |= jnp.abs(change) > most * jnp.abs(step).sum(0) + rounding(most)
        if self.smoothness is not None:
            most = _LEEWAY * self.smoothness
            length = jnp.linalg.norm(step, axis=0)
            gradient_change = jnp.linalg.norm(second.gradients - first.gradients, axis=0)
            fails |= gradient_change > most * length + 1e-3 * steepest
            slope = steepest + most * self.domain.l1_diameter
            fails |= _unexplained(first, second) > most * length**2 / 2 + rounding(slope)
        return fails.any()

    def fails_on_chords(self, probe: Callable[[Points], Probe], first: Probe, second: Probe) -> BoolScalar:
        """`fails_between`, on chords that are halved towards the change that gradients do not explain."""

        def halve(_: Array, carry: tuple[Probe, Probe, Array]) -> tuple[Probe, Probe, Array]:
            start, end, fails = carry
            middle = probe((start.points + end.points) / 2)
            in_first_half = _unexplained(start, middle) > _unexplained(middle, end)
            start, end = where(in_first_half, (start, middle), (middle, end))
            return start, end, fails | self.fails_between(start, end)

        _, _, fails = lax.fori_loop(0, _HALVINGS, halve, (first, second, self.fails_between(first, second)))
        return fails


@jit
@brief
def fails_for_sum(claim: Claim, objective: Objective, best: Vector | HostVector) -> BoolScalar:
    """Whether chords, half of them from the point `best`, contradict a claim about each round."""
    probe = tilt(objective, None).probe
    starts, ends = _chords(claim.domain, 0, jnp.asarray(best))
    return claim.times(objective.weight).fails_on_chords(probe, probe(starts), probe(ends))


@jit
@brief
def survey_rounds(
    loss: Loss, lipschitz: float, sequence: PyTree, rounds: int
) -> tuple[BoolScalar, BoolScalar]:
    """Whether single rounds contradict `lipschitz`, and whether any of them was seen to vary at all.

    One round's jump can hide in what the constant allows for a sum of many.
    """
    claim = Claim(loss.domain, lipschitz)
    count = jnp.minimum(rounds, _MOST_ROUNDS)

    def look(number: Array, seen: tuple[Array, Array]) -> tuple[Array, Array]:
        failed, varied = seen
        z = round_data(sequence, (number * (rounds / count)).astype(int))

        def probe(points: Array) -> Probe:
            values = jax.vmap(loss.at_vector, (1, None))(points, z)
            return Probe(points, values, RoundLoss(loss, z).gradients(points))

        # A narrow well is often at the round's data.
        first, second = map(probe, _chords(loss.domain, number, as_point(loss.domain, z)))
        varies = (first.values != second.values).any()
        return failed | claim.fails_on_chords(probe, first, second), varied | varies

    return lax.fori_loop(0, count, look, (jnp.array(False), jnp.array(False)))


def _chords(domain: Domain, shift: IntScalar | int, hub: Vector | None) -> tuple[Points, Points]:
    """The starts and ends of chords, which differ with `shift`. Half of them start at `hub`, if given."""
    points = jnp.roll(probe_points(domain, 16 * _CHORDS), shift, 1)[:, ::8]
    starts, ends = jnp.split(points, 2, 1)
    if hub is None:
        return starts, ends
    return starts.at[:, ::2].set(domain.project(hub[:, None])), ends


def _unexplained(first: Probe, second: Probe) -> Values:
    """How far the change between two points is from what the trapezoid rule makes of their gradients."""
    expected = jnp.sum((first.gradients + second.gradients) / 2 * (second.points - first.points), 0)
    return jnp.abs(second.values - first.values - expected)
