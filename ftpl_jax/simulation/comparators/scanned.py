"""The comparator as one scan over a sequence: for each seed's own, or with an oracle that the user chose."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._core.components import PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.oracles import BranchAndBound, Minimum, Oracle
from ftpl_jax.oracles.branch_and_bound import trusted_bound
from ftpl_jax.oracles.proof import unless_contradicted
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.faults import first_time
from ftpl_jax.problems.setting import checkpoints
from ftpl_jax.runtime.chunk_store import Rows


class Hindsight(NamedTuple):
    """The best point found at each checkpoint, and its cumulative loss."""

    points: Array  # a row for each checkpoint
    losses: RunningSum
    lower_bound: Array | None  # proved, for the whole sequence
    bad_loss: Array  # the first t whose loss is not finite somewhere inside the domain, or the horizon


class _Replay(NamedTuple):
    """The rounds replayed so far, and the first of them whose loss was not finite."""

    past: History
    bad_loss: Array


def as_rows(domain: Domain, found: Hindsight) -> Rows:
    losses = found.losses.on_host()
    rows = {
        "best_point": np.asarray(found.points)[..., -1, :],
        "best_losses": losses,
        "bad_loss": np.asarray(found.bad_loss),
    }
    if found.lower_bound is not None:
        rows["lower_bound"] = trusted_bound(domain, found.lower_bound, losses[..., -1])
    return rows


def hindsight(
    empty: History,
    earlier: Oracle,
    final: Oracle,
    prover: BranchAndBound | None,
    key: Array,
    sequence: PyTree,
) -> Hindsight:
    """Search each checkpoint's prefix with `earlier`, and the whole sequence with `final`."""
    loss = empty.terms.source
    rounds = len(jax.tree.leaves(sequence)[0])
    marks = checkpoints(rounds)

    def data(t: Array) -> PyTree:
        return jax.tree.map(lambda leaf: leaf[t], sequence)

    def add_round(t: Array, replay: _Replay) -> _Replay:
        past = replay.past.add(data(t))
        # A barrier at the edge or a hole at the centre is no fault until it is played.
        return _Replay(past, first_time(replay.bad_loss, t, ~past.is_finite))

    def up_to(carry: tuple[_Replay, Array], end: Array) -> tuple[tuple[_Replay, Array], Minimum]:
        replay, last_point = carry
        replay = lax.fori_loop(replay.past.rounds, end, add_round, replay)
        oracle = jax.tree.map(lambda last, other: jnp.where(end == rounds, last, other), final, earlier)
        found = oracle.solve_from(last_point, replay.past, None, key)
        return (replay, loss.domain.flatten(found.point).astype(last_point.dtype)), found

    start = (_Replay(empty, jnp.asarray(rounds)), loss.domain.middle)
    (whole, _), found = lax.scan(up_to, start, jnp.asarray(marks, jnp.int32))
    last = jax.tree.map(lambda part: part[-1], found)
    if prover:
        last = prover.prove(whole.past, None, last)
        last = last._replace(lower_bound=unless_contradicted(last.lower_bound))
    points = jax.vmap(loss.domain.flatten)(found.point).at[-1].set(loss.domain.flatten(last.point))

    points = loss.domain.project(points.T).T  # a start that no step improved on may be outside by rounding

    # The search's own values are off in their last digits, so the points are scored as a learner's are.
    # Each is scored on every prefix: what one checkpoint's search missed, another's may have found.
    def score(t: Array, sums: RunningSum) -> RunningSum:
        return sums.add(jax.vmap(loss.at_vector, (0, None))(points, data(t)))

    def least(sums: RunningSum, span: Array) -> tuple[RunningSum, PyTree]:
        sums = lax.fori_loop(span[0], span[1], score, sums)
        best = jnp.nanargmin(sums.total - jnp.nanmin(sums.total) + sums.residue)
        return sums, (points[best], RunningSum(sums.total[best], sums.residue[best]))

    spans = jnp.asarray(np.c_[np.r_[0, marks[:-1]], marks])
    best_points, losses = lax.scan(least, RunningSum.zeros(marks.shape), spans)[1]
    # A search that ends on a loss of minus infinity leaves no finite comparator.
    unscored = jnp.min(marks - 1, where=~jnp.isfinite(losses.total), initial=rounds)
    return Hindsight(best_points, losses, last.lower_bound, jnp.minimum(whole.bad_loss, unscored))
