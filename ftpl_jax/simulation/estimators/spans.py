"""Visits rounds on their own, where all seeds share a sequence and the learner's rounds are independent.

Any span between two checkpoints can then be played alone, by any number of draws of the noise.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from threading import Lock
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax
from scipy.stats import qmc

from ftpl_jax._core.components import Component, PyTree
from ftpl_jax._jax.compiler import Repeated, brief
from ftpl_jax.cumulative import History, Objective, Past
from ftpl_jax.cumulative.sequence import round_data
from ftpl_jax.learners import FTPL
from ftpl_jax.learners.rounds import Move, Stage, end_round
from ftpl_jax.oracles.kernel import Kernel
from ftpl_jax.oracles.search import Search
from ftpl_jax.problems.faults import raise_first_fault
from ftpl_jax.problems.losses import RoundLoss
from ftpl_jax.problems.setting import Setting, checkpoints
from ftpl_jax.runtime.chunk_store import Rows
from ftpl_jax.simulation.run import Run

_MOST_BYTES = 2**30  # for the copies of the past at the checkpoints


def why_rounds_depend(run: Run) -> str | None:
    """Why the rounds cannot be visited on their own, if they cannot."""
    problem = run.problem
    learner = run.learner
    if not problem.adversary.one_sequence:
        return "needs one sequence that all seeds share"
    if not isinstance(learner, FTPL) or not learner.has_independent_rounds:
        return "needs FTPL, OFTPL, or a subclass that declares independent_rounds"
    if not learner.resample or learner.search.warm:
        return "needs fresh noise in each round, and an oracle that does not start warm"
    if not learner.noise.gives("quantile"):
        return "needs noise with a quantile function"
    if run.options.record_actions:
        return "cannot record actions"
    if run.measures:
        return "cannot take measures, which follow each seed's own actions"
    stage = jax.eval_shape(lambda: (learner.init(run.setting, run.key), History.empty(problem)))
    size = sum(np.size(leaf) * 4 for leaf in jax.tree.leaves(stage))
    if size * len(checkpoints(problem.rounds)) > _MOST_BYTES or problem.domain.dim > qmc.Sobol.MAXDIM // 8:
        return "would need too much memory for this problem"
    return None


class SharedPlay(Component):
    """The learner and the padded sequence. `setting` has the padded length for its horizon."""

    learner: FTPL
    setting: Setting
    sequence: PyTree

    def followed(self, stage: Stage) -> Objective:
        return self.learner.followed(stage.state, stage.past)

    def round_loss(self, t: Array) -> RoundLoss:
        return self.setting.round_loss(round_data(self.sequence, t))

    def along[Carry](
        self, stage: Stage, end: Array, visit: Callable[[Carry, Stage, RoundLoss], Carry], carry: Carry
    ) -> tuple[Stage, Carry]:
        """Visit each round from `stage` up to `end`, before its loss is added."""

        def step(t: Array, both: tuple[Stage, Carry]) -> tuple[Stage, Carry]:
            stage, carry = both
            round_loss = self.round_loss(t)
            # The learner's state depends neither on its move nor on a key.
            unused: Any = None
            later = end_round(
                self.learner, stage, Move(self.setting.domain.centre, unused), round_loss, unused
            )
            return later, visit(carry, stage, round_loss)

        return lax.fori_loop(stage.t, end, step, (stage, carry))

    @brief
    def arrive(self, stage: Stage, t: Array) -> tuple[Stage, Objective, RoundLoss]:
        """The stage before round `t`, what the learner then follows, and the loss that it will meet."""
        stage = self.along(stage, t, lambda *_: None, None)[0]
        return stage, self.followed(stage), self.round_loss(t)


def sigmas_at(stage: Stage, draws: Array) -> Array:
    """Columns of noise at rate 1, at the rate of the round that follows `stage`."""
    return draws / stage.state.rate.eta.reshape(-1, 1)


class Visit(NamedTuple):
    """One round, as its searches need it. Only `score` reads `loss`, so no search sees the round itself."""

    t: int
    first: int  # the first round that the learner remembers
    objective: Objective
    stage: Stage
    loss: RoundLoss
    kernel: Kernel

    def sigmas(self, draws: np.ndarray) -> np.ndarray:
        """Columns of noise at rate 1, at this round's rate."""
        return draws / np.asarray(self.stage.state.rate.eta).reshape(-1, 1)

    def search(self, sigmas: np.ndarray) -> Search:
        return Search(self.kernel, self.objective, sigmas)

    def score(self, points: np.ndarray, first_draw: int = 0) -> np.ndarray:
        """The loss at actions that were played, which must be finite."""
        losses = self.kernel.score(self.loss, points)
        if not (finite := np.isfinite(losses)).all():
            raise_first_fault(self.t + 1, first_draw + int(finite.argmin()), self.t + 1, played=self.t)
        return losses


class Sample(NamedTuple):
    """A random round from each stretch of a span, and the stretches' lengths."""

    rounds: np.ndarray
    strides: np.ndarray


class OnDemand[Value]:
    """A sequence whose items are made in order, by whichever thread first needs them."""

    def __init__(self, items: Iterator[Value]) -> None:
        self._items = items
        self._lock = Lock()
        self._made: list[Value] = []
        self._fault: BaseException | None = None

    def __getitem__(self, index: int) -> Value:
        while index >= len(self._made):
            with self._lock:
                if self._fault:
                    raise self._fault
                try:
                    if index >= len(self._made):
                        self._made.append(next(self._items))
                except BaseException as fault:  # the iterator is spent, and the next thread must see why
                    self._fault = fault
                    raise
        return self._made[index]


class Spans:
    """The spans between checkpoints, and the stage at which each begins. Stages are built on from `past`.

    Attributes:
        firsts: Each span's first round, counting from 0.
        ends: The round after its last.
    """

    def __init__(self, run: Run, past: Past) -> None:
        assert isinstance(run.learner, FTPL)
        sequence = run.comparator.sequence
        self._restart = run.learner.restart
        self.ends = checkpoints(run.problem.rounds)
        self.firsts = np.r_[0, self.ends[:-1]]
        self.shared_play = _placed(SharedPlay(run.learner, sequence.setting, sequence.padded))
        self._kernel = Kernel(run.problem.domain)
        self._arrive = Repeated(SharedPlay.arrive)
        self.opening = _placed(Stage.first(run.learner, run.setting, past, run.key))

        def stages(stage: Stage) -> Iterator[Stage]:
            for first in self.firsts:
                stage = self._arrive(self.shared_play, stage, np.int32(first))[0]
                yield stage

        self.stages = OnDemand(stages(self.opening))

    def __len__(self) -> int:
        return len(self.ends)

    def walk(self, span: int, rounds: Iterable[int] | None = None) -> Iterator[Visit]:
        """Visit `rounds`, which must rise and not precede this span. By default, visit the span's own."""
        stage = self.stages[span]
        for t in range(self.firsts[span], self.ends[span]) if rounds is None else rounds:
            stage, objective, loss = self._arrive(self.shared_play, stage, np.int32(t))
            first = t - t % self._restart if self._restart else 0
            yield Visit(int(t), int(first), objective, stage, loss, self._kernel)

    def sample(self, span: int, count: int, rng: np.random.Generator) -> Sample:
        """Cut the span into at most `count` stretches, and draw one round from each."""
        first = self.firsts[span]
        end = self.ends[span]
        edges = np.linspace(first, end, min(count, end - first) + 1).round().astype(int)
        return Sample(rng.integers(edges[:-1], edges[1:]), np.diff(edges))


def sampled_seeds(rows: Sequence[Rows], seeds: int) -> np.ndarray:
    """The first draws of every span, joined into seeds' cumulative losses."""
    losses = np.stack([span["sums"].ravel()[:seeds] for span in rows], 1, dtype=np.float64)
    return np.cumsum(losses, 1, out=losses)


def _placed(tree: Any) -> Any:
    """`tree` on the device, with no weak types, so that it has the types that a program gives back."""
    return jax.device_put(
        jax.tree.map(lambda leaf: np.asarray(leaf) if jax.typeof(leaf).weak_type else leaf, tree)
    )
