"""Tells a smooth loss from one with jumps, kinks or fine ripples, which needs a far denser search."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from ftpl_jax._core.shapes import HostPoints, HostVector, Points
from ftpl_jax._jax.compiler import brief, jit
from ftpl_jax.cumulative.pool import candidate_pool, nearest_points, probe_points, spread_points
from ftpl_jax.cumulative.sequence import SharedSequence
from ftpl_jax.problems.domains import Domain

_NEAR = 1 / 16  # of the domain
_ROUNDS = 64  # how many rounds are sampled
_CHORDS = 8
_CHORD_POINTS = 256
_OWN_CHORDS = 4  # through a round's own data, where a narrow well would be
# Thresholds on the fourth difference along a chord, as a fraction of a round's range.
_SMOOTH = 2e-3  # that of a bell curve six points wide
_KINKED = 0.2  # about that of a tent twenty points wide
_ROUNDING = 256  # units in the last place that a fourth difference may owe to rounding


class Roughness:
    """What single rounds' losses look like along some lines.

    Attributes:
        rough: Whether any has a jump, a kink, or a feature narrower than about a fortieth of the domain.
        jumps: Whether any has a jump, or changes as abruptly.
        typical_range: A typical round's range.
        local_range: The same near the point last given to `look_near`.
    """

    def __init__(self, sequence: SharedSequence) -> None:
        self.sequence = sequence
        domain = sequence.setting.domain
        self._inner = np.asarray(jit(probe_points)(domain))
        starts, ends = _chord_ends(self._inner)
        if sequence.points.size:
            rounds = _sampled_rounds(sequence)
            own = sequence.points[:, rounds[np.linspace(0, len(rounds) - 1, _OWN_CHORDS).astype(int)]]
            starts[:, :_OWN_CHORDS] = jit(_just_inside)(domain, own.astype(self._inner.dtype))
        self._bend, self.typical_range = _along(sequence, starts, ends)
        self.local_range = self.typical_range
        if self.typical_range == 0:  # whatever features it has lie between the chords
            self.note_hidden_basin()

    @property
    def rough(self) -> bool:
        return self._bend > _SMOOTH

    @property
    def jumps(self) -> bool:
        return self._bend > _KINKED

    def note_hidden_basin(self) -> None:
        self._bend = math.inf

    def look_near(self, point: HostVector) -> None:
        """Look again close to `point`, where the domain's steep walls hide nothing."""
        chords = (point[:, None] + _NEAR * (ends - point[:, None]) for ends in _chord_ends(self._inner))
        bend, self.local_range = _along(self.sequence, *chords)
        self._bend = max(self._bend, bend)


def largest_range(sequence: SharedSequence) -> float:
    """The widest range of one round's loss, over a sample of rounds and points."""
    domain = sequence.setting.domain
    rounds = _sampled_rounds(sequence)
    points = np.asarray(candidate_pool(domain, spread_points(domain.cube_dim, 2 * _ROUNDS)))
    if sequence.points.size:  # where a narrow well would be
        points = np.c_[points, nearest_points(domain, sequence.points[:, np.resize(rounds, _ROUNDS)])]
    losses = np.ma.masked_invalid(sequence.losses(points, rounds).astype(float))
    return float(losses.ptp(1).filled(0).max())


@brief
def _just_inside(domain: Domain, points: Any) -> Points:
    """Move the points that are outside the domain well into it, since a loss may be infinite on the edge."""
    nearest = domain.project(points)
    return jnp.where((nearest == points).all(0), points, (nearest + domain.middle[:, None]) / 2)


def _chord_ends(inner: HostPoints) -> list[Float[np.ndarray, "dim chords"]]:
    chosen = np.resize(np.random.default_rng(0).permutation(inner.shape[1]), 2 * _CHORDS)
    return np.split(inner[:, chosen].astype(float), 2, 1)


def _sampled_rounds(sequence: SharedSequence) -> Int[np.ndarray, " rounds"]:
    return np.sort(
        np.random.default_rng(0).choice(sequence.rounds, min(_ROUNDS, sequence.rounds), replace=False)
    )


def _along(
    sequence: SharedSequence, starts: Float[np.ndarray, "dim chords"], ends: Float[np.ndarray, "dim chords"]
) -> tuple[float, float]:
    """The greatest relative fourth difference on these chords, and a typical round's range on them."""
    if sequence.width < _CHORD_POINTS:  # in so many dimensions no search could use the answer
        return 0.0, math.inf
    steps = np.linspace(0, 1, _CHORD_POINTS)
    rounds = _sampled_rounds(sequence)
    chords = [
        start[:, None] + steps * (end - start)[:, None] for start, end in zip(starts.T, ends.T, strict=True)
    ]
    losses = np.stack([sequence.losses(chord, rounds) for chord in chords], 1)  # [rounds, chords, points]
    eps = np.finfo(losses.dtype).eps
    finite = np.isfinite(losses).all(2, keepdims=True)
    losses = np.where(finite, losses, 0).astype(float)
    ranges = np.ptp(losses, axis=2)
    typical_range = float(ranges.max(1).mean())
    # Rounding moves the points as well as the values.
    with np.errstate(all="ignore"):
        blur = np.nan_to_num(np.abs(starts).max(0) / np.abs(ends - starts).max(0))
    noise = _ROUNDING * eps * (np.abs(losses).max(2) + ranges * blur)
    bends = np.abs(np.diff(losses, 4)).max(2) - noise
    return float((bends / (np.maximum(ranges, typical_range) + 1e-300)).max()), typical_range
