"""Spans played with scrambled Sobol noise by a cheap search, and checked by a strong one."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.stats import qmc

from ftpl_jax.cumulative import Objective
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.engine.auditor import gap_between
from ftpl_jax.engine.course import Carry, Course, Stage, Tally
from ftpl_jax.engine.rounds import checkpoints
from ftpl_jax.engine.streams import as_levels, lane_key, random_words
from ftpl_jax.losses import RoundLoss
from ftpl_jax.oracles import Oracle
from ftpl_jax.oracles.atlas import RUNGS, Atlas, polished

TILE, CHECK_TILE = 256, 64
LARGEST_NET = 4096
_WITNESSES = 512  # over all spans
_NOISE, _CHECKS, _CHARTS, _STARTS = range(1, 5)
_FIRST_SWEEPS = 4  # of charting, at the start of a span
_STALE = 24  # the atlas is charted again when the past has grown by one part in so many


class Effort(NamedTuple):
    starts: Any  # whole numbers, which are traced
    steps: Any
    polish: Any = 0


@lru_cache(maxsize=8)
def sobol_net(dim: int, scramble: int) -> np.ndarray:
    """32-bit Sobol points as columns. For each power of 2, the first so many are a net, in random order."""
    rng = np.random.default_rng(scramble)
    points = (qmc.Sobol(dim, bits=32, rng=rng).random(LARGEST_NET) * 2**32).astype(np.uint32)
    for power in range(1, LARGEST_NET.bit_length() - 1):
        rng.shuffle(points[2**power : 2 ** (power + 1)])
    return points.T


def play_span(
    course: Course,
    stage: Stage,
    end: Array,
    first: Array,
    count: Array,
    net: Array,
    size: Array,
    effort: Effort,
) -> dict[str, Array]:
    """Each lane's loss over the span. Every `size` lanes are one replicate, which draws a whole net."""

    def visit(tally: Tally, stage: Stage, round_loss: RoundLoss, atlas: Atlas | None = None) -> Tally:
        objective, t = course.followed(stage), stage.past.rounds

        def play(lanes: Array) -> Array:
            levels = _net_levels(lane_key(course.key, _NOISE), t, lanes, net, size)
            sigmas = stage.sigmas(course.learner.noise.quantile(levels))
            if atlas is None:
                key = jax.random.fold_in(lane_key(course.key, _STARTS), t)
                points = _solved(course.learner.search, objective, sigmas, key, lanes)[0]
            else:
                points = atlas.search(objective, sigmas, effort.starts, effort.steps).points
            return one_round(round_loss.loss, points, round_loss.z)[None]

        return tally.plus(t, first, count, play)

    blank = Tally.blank(1, TILE, course.setting.rounds)
    if course.learner.oracle is not None:
        return course.along(stage, end, visit, blank)[1].by_tile(TILE)
    return _along_with_atlas(course, stage, end, net, visit, blank).by_tile(TILE)


def check_span(
    course: Course,
    stage: Stage,
    end: Array,
    first: Array,
    count: Array,
    net: Array,
    effort: Effort,
    when: Array,
) -> tuple[dict[str, Array], tuple[Array, Array, Array]]:
    """Lanes of independent noise, solved with all the effort. Also a few of round `when`'s solves.

    A lane's sums are its loss, the excess of that over the loss at each rung, and the first excess's size.
    """
    dim, key = course.setting.domain.dim, lane_key(course.key, _CHECKS)

    def visit(tally: Tally, stage: Stage, round_loss: RoundLoss, atlas: Atlas) -> Tally:
        objective, t = course.followed(stage), stage.past.rounds

        def play(lanes: Array) -> Array:
            levels = as_levels(random_words(key, t, lanes * dim + jnp.arange(dim)[:, None]))
            sigmas = stage.sigmas(course.learner.noise.quantile(levels))
            found = atlas.search(objective, sigmas, effort.starts, effort.steps)
            points, values, trail = polished(objective, sigmas, found, effort.polish)
            losses = one_round(round_loss.loss, jnp.hstack([points, *trail]), round_loss.z).reshape(
                -1, len(lanes)
            )
            excess = losses[0] - losses[1:]
            witness = jnp.where(t == when, jnp.vstack([sigmas, points, values]), 0)
            return jnp.vstack([losses[0], excess, jnp.abs(excess[0]), witness])

        return tally.plus(t, first, count, play)

    kept = len(RUNGS) + 2
    blank = Tally.blank(kept + 2 * dim + 1, CHECK_TILE, course.setting.rounds)
    rows = _along_with_atlas(course, stage, end, net, visit, blank).by_tile(CHECK_TILE)
    witness = rows["sums"][0, kept:, : _WITNESSES // len(checkpoints(course.setting.rounds))]
    return rows | {"sums": rows["sums"][:, :kept]}, (witness[:dim], witness[dim:-1], witness[-1])


def examine(
    course: Course, stage: Stage, when: Array, strong: Oracle, sigmas: Array, points: Array, values: Array
) -> dict[str, Array]:
    """What a search that owes nothing to the atlas makes of some of round `when`'s solves."""
    objective, round_loss = course.followed(course.advanced(stage, when)), course.round_loss(when)
    better, least = _solved(strong, objective, sigmas, course.key, jnp.arange(len(values)))
    played, improved = (one_round(round_loss.loss, part, round_loss.z) for part in (points, better))
    gaps = gap_between(values, least)
    return {
        "gaps": gaps,
        "shifts": jnp.where(gaps > 0, played - improved, 0),
        "norms": jnp.abs(sigmas).sum(0),
    }


def _solved(
    oracle: Oracle, objective: Objective, sigmas: Array, key: Array, lanes: Array
) -> tuple[Array, Array]:
    def solve(sigma: Array, lane: Array) -> tuple[Array, Array]:
        found = oracle.solve(objective, sigma, jax.random.fold_in(key, lane))
        return objective.domain.flatten(found.point), found.value

    return jax.vmap(solve, (1, 0), (1, 0))(sigmas, lanes)


def _net_levels(key: Array, t: Array, lanes: Array, net: Array, size: Array) -> Array:
    """The net with a fresh digital shift for each round and replicate, dealt to the lanes in a fresh order.

    So each lane on its own is a true seed: its draws are uniform and independent.
    """
    places = lanes // size * (len(net) + 2) + jnp.arange(len(net) + 2)[:, None]
    words = random_words(key, t, places)
    dealt = ((words[0] | 1) * lanes.astype(jnp.uint32) + words[1]) & (size - 1).astype(jnp.uint32)
    return as_levels(net[:, dealt] ^ words[2:])


def _along_with_atlas(
    course: Course,
    start: Stage,
    end: Array,
    net: Array,
    visit: Callable[[Carry, Stage, RoundLoss, Atlas], Carry],
    carry: Carry,
) -> Carry:
    """`course.along`, with an atlas that is built from the past alone and is the same for all lanes."""
    domain, key = course.setting.domain, lane_key(course.key, _CHARTS)
    draws = course.learner.noise.quantile(as_levels(net[:, : atlas_size(domain.dim)]))

    def charting(both: tuple[Array, Carry], stage: Stage, round_loss: RoundLoss) -> tuple[Array, Carry]:
        objective, t = course.followed(stage), stage.past.rounds
        sweeps = jnp.where(t == start.past.rounds, _FIRST_SWEEPS, t % (1 + objective.rounds // _STALE) == 0)

        def sweep(number: Array, minimisers: Array) -> Array:
            own = jax.random.fold_in(key, t * _FIRST_SWEEPS + number)
            return Atlas.of(objective, minimisers).charted(objective, stage.sigmas(draws), own)

        minimisers = lax.fori_loop(0, sweeps, sweep, both[0])
        return minimisers, visit(both[1], stage, round_loss, Atlas.of(objective, minimisers))

    return course.along(start, end, charting, (domain.sample(key, draws.shape[1]), carry))[1][1]


def atlas_size(dim: int) -> int:
    return 64 if dim <= 3 else 256
