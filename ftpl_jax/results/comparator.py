"""The best fixed action in hindsight, for the whole sequence and for its prefixes."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax.compiler import tuned_jit
from ftpl_jax.components import PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.cumulative.compensated import RunningSum
from ftpl_jax.domains import Finite
from ftpl_jax.engine.chunks import Batched
from ftpl_jax.engine.ledger import Rows
from ftpl_jax.engine.rounds import checkpoints, draw_sequence, first_time
from ftpl_jax.engine.streams import pilot_key
from ftpl_jax.learners import Leader, Learner
from ftpl_jax.oracles import BranchAndBound, Minimum, MultiStart, Oracle
from ftpl_jax.oracles.branch_and_bound import trusted_bound
from ftpl_jax.oracles.certify import Proof, affordable_proof
from ftpl_jax.oracles.multistart import default_oracle, stronger_than
from ftpl_jax.oracles.oracle_code import oracle_fingerprint
from ftpl_jax.problem import Problem
from ftpl_jax.results.changing import least_changing, switch_budgets

_CPU_WIDTH, _ACCELERATOR_WIDTH = 16, 1024  # sequences in a batch


class Hindsight(NamedTuple):
    """The best point found for the whole sequence, and the least cumulative loss found at each checkpoint."""

    point: Array
    losses: RunningSum
    lower_bound: Array | None  # proved, for the whole sequence
    bad_loss: Array  # the first t whose loss is not finite somewhere inside the domain, or the horizon


class Comparator:
    """A search far stronger than any of the learners', unless the user chose `oracle`.

    Its results are arrays by name: `best_point`, `best_losses` at the checkpoints, `bad_loss`, and where
    there are any, `lower_bound`, `dynamic_loss` and `switching_losses`.

    Attributes:
        proof: How its lower bound is proved, or why none is.
        sequence: The data, where all seeds meet one sequence.
        shared: Its result for that sequence, and otherwise None.
    """

    def __init__(
        self,
        problem: Problem,
        learners: Iterable[Learner],
        oracle: Oracle | None,
        key: Array,
        switches: int | None = None,
    ) -> None:
        problem = problem._with_code(oracle_fingerprint(problem, oracle))
        one_sequence, dim = problem.adversary.one_sequence, problem.domain.dim
        self.oracle, earlier = (oracle, oracle) if oracle else _default_searches(learners, one_sequence, dim)
        self._setting = problem.setting
        self._budgets = None if switches is None else switch_budgets(switches, problem.rounds)
        wide = one_sequence and problem.rounds <= 2**16 and dim > 1 and not isinstance(problem.domain, Finite)
        # A pool per seed is dear. Two dimensions need no more, and in many no pool is dense.
        empty = History.empty(problem, 16384 if wide else 4096 if one_sequence or 2 < dim < 8 else 1024)
        prover, self.proof = (
            Proof(None, "left to the comparator that was given")
            if oracle
            else affordable_proof(empty, problem.rounds, problem.lipschitz, per_seed=not one_sequence)
        )
        self._arguments = (empty, earlier, self.oracle, prover, pilot_key(key))
        self.sequence: PyTree = None
        self.shared: Rows | None = None
        if one_sequence:
            compiled = partial(tuned_jit, platform=jax.default_backend())
            self.sequence = compiled(draw_sequence)(problem, key, 0)
            found = compiled(_hindsight)(*self._arguments, self.sequence)
            changing = None if switches is None else compiled(least_changing)(*self._changing, self.sequence)
            self.shared = _as_rows(*jax.device_get((found, changing)))

    def of_seeds(self, sequences: PyTree, device: Any = None) -> Rows:
        """The results for a batch of seeds, given their own sequences."""
        changing = None if self._budgets is None else self._batched_changing(sequences, device)
        return _as_rows(self._batched_hindsight(sequences, device), changing)

    @property
    def _changing(self) -> tuple[Any, ...]:
        return self._setting, self._arguments[-1], self._budgets

    @cached_property
    def _batched_hindsight(self) -> Batched:
        return self._batched(_hindsight, self._arguments)

    @cached_property
    def _batched_changing(self) -> Batched:
        return self._batched(least_changing, self._changing)

    def _batched(self, function: Callable[..., PyTree], arguments: tuple[Any, ...]) -> Batched:
        rounds, shapes = self._setting.rounds, self._setting.z_shapes
        row = jax.tree.map(lambda z: jax.ShapeDtypeStruct((rounds, *z.shape), z.dtype), shapes)
        width = _CPU_WIDTH if jax.default_backend() == "cpu" else _ACCELERATOR_WIDTH
        return Batched(function, arguments, width, row)


def _as_rows(found: Hindsight, changing: tuple[np.ndarray, np.ndarray] | None) -> Rows:
    losses = found.losses.on_host()
    rows = {
        "best_point": np.asarray(found.point),
        "best_losses": losses,
        "bad_loss": np.asarray(found.bad_loss),
    }
    if found.lower_bound is not None:
        rows["lower_bound"] = trusted_bound(found.lower_bound, losses[..., -1])
    if changing is not None:
        # An action that changes less often is also one that may change more often.
        switching = np.minimum.accumulate(np.minimum(changing[1], losses[..., -1:]), -1)
        rows |= {"switching_losses": switching, "dynamic_loss": np.minimum(changing[0], switching[..., -1])}
    return rows


def _default_searches(
    learners: Iterable[Learner], one_sequence: bool, dim: int
) -> tuple[MultiStart, MultiStart]:
    """The search for the whole sequence, and that for its prefixes."""
    rivals = [default_oracle(), *(learner.search for learner in learners if isinstance(learner, Leader))]
    strong = max(map(stronger_than, rivals), key=lambda oracle: oracle.evaluations)
    starts = strong.starts * strong.passes
    # With a comparator per seed, searches as wide as the shared one would cost far more than the run.
    # A line needs few starts, and is searched again by the proof.
    width = 128 if one_sequence and dim > 1 else 16
    final = MultiStart(width, 2 * strong.steps, 5 * strong.polish, passes=starts // 16)
    return final, final._with(passes=-(-starts // 128))


def _hindsight(
    empty: History,
    earlier: Oracle,
    final: Oracle,
    prover: BranchAndBound | None,
    key: Array,
    sequence: PyTree,
) -> Hindsight:
    loss, rounds = empty.terms.source, len(jax.tree.leaves(sequence)[0])
    marks = checkpoints(rounds)

    def data(t: Array) -> PyTree:
        return jax.tree.map(lambda leaf: leaf[t], sequence)

    def replay(t: Array, carry: tuple[History, Array]) -> tuple[History, Array]:
        past = carry[0].add(data(t))
        # A barrier at the edge or a hole at the centre is no fault until it is played.
        return past, first_time(carry[1], t, ~past.is_finite)

    def up_to(carry: tuple[History, Array], end: Array) -> tuple[tuple[History, Array], Minimum]:
        carry = lax.fori_loop(carry[0].rounds, end, replay, carry)
        oracle = jax.tree.map(lambda last, other: jnp.where(end == rounds, last, other), final, earlier)
        return carry, oracle.solve(carry[0], None, key)

    (past, bad_loss), found = lax.scan(up_to, (empty, jnp.asarray(rounds)), jnp.asarray(marks, jnp.int32))
    last = jax.tree.map(lambda part: part[-1], found)
    last = prover.prove(past, None, last) if prover else last
    points = jax.vmap(loss.domain.flatten)(found.point).at[-1].set(loss.domain.flatten(last.point))

    # The search's own values are off in their last digits, so the points are scored as a learner's are.
    # Each is scored on every prefix: what one checkpoint's search missed, another's may have found.
    def score(t: Array, sums: RunningSum) -> RunningSum:
        return sums.add(jax.vmap(loss.at_vector, (0, None))(points, data(t)))

    def least(sums: RunningSum, span: Array) -> tuple[RunningSum, PyTree]:
        sums = lax.fori_loop(span[0], span[1], score, sums)
        best = jnp.nanargmin(sums.total - jnp.nanmin(sums.total) + sums.residue)
        return sums, (points[best], RunningSum(sums.total[best], sums.residue[best]))

    spans = np.c_[np.r_[0, marks[:-1]], marks]
    best_points, losses = lax.scan(least, RunningSum.zeros(marks.shape), spans)[1]
    # A search that ends on a loss of minus infinity leaves no finite comparator.
    unscored = jnp.min(marks - 1, where=~jnp.isfinite(losses.total), initial=rounds)
    return Hindsight(best_points[-1], losses, last.lower_bound, jnp.minimum(bad_loss, unscored))
