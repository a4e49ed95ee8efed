"""Multi-start descent for many sigmas at once, from minimisers that other sigmas have led to."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax.cumulative import Objective
from ftpl_jax.oracles.descent import Tilted, finite_or_worst, safe_widths, where
from ftpl_jax.oracles.starts import cell_winners, least_rows
from ftpl_jax.oracles.steps import Spectral, polishing_rule

RUNGS = (1, 2, 4, 8)  # the numbers of starts after which a search notes its best point
_CELLS = 64
_CHARTING_STEPS = 24
_EDGE_START = 3


class Found(NamedTuple):
    """The best point and value for each sigma, and the best point after each of `RUNGS` starts."""

    points: Array
    values: Array
    trail: Array


class Atlas(NamedTuple):
    """Starts with their values: the minimisers for a fixed sample of sigmas, then some low candidates."""

    points: Array
    values: Array

    @classmethod
    def of(cls, objective: Objective, minimisers: Array) -> "Atlas":
        winners, least = cell_winners(*objective.candidates(), None, _CELLS)
        values = finite_or_worst(objective.evaluate(minimisers, "values")[0])
        return cls(jnp.hstack([minimisers, winners]), jnp.hstack([values, least]))

    def charted(self, objective: Objective, sigmas: Array, key: Array) -> Array:
        """Better minimisers for `sigmas`. Each also tries a random candidate, and all share what it finds."""
        explored = jax.random.choice(key, objective.candidates()[0], sigmas.shape[1:], axis=1)
        return self._search(Tilted(objective, sigmas), 2, _CHARTING_STEPS, explored, 1).points

    def search(self, objective: Objective, sigmas: Array, starts: Array, steps: Array) -> Found:
        """Minimise `objective(x) - <sigma, x>` for each column of `sigmas`."""
        edge = objective.domain.furthest(sigmas)
        return self._search(Tilted(objective, sigmas), starts, steps, edge, _EDGE_START)

    def _search(
        self, tilted: Tilted, starts: Array | int, steps: Array | int, own: Array, turn: int
    ) -> Found:
        """Start number `turn` is `own`. The others come from the atlas, one after another."""
        domain = tilted.objective.domain
        scores = self.values[:, None] - jnp.matmul(self.points.T, tilted.sigmas, precision="highest")

        def squared_distances(points: Array) -> Array:
            ours, theirs = (
                (part - domain.middle[:, None]) / safe_widths(domain) for part in (self.points, points)
            )
            across = jnp.matmul(ours.T, theirs, precision="highest")
            return jnp.sum(ours**2, 0)[:, None] + jnp.sum(theirs**2, 0) - 2 * across

        def promising(best: Found, distances: Array) -> Array:
            # In a known basin the excess grows as the distance squared. A lower ratio means another basin.
            ratios = jnp.where(distances > 1e-5, jnp.maximum(scores - best.values, 0) / distances, jnp.inf)
            return self.points[:, least_rows(ratios)[0]]

        def lowest(number: Array, best: Found, nearest: Array, *last: Array) -> tuple[Array, Array]:
            return self.points[:, least_rows(scores)[0]], nearest

        def elsewhere(number: Array, best: Found, nearest: Array, *last: Array) -> tuple[Array, Array]:
            nearest = jnp.minimum(nearest, jnp.minimum(*map(squared_distances, last)))
            return promising(best, nearest), nearest

        def crossed(number: Array, best: Found, nearest: Array, *last: Array) -> tuple[Array, Array]:
            # Basins can multiply with the dimension, past what any atlas holds. So one coordinate is changed.
            cycle, axis = jnp.divmod(number - RUNGS[-1] - (number - RUNGS[-1]) // 4, domain.dim)
            width, ours = safe_widths(domain)[axis], self.points[axis, :, None]
            apart = ((ours - best.points[axis]) / width) ** 2
            # After the first cycle the donor comes from a band that moves along the axis by the golden ratio.
            in_band = ((ours - domain.middle[axis]) / width + 0.618 * cycle) % 1 < 0.382
            donors = promising(best, jnp.where((apart > 0.003) & (in_band | (cycle == 0)), apart, 0))
            return domain.project(best.points.at[axis].set(donors[axis])), nearest

        def descend(
            number: Array, carry: tuple[Found, Array, Array, Array]
        ) -> tuple[Found, Array, Array, Array]:
            kind = jnp.where((number >= RUNGS[-1]) & (number % 4 < 3), 2, jnp.minimum(number, 1))
            start, nearest = lax.switch(kind, [lowest, elsewhere, crossed], number, *carry)
            best, start = carry[0], jnp.where(number == turn, own, start)
            end, value = Spectral().descend(tilted, start, jnp.asarray(steps))
            points, values = where(value < best.values, (end, value), best[:2])
            trail = jnp.where(number < jnp.array(RUNGS)[:, None, None], points, best.trail)
            return Found(points, values, trail), nearest, start, end

        nothing = Found(own, jnp.full_like(own[0], jnp.inf), jnp.stack([own] * len(RUNGS)))
        return lax.fori_loop(0, starts, descend, (nothing, jnp.full_like(scores, jnp.inf), own, own))[0]


def polished(objective: Objective, sigmas: Array, found: Found, steps: Array) -> Found:
    points, values = polishing_rule(objective.domain).descend(Tilted(objective, sigmas), found.points, steps)
    return Found(points, values, found.trail)
