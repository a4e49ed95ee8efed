"""The best fixed action in hindsight, for the whole sequence and for its prefixes."""

import copy
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jax import Array

from ftpl_jax._core.components import PyTree, is_foreign
from ftpl_jax._jax.compiler import tuned_jit
from ftpl_jax._jax.promotion import can_promote
from ftpl_jax.cumulative import History
from ftpl_jax.cumulative.sequence import SharedSequence
from ftpl_jax.learners import Leader, Learner
from ftpl_jax.learners.base import innermost
from ftpl_jax.oracles import MultiStart, Oracle
from ftpl_jax.oracles.dense import DenseStart
from ftpl_jax.oracles.difficulty import Difficulty, oracle_fingerprint, stronger_multistart
from ftpl_jax.oracles.evolution import NARROW, WIDE, Evolving, generations
from ftpl_jax.oracles.exhaustive import Exact
from ftpl_jax.oracles.proof import Proof, affordable_proof
from ftpl_jax.oracles.roughness import Roughness, largest_range
from ftpl_jax.problems.drawing import drawn_rows
from ftpl_jax.problems.faults import raise_first_fault
from ftpl_jax.problems.problem import Problem
from ftpl_jax.runtime.chunk_store import Rows
from ftpl_jax.runtime.streams import pilot_key
from ftpl_jax.runtime.workers import Batched
from ftpl_jax.simulation.comparators.changing import least_changing, least_changing_once, switch_budgets
from ftpl_jax.simulation.comparators.fine_proof import fine_lower_bound
from ftpl_jax.simulation.comparators.round_leaders import round_leaders
from ftpl_jax.simulation.comparators.scanned import as_rows, hindsight
from ftpl_jax.simulation.comparators.shared import SharedComparator
from ftpl_jax.simulation.rounding import Rounding

_CPU_WIDTH = 16  # sequences in a batch
_ACCELERATOR_WIDTH = 1024  # the same on an accelerator
_WIDE_BRACKET = 0.02  # of the regret
_ROUNDINGS = 256  # units in the last place; a wider bracket is due to the proof's budget, not to rounding


class Comparator:
    """A search far stronger than any of the learners', unless the user chose `oracle`.

    Its results are arrays by name: `best_point`, `best_losses` at the checkpoints, and where there are any,
    `lower_bound`, `dynamic_loss` and `switching_losses`.

    Attributes:
        search: What it searches with, in words.
        proof: How its lower bound is proved, or why none is.
        shared: Its results where all seeds meet one sequence, and otherwise None.
    """

    def __init__(
        self,
        problem: Problem,
        learners: Iterable[Learner],
        oracle: Oracle | None,
        key: Array,
        switches: int | None = None,
    ) -> None:
        self._problem = problem._with_code(oracle_fingerprint(problem, oracle))
        self._key = key
        self._budgets = None if switches is None else switch_budgets(switches, problem.rounds)
        self._learners_oracles = _oracles_of(learners)
        self._given = oracle
        self._default: SharedComparator | None = None
        self.shared: Rows | None = None
        if problem.adversary.one_sequence and oracle is None and not problem.domain.is_solved_exactly:
            self._search_by_default()
        else:
            self._prepare_scan(self._learners_oracles, oracle)
        if problem.adversary.one_sequence:
            self._finish_shared()

    @cached_property
    def sequence(self) -> SharedSequence:
        """The data that all seeds meet; or where each has its own, a sample that none meets."""
        problem = self._problem
        key = self._key if problem.adversary.one_sequence else pilot_key(self._key)
        return SharedSequence(problem.setting, drawn_rows(problem, key))

    @cached_property
    def roughness(self) -> Roughness:
        return Roughness(self.sequence)

    @cached_property
    def rounding(self) -> Rounding:
        return Rounding(self.sequence)

    @cached_property
    def sampled_range(self) -> float:
        """The most that one round's loss was seen to vary over the domain."""
        return largest_range(self.sequence)

    @cached_property
    def difficulty(self) -> Difficulty:
        problem = self._problem
        shared = self._problem.adversary.one_sequence
        if problem.domain.is_solved_exactly:
            return Difficulty(problem.domain, problem.rounds, False, shared)
        starts = round_leaders(self.roughness) if shared else None
        return Difficulty(
            problem.domain, problem.rounds, self.roughness.rough, shared, starts, self.roughness.jumps
        )

    def beside(self, half_width: float, total_loss: float = np.inf) -> Rows:
        """`shared`, proved until its bracket is small beside an interval of this half-width.

        If rounding keeps it wide beside the regret of a learner with this loss, it is proved in float64.
        """
        assert self.shared is not None
        if self._default is None:
            return self.shared
        rows = self._rescored(self._default.beside(half_width))
        least = rows["best_losses"][-1]
        bracket = least - rows.get("lower_bound", least)
        if max(half_width, _WIDE_BRACKET * abs(total_loss - least)) < bracket < _ROUNDINGS * self._last_place:
            rows["lower_bound"] = np.clip(self._fine_lower_bound, rows["lower_bound"], least)
        return _with_changing(rows, self._shared_changing)

    @property
    def _last_place(self) -> float:
        """What float32 resolves of the least loss; or 0 if float64 is in force, or could not take over."""
        if not can_promote() or is_foreign(self._problem.domain):
            return 0.0
        assert self.shared is not None
        return self.rounding.resolution[-1] + np.finfo(np.float32).eps * abs(self.shared["best_losses"][-1])

    @cached_property
    def _fine_lower_bound(self) -> float:
        assert self.shared is not None
        least = self.shared["best_losses"][-1]
        return fine_lower_bound(self.sequence, self.shared["best_point"], least, self._last_place / 16)

    def ahead_of(self, learner: Learner) -> Comparator:
        """This comparator, made stronger than the oracle that a pilot chose for `learner`.

        Only the lighter search of each seed's own sequence needs that.
        """
        if self.shared:
            return self
        stronger = copy.copy(self)
        vars(stronger).pop("_batched_hindsight", None)
        stronger._prepare_scan([*self._learners_oracles, *_oracles_of([learner])], self._given)
        return stronger

    def least_losses(self, sequences: PyTree) -> np.ndarray:
        """The best action's total loss on each of a batch of seeds' sequences."""
        return (self.shared or self.of_seeds(sequences))["best_losses"][..., -1]

    def of_seeds(self, sequences: PyTree, device: Any = None) -> Rows:
        """The results for a batch of seeds, given their own sequences. Also each one's `bad_loss`."""
        changing = None if self._budgets is None else self._batched_changing(sequences, device)
        return _with_changing(
            as_rows(self._problem.domain, self._batched_hindsight(sequences, device)), changing
        )

    def _search_by_default(self) -> None:
        strong = _strongest(map(stronger_multistart, [MultiStart(), *self._learners_oracles]))
        starts = 8 * strong.starts * strong.passes
        self._default = SharedComparator(self.roughness, starts, self._problem.lipschitz)
        self._default.solve()
        self.search = str(self._default)
        self.proof = self._default.proof
        self.shared = self._default.rows

    def _prepare_scan(self, learners_oracles: list[Oracle], given: Oracle | None) -> None:
        problem = self._problem
        one_sequence = self._problem.adversary.one_sequence
        dim = problem.domain.dim
        final, earlier = (given, given) if given else _default_searches(self.difficulty, learners_oracles)
        # A pool for each seed is costly. A small one is enough in 2 dimensions, and from 8 none is dense.
        pool = 4096 if one_sequence or 2 < dim < 8 else 1024
        if one_sequence and given and problem.rounds <= 2**16 and dim > 1:
            pool = 16384
        empty = History.empty(problem, max(pool, final.pool_size))
        if given:
            proof = Proof(None, "left to the comparator that was given")
        else:
            proof = affordable_proof(
                empty, problem.rounds, problem.lipschitz, lambda: self.sequence, per_seed=not one_sequence
            )
        prover, self.proof = proof
        self.search = str(final)
        self._arguments = (empty, earlier, final, prover, pilot_key(self._key))

    def _finish_shared(self) -> None:
        compiled = partial(tuned_jit, platform=jax.default_backend())
        rows = self.sequence.rows
        if self.shared is None:
            found = jax.device_get(compiled(hindsight)(*self._arguments, rows))
            self.shared = as_rows(self._problem.domain, found) | {"points": found.points.T}
            raise_first_fault(self._problem.rounds, 0, bad_in_domain=self.shared.pop("bad_loss"))
            if not self._problem.domain.is_solved_exactly:
                self.roughness.look_near(self.shared["best_point"])
        self._shared_changing = None
        if self._budgets is not None:
            self._shared_changing = jax.device_get(
                compiled(least_changing_once)(*self._changing_arguments, rows)
            )
        self.shared = _with_changing(self._rescored(self.shared), self._shared_changing)

    def _rescored(self, rows: Rows) -> Rows:
        """`rows` scored again in float64, since a search in float32 favours points with lucky rounding."""
        self.rounding.look_near(rows["best_point"])
        least = self.rounding.cumulative_losses(rows["points"]).min(1)
        rows = {name: values for name, values in rows.items() if name != "points"} | {"best_losses": least}
        if "lower_bound" in rows:
            rows["lower_bound"] = np.minimum(rows["lower_bound"], least[-1])
        return rows

    @property
    def _changing_arguments(self) -> tuple[Any, ...]:
        return self._problem.setting, pilot_key(self._key), self._budgets

    @cached_property
    def _batched_hindsight(self) -> Batched:
        return self._batched(hindsight, self._arguments)

    @cached_property
    def _batched_changing(self) -> Batched:
        return self._batched(least_changing, self._changing_arguments)

    def _batched(self, function: Callable[..., PyTree], arguments: tuple[Any, ...]) -> Batched:
        rounds = self._problem.rounds
        shapes = self._problem.z_shapes
        row = jax.tree.map(lambda z: jax.ShapeDtypeStruct((rounds, *z.shape), z.dtype), shapes)
        width = _CPU_WIDTH if jax.default_backend() == "cpu" else _ACCELERATOR_WIDTH
        return Batched(function, arguments, width, row)


def _oracles_of(learners: Iterable[Learner]) -> list[Oracle]:
    return [leader.search for leader in map(innermost, learners) if isinstance(leader, Leader)]


def _with_changing(rows: Rows, changing: tuple[np.ndarray, np.ndarray] | None) -> Rows:
    if changing is None:
        return rows
    dynamic, switching = changing
    # Whatever is possible with fewer changes is possible with more.
    switching = np.minimum.accumulate(np.minimum(switching, rows["best_losses"][..., -1:]), -1)
    return rows | {"switching_losses": switching, "dynamic_loss": np.minimum(dynamic, switching[..., -1])}


def _strongest[Search: Oracle](oracles: Iterable[Search]) -> Search:
    return max(oracles, key=lambda oracle: oracle.evaluations)


def _default_searches(difficulty: Difficulty, learners_oracles: list[Oracle]) -> tuple[Oracle, Oracle]:
    """The scan's search for the whole sequence, and that for its prefixes."""
    if difficulty.domain.is_solved_exactly:
        return Exact(), Exact()
    if difficulty.is_dense:
        return _dense_searches(difficulty, learners_oracles)
    strong = _strongest(map(stronger_multistart, [MultiStart(), *learners_oracles]))
    starts = strong.starts * strong.passes
    final = MultiStart(16, 2 * strong.steps, 5 * strong.polish, passes=starts // 16)
    earlier = final._with(passes=-(-starts // 128))
    count = generations(difficulty.domain.dim)
    if difficulty.evolves:  # a prefix's cloud goes on from the last prefix's best point
        return Evolving(final, WIDE, count, clouds=4), Evolving(earlier, NARROW, count // 6, clouds=1)
    return final, earlier


def _dense_searches(difficulty: Difficulty, learners_oracles: list[Oracle]) -> tuple[Oracle, Oracle]:
    searches = [difficulty.oracle(), *learners_oracles]
    stronger = map(difficulty.stronger_than, searches)
    final = _strongest(search for search in stronger if isinstance(search, DenseStart))
    final = final._with(pool=max(search.pool_size for search in searches))
    earlier = final._with(passes=-(-final.passes // 4))
    return final._with(steps=2 * final.steps, passes=2 * final.passes), earlier
