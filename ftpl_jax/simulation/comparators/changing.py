"""The least loss of actions that may change: every round, or a few times."""

import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax._core import memory
from ftpl_jax._core.components import PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.oracles import MultiStart, Oracle
from ftpl_jax.oracles.descent import finite_or_worst
from ftpl_jax.oracles.exhaustive import Exact
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.setting import Setting

_SEARCH = MultiStart(starts=16, steps=24, polish=200, warm=True)
_CANDIDATES = 512  # of each kind: spread over the domain, and best in one round
_COARSE_CUTS = 12
_FINE_CUTS = 48
_MOST_REPLAYED = 2**23  # rounds times the square of the cuts
_NATURAL_CUTS = 12
_VARIED_BUDGETS = 8
_NUDGES = np.array([(*ends, 0) for ends in itertools.product((-1, 0, 1), repeat=2) if any(ends)], np.int32)
_PASSES = 5
_ROUNDS_AT_ONCE = 16
_BYTES_PER_PAIR = 128  # of levels, in the segments and the costs


def switch_budgets(switches: int, rounds: int) -> np.ndarray:
    """The numbers of changes to measure. T - 1 are all that anyone can use."""
    levels = min(switches + 1, rounds)
    # Each level has a cost for every column of a pool that grows with the levels, and a record of each round.
    memory.check(levels * (_BYTES_PER_PAIR * levels + 8 * rounds), f"switches={switches}", "ask for fewer")
    return np.arange(levels)


def least_changing(
    setting: Setting, key: Array, budgets: Array, sequence: PyTree, cuts: int = _COARSE_CUTS
) -> tuple[Array, Array]:
    """The sum of each round's least loss, and the least total loss with at most 0, 1, ..., k changes.

    Dynamic programming over a pool of actions places the changes, and a search then finds the best action
    between each two. Its finds join the pool, and the changes are placed again. On a `Finite` set this is
    exact. Elsewhere every loss reported is one that some actions attain, so the true least can only be lower.

    Args:
        setting: The problem's setting.
        key: For the searches.
        budgets: `arange(k + 1)`.
        sequence: One seed's data, with the rounds in front.
        cuts: The pool starts with the best action between each two of so many evenly spaced rounds.
    """
    domain = setting.domain
    rounds = setting.rounds
    levels = min(len(budgets), rounds)  # T - 1 changes are all that anyone can use
    own_points, own_losses = _each_round(setting, key, sequence)
    empty = History.empty(setting, _CANDIDATES)
    if (listed := domain.listed_actions) is not None:
        fixed = jnp.asarray(listed, float)
    else:
        fixed = jnp.hstack([empty.candidates()[0], own_points[:: -(-rounds // _CANDIDATES)].T])

    # A segment is its first round, the round after its last, and a column of the pool to start from.
    stock = _first_segments(rounds, cuts)
    paths = min(max(levels, _NATURAL_CUTS + 1), rounds)
    varied = min(levels, _VARIED_BUDGETS) if cuts > _COARSE_CUTS else 0
    most_runs = math.comb(_NATURAL_CUTS + 2, 2)
    room = max(len(stock), levels**2 + most_runs + len(_NUDGES) * varied**2)
    blank = jnp.tile(domain.middle[:, None], len(stock) + 4 * levels)

    def improve(state: _Pass, number: Array) -> tuple[_Pass, Array]:
        pool, filled, segments = state
        # Budgets share most of their segments. Negated, the rows that pad them sort last.
        distinct, places = jnp.unique(-segments, return_inverse=True, axis=0, size=room, fill_value=0)
        finds, losses = _searched(empty, key, sequence, -distinct, pool, blank)
        totals = losses[places.ravel()[: levels**2]].reshape(levels, levels).sum(1)
        pool = lax.dynamic_update_slice_in_dim(pool, finds, filled, 1)
        filled += jnp.sum(distinct[:, 1] < 0, dtype=jnp.int32)
        best = _best_segments(setting, sequence, pool, paths)
        runs = jnp.where(number == 0, _runs(best[min(_NATURAL_CUTS, paths - 1), : _NATURAL_CUTS + 1]), 0)
        nearby = _neighbours(best[:varied, :varied], jnp.maximum(rounds // cuts >> number, 1), rounds)
        segments = jnp.vstack([best[:levels, :levels].reshape(-1, 3), runs, nearby])
        return _Pass(pool, filled, _padded(segments, room)), totals

    pool = jnp.hstack([fixed, blank, blank, blank[:, : most_runs + 4 * levels + 16 * varied**2]])
    start = _Pass(pool, jnp.int32(fixed.shape[1]), _padded(jnp.asarray(stock, jnp.int32), room))
    # The first pass only stocks the pool.
    totals = lax.scan(improve, start, jnp.arange(_PASSES))[1][1:].min(0)
    return own_losses.sum(), lax.cummin(totals)[jnp.minimum(budgets, levels - 1)]


def least_changing_once(
    setting: Setting, key: Array, budgets: Array, sequence: PyTree
) -> tuple[Array, Array]:
    """`least_changing` with a far larger pool, which one sequence that all seeds share can afford."""
    is_exact = setting.domain.listed_actions is not None
    cuts = 0 if is_exact else min(_FINE_CUTS, math.isqrt(_MOST_REPLAYED // setting.rounds))
    return least_changing(setting, key, budgets, sequence, max(cuts, _COARSE_CUTS))


class _Pass(NamedTuple):
    """What one pass of `least_changing` hands to the next."""

    pool: Array  # actions, as columns
    filled: Array  # how many of its columns are in use
    segments: Array  # those to search next


def _search(domain: Domain) -> Oracle:
    return Exact() if domain.is_solved_exactly else _SEARCH


def _each_round(setting: Setting, key: Array, sequence: PyTree) -> tuple[Array, Array]:
    empty = History.empty(setting._with(rounds=1), _CANDIDATES)
    domain = setting.domain

    def best(z: PyTree) -> tuple[Array, Array]:
        found = _search(domain).solve(empty.add(z), None, key)
        return domain.flatten(found.point), found.value

    # Whole batches, since a remainder would compile the search a second time.
    numbers = np.minimum(np.arange(setting.rounds + -setting.rounds % _ROUNDS_AT_ONCE), setting.rounds - 1)
    padded = jax.tree.map(lambda leaf: leaf[numbers], sequence)
    points, losses = lax.map(best, padded, batch_size=_ROUNDS_AT_ONCE)
    return points[: setting.rounds], losses[: setting.rounds]


def _first_segments(rounds: int, coarse_cuts: int) -> np.ndarray:
    """Every stretch between two coarse cuts of the horizon, and between neighbouring fine ones."""
    coarse, fine = (np.arange(cuts + 1) * rounds // cuts for cuts in (coarse_cuts, _FINE_CUTS))
    spans = {*itertools.combinations(coarse, 2), *itertools.pairwise(fine)}
    return np.array([(first, end, 0) for first, end in sorted(spans) if first < end])


def _runs(path: Array) -> Array:
    """A path with many changes shows where the data changes. Any run of its segments may serve a budget."""
    later, earlier = np.triu_indices(len(path))  # a path lists its segments from the last
    return jnp.where(path[earlier, 1:2] > 0, path[later].at[:, 0].set(path[earlier, 0]), 0)


def _neighbours(paths: Array, stride: Array, rounds: int) -> Array:
    """The segments with their ends moved. A segment's own best action would hold its ends in place."""
    moved = (paths.reshape(-1, 1, 3) + stride * _NUDGES).reshape(-1, 3)
    first = moved[:, :1]
    end = moved[:, 1:2]
    return jnp.where((first >= 0) & (first < end) & (end <= rounds), moved, 0)


def _padded(segments: Array, room: int) -> Array:
    return jnp.pad(segments, ((0, room - len(segments)), (0, 0)))


def _searched(
    empty: History, key: Array, sequence: PyTree, segments: Array, pool: Array, finds: Array
) -> tuple[Array, Array]:
    """The best actions of as many segments as `finds` has columns, and every segment's least loss."""

    def replay(t: Array, past: History) -> History:
        return past.add(jax.tree.map(lambda leaf: leaf[t], sequence))

    def search(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        first, end, column = segments[number]
        finds, losses = carry
        found = _search(empty.domain).solve_from(
            pool[:, column], lax.fori_loop(first, end, replay, empty), None, key
        )
        point = empty.domain.flatten(found.point)
        return finds.at[:, number % finds.shape[1]].set(point), losses.at[number].set(found.value)

    return lax.fori_loop(0, jnp.sum(segments[:, 1] > 0), search, (finds, jnp.zeros(len(segments))))


def _best_segments(setting: Setting, sequence: PyTree, pool: Array, levels: int) -> Array:
    """Each budget's best path through the pool, as segments: `[levels, levels, 3]`, padded with 0."""

    def forward(
        carry: tuple[Array, Array], inputs: tuple[Array, PyTree]
    ) -> tuple[tuple[Array, Array], PyTree]:
        # These are of the best path with so many changes that ends on each column.
        costs, firsts = carry
        t, z = inputs
        by_changing = jnp.concatenate([jnp.full(1, jnp.inf), costs[:-1].min(1)])[:, None]
        firsts = jnp.where(by_changing < costs, t, firsts)
        costs = jnp.minimum(costs, by_changing) + finite_or_worst(one_round(setting.loss, pool, z))
        columns = costs.argmin(1).astype(jnp.int32)
        # Only differences matter, so the least cost is taken off to keep their digits.
        return (costs - costs[-1].min(), firsts), (firsts[jnp.arange(levels), columns], columns)

    shape = (levels, pool.shape[1])
    numbers = jnp.arange(setting.rounds, dtype=jnp.int32)
    start = jnp.zeros(shape), jnp.zeros(shape, jnp.int32)
    _, (firsts, columns) = lax.scan(forward, start, (numbers, sequence))

    def backward(ends: Array, used: Array) -> tuple[Array, Array]:
        at = ends - 1, jnp.maximum(jnp.arange(levels) - used, 0)
        segments = jnp.where(ends > 0, jnp.stack([firsts[at], ends, columns[at]]), 0)
        return segments[0], segments.T

    _, paths = lax.scan(backward, jnp.full(levels, setting.rounds, jnp.int32), jnp.arange(levels))
    return paths.swapaxes(0, 1)
