"""The spans between checkpoints, as separate pieces of work."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ftpl_jax.compiler import tuned_jit
from ftpl_jax.components import PyTree
from ftpl_jax.cumulative import Past
from ftpl_jax.engine.chunks import run_on
from ftpl_jax.engine.course import TILES, Course
from ftpl_jax.engine.ledger import Rows, Work
from ftpl_jax.engine.rounds import checkpoints
from ftpl_jax.learners import FTPL
from ftpl_jax.results.faults import raise_first_fault
from ftpl_jax.results.methods.run import Run


class Spans:
    """The stage at which each span begins.

    Attributes:
        firsts: Each span's first round, counting from 0.
        ends: The round after its last.
    """

    def __init__(self, run: Run, past: Past) -> None:
        assert isinstance(run.learner, FTPL)
        self.ends = checkpoints(run.problem.rounds).astype(np.int32)
        self.firsts = np.r_[0, self.ends[:-1]].astype(np.int32)
        self._course = jax.device_put(Course(run.learner, run.setting, run.comparator.sequence, run.key))
        platform = jax.default_backend()
        stage = tuned_jit(Course.first_stage, platform)(self._course, past)
        advanced = tuned_jit(Course.advanced, platform)
        # Also the first goes through `advanced`, so that all have the very same types.
        self._stages = [stage := advanced(self._course, stage, first) for first in self.firsts]

    def __len__(self) -> int:
        return len(self.ends)

    def call(self, span: int, device: Any, kernel: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
        takes_turns = self._course.setting.loss.calls_library
        return run_on(device, kernel, self._course, self._stages[span], *arguments, takes_turns=takes_turns)

    def work(
        self, name: str, span: int, tiles: int, tile: int, kernel: Callable[..., PyTree], *arguments: PyTree
    ) -> Work:
        """A request for tiles. `kernel` takes the span's end, a first lane, a count and `arguments`."""

        def compute(first: int, count: int, device: Any) -> Rows:
            lanes = np.int32(first * tile), np.int32(count * tile)
            rows = self.call(span, device, kernel, self.ends[span], *lanes, *arguments)
            return self.sound({key: values[:count].copy() for key, values in rows.items()}, first * tile)

        return Work(f"{name}-{span}", int(tiles), TILES, compute)

    def sound(self, rows: Rows, first_lane: int) -> Rows:
        """`rows` without their record of faults, which are raised."""
        rounds = self._course.setting.rounds
        raise_first_fault(rounds, first_lane, rounds, rows.pop("bad_loss").ravel())
        return rows


def sampled_seeds(rows: Sequence[Rows], seeds: int) -> np.ndarray:
    """The first lanes of every span, joined into seeds' cumulative losses."""
    losses = np.stack([span["sums"][:, 0].ravel()[:seeds] for span in rows], 1, dtype=np.float64)
    return np.cumsum(losses, 1, out=losses)
