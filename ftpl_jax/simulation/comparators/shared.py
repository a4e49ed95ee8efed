"""The default comparator where all seeds meet one sequence: a search on the kernel, and then a proof."""

import itertools
import math
from functools import partial
from typing import Any

import jax
import numpy as np

from ftpl_jax._core import checks
from ftpl_jax._jax.compiler import Repeated
from ftpl_jax.cumulative import History
from ftpl_jax.cumulative.sequence import extended, prefix_sums
from ftpl_jax.oracles.branch_and_bound import trusted_bound
from ftpl_jax.oracles.kernel import NARROW, Kernel
from ftpl_jax.oracles.least import least_point
from ftpl_jax.oracles.proof import Prover, affordable_proof, unless_contradicted
from ftpl_jax.oracles.roughness import Roughness
from ftpl_jax.oracles.screen import Screen, pool_size
from ftpl_jax.oracles.search import FEW_DIMENSIONS, Candidates
from ftpl_jax.problems.faults import raise_first_fault
from ftpl_jax.problems.setting import checkpoints
from ftpl_jax.runtime.chunk_store import Rows
from ftpl_jax.runtime.workers import in_parallel

_CELLS = 1024
_SPARSE_POOL = 2**14
_STARTS = 256  # at each earlier checkpoint
_DATA_POINTS = 256
_ROUGH_DATA_POINTS = 2048
_LONG_LINE = 1024  # rounds; from here a smooth line's few starts are worth a program of their own
_FINAL_PATIENCE = 5
# Before play the proof only looks for other basins, so it aims at this fraction of a round's range * sqrt(T).
_FIRST_BRACKET = 1e-2
_NARROWING = 2
_MOST_STAGES = 24
_NEW_BASIN = 0.05  # of a round's range: no polishing gains so much
_BRACKET_SHARE = 0.2  # of the half-width of the rest of the interval
_JOBS = 4
_BLOCK = 2**16  # rounds scored at once


class SharedComparator:
    """The best action for each checkpoint's prefix. `solve` finds them, and must be called first.

    Attributes:
        rows: Its results, as `Comparator` describes them.
        proof: How its lower bound is proved, or why none is.
    """

    def __init__(self, roughness: Roughness, starts: int, lipschitz: float | None) -> None:
        self._roughness = roughness
        self._sequence = roughness.sequence
        self._starts = starts
        self._marks = checkpoints(self._sequence.rounds)
        self._empty = self._sequence.empty_history()
        self._extended = Repeated(extended)
        self._method, self.proof = affordable_proof(
            self._empty, self._sequence.rounds, lipschitz, lambda: self._sequence
        )
        self._prover: Prover | None = None

    def solve(self) -> None:
        """Find the best actions, and prove a first lower bound. A loss found rough is searched again."""
        roughness = self._roughness
        searched_as_rough = roughness.rough
        self._points = self._searched()
        self.rows = self._scored(self._points)
        roughness.look_near(self.rows["best_point"])
        self._aim = _FIRST_BRACKET * roughness.local_range * math.sqrt(self._sequence.rounds)
        if self._method:
            least = self.rows["best_losses"][-1]
            whole = self._extended(self._empty, self._sequence.padded, np.int32(self._sequence.rounds))
            self._prover = Prover(self._method, whole, self.rows["best_point"], least, spread=in_parallel)
            self._prover.lower_bound(self._aim)
            if self._prover.value < least - _NEW_BASIN * roughness.local_range:
                roughness.note_hidden_basin()  # the proof found a basin that the pool has no point in
        if roughness.rough and not searched_as_rough:
            self._points = self._searched()
            self.rows = self._scored(self._points)
        self._proved = [self._prove(self._prover)] if self._prover else [self.rows]
        self.rows = self._proved[0]

    def beside(self, half_width: float) -> Rows:
        """The results, proved until the bracket is small beside an interval of this half-width.

        The proof goes through a fixed series of aims, so no learner's result depends on who asked before.
        """
        if self._prover is None:
            return self.rows
        for stage in range(_MOST_STAGES):
            if stage == len(self._proved):
                self._aim = self._aim / _NARROWING if stage < _MOST_STAGES - 1 else 0.0
                self._proved.append(self._prove(self._prover))
            rows = self._proved[stage]
            if rows["best_losses"][-1] - rows["lower_bound"] <= _BRACKET_SHARE * half_width:
                return rows
        return self._proved[-1]

    def _prove(self, prover: Prover) -> Rows:
        bound = unless_contradicted(prover.lower_bound(self._aim))
        if not (self._points == prover.point[:, None]).all(0).any():
            self._points = np.c_[self._points, prover.point]
            self.rows = self._scored(self._points)
        domain = self._sequence.setting.domain
        return self.rows | {"lower_bound": trusted_bound(domain, bound, self.rows["best_losses"][-1])}

    def __str__(self) -> str:
        return f"the best {self._final_starts:,} starts of {self._pool_size:,} points"

    @property
    def _dim(self) -> int:
        return self._sequence.setting.domain.dim

    @property
    def _pool_size(self) -> int:
        if self._dim > FEW_DIMENSIONS:
            return _SPARSE_POOL
        return pool_size(self._dim, self._sequence.rounds, self._roughness.rough)

    @property
    def _is_long_line(self) -> bool:
        return self._dim == 1 and not self._roughness.rough and self._sequence.rounds >= _LONG_LINE

    @property
    def _final_starts(self) -> int:
        return NARROW if self._is_long_line else self._starts

    def _searched(self) -> np.ndarray:
        sequence = self._sequence
        rough = self._roughness.rough
        screen = Screen(sequence, self._pool_size, max(_CELLS, self._starts), scramble=0)
        no_noise = np.zeros(self._dim, checks.float_type())
        screened = [screen.winners(0, mark, no_noise) for mark in self._marks]
        # A barrier at the edge or a hole at the centre is no fault until it is played.
        if (suspects := screen.inner_faults()[:, : sequence.width]).size:
            self._raise_fault(~np.isfinite(self._running_sums(suspects)).all(1))
        kernel = Kernel(sequence.setting.domain, narrow=self._is_long_line)

        def search(past: History, mark: int, winners: Candidates) -> np.ndarray:
            rng = np.random.default_rng(mark)
            is_last = mark == sequence.rounds
            data = sequence.past_points(0, mark, _ROUGH_DATA_POINTS if rough else _DATA_POINTS, rng)
            best = winners.points[:, np.argsort(winners.values, kind="stable")]
            starts = self._final_starts if is_last else min(self._final_starts, _STARTS)
            tried = np.hstack([best[:, : max(starts, _STARTS)], data])
            candidates = Candidates(*kernel.evaluate(past, tried))
            patience = _FINAL_PATIENCE if is_last else 1
            jumps = self._roughness.jumps
            return least_point(
                kernel, past, candidates, rng, starts=starts, patience=patience, rough=rough, jumps=jumps
            )

        def search_along(places: list[int], device: Any) -> list[np.ndarray]:
            past = self._empty
            points = []
            with jax.default_device(device):
                for place in places:
                    past = self._extended(past, sequence.padded, np.int32(self._marks[place]))
                    points.append(search(past, self._marks[place], screened[place]))
            return points

        # Each job replays the sequence once. The last checkpoint's search is the longest, and goes first.
        *earlier, last = range(len(self._marks))
        groups = [[last], *(earlier[i::_JOBS] for i in range(_JOBS))]
        found = itertools.chain(*in_parallel([partial(search_along, group) for group in groups]))
        return np.stack(list(found), 1)[:, np.argsort(list(itertools.chain(*groups)))]

    def _running_sums(self, points: np.ndarray) -> np.ndarray:
        return self._sequence.losses(points, np.arange(self._sequence.rounds)).cumsum(0)

    def _raise_fault(self, faulty: np.ndarray) -> None:
        if faulty.any():
            raise_first_fault(self._sequence.rounds, 0, bad_in_domain=faulty.argmax())

    def _scored(self, points: np.ndarray) -> Rows:
        """A search's own values are off in their last digits, so its points are scored as a learner's are.

        Each is scored on every prefix: what one checkpoint's search missed, another's may have found.
        """
        rounds = self._sequence.rounds
        sums = np.zeros((len(self._marks), points.shape[1]))
        for first in range(0, rounds, _BLOCK):
            block = np.arange(first, min(first + _BLOCK, rounds))
            sums += prefix_sums(self._sequence.losses(points, block), block, self._marks)
        sums = np.where(np.isnan(sums), np.inf, sums)
        least = sums.min(1)
        if (unscored := ~(np.abs(least) <= np.finfo(checks.float_type()).max)).any():
            raise_first_fault(rounds, 0, bad_in_domain=self._marks[unscored.argmax()] - 1)
        return {"best_point": points[:, sums[-1].argmin()], "best_losses": least, "points": points}
