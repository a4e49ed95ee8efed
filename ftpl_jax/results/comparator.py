"""The best fixed action in hindsight, for the whole sequence and for its prefixes."""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax.components import PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.cumulative.compensated import RunningSum
from ftpl_jax.engine.rounds import checkpoints, first_time
from ftpl_jax.learners import Learner
from ftpl_jax.oracles import MultiStart, Oracle
from ftpl_jax.problem import Problem


class Search(NamedTuple):
    """How the comparator is looked for."""

    empty: History
    final: Oracle
    earlier: Oracle | None  # for the other checkpoints, if they get a lighter search

    @classmethod
    def against(cls, problem: Problem, learners: Iterable[Learner], oracle: Oracle | None) -> "Search":
        """A search far stronger than any of the learners', unless the user chose `oracle`."""
        shared = problem.adversary.one_sequence
        empty = History.empty(problem, candidates=16384 if shared else 4096)
        if oracle is not None:
            return cls(empty, oracle, None)
        theirs = [MultiStart(), *(getattr(learner, "oracle", None) for learner in learners)]
        starts, steps, polish = np.max(
            [(rival.starts, rival.steps, rival.polish) for rival in theirs if isinstance(rival, MultiStart)],
            axis=0,
        ).tolist()
        final = MultiStart(
            min(16 * starts, 120 + 4 * starts) if shared else 8 * starts, 4 * steps, 10 * polish
        )
        # With a comparator per seed, 32 full searches would cost far more than the run.
        return cls(empty, final, None if shared else MultiStart(2 * starts, 2 * steps, 2 * polish))


class Hindsight(NamedTuple):
    """At each checkpoint, the best point found and its cumulative loss."""

    points: Array
    losses: RunningSum
    bad_loss: Array  # the first t whose loss is not finite somewhere inside the domain, or the horizon


def hindsight(search: Search, sequence: PyTree, key: Array) -> Hindsight:
    loss, rounds = search.empty.terms.loss, search.empty.terms.room
    marks = checkpoints(rounds)

    def data(t: Array) -> PyTree:
        return jax.tree.map(lambda leaf: leaf[t], sequence)

    def replay(t: Array, carry: tuple[History, Array]) -> tuple[History, Array]:
        past = carry[0].add(data(t))
        # Only generic points count: a barrier at the edge or a hole at the centre is no fault until it is played.
        inside = past.pool_sums.total[1 : past.spread]
        return past, first_time(carry[1], t, ~jnp.isfinite(inside).all())

    def best_point(oracle: Oracle, past: History) -> Array:
        return loss.domain.flatten(oracle.solve(past, None, key).point)

    def up_to(carry: tuple[History, Array], end: Array) -> tuple[tuple[History, Array], Array]:
        carry = lax.fori_loop(carry[0].rounds, end, replay, carry)
        return carry, best_point(search.earlier or search.final, carry[0])

    (past, bad_loss), points = lax.scan(up_to, (search.empty, jnp.asarray(rounds)), marks.astype(np.int32))
    if search.earlier is not None:
        points = points.at[-1].set(best_point(search.final, past))

    # The search's own values are good to a few digits in the last place. These are summed as a learner's are.
    def score(t: Array, carry: tuple[RunningSum, Array]) -> tuple[RunningSum, Array]:
        sums = carry[0].add(jnp.where(t < marks, jax.vmap(loss.at_vector, (0, None))(points, data(t)), 0))
        return sums, first_time(carry[1], t, (jnp.isfinite(points).all(1) & ~jnp.isfinite(sums.total)).any())

    return Hindsight(points, *lax.fori_loop(0, rounds, score, (RunningSum.zeros(marks.shape), bad_loss)))
