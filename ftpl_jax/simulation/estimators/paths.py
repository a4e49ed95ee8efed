"""A play that no random number affects: one path, and others that show how far rounding can move it."""

from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax._core.components import PyTree, static
from ftpl_jax._jax.compiler import tracing_afresh
from ftpl_jax.cumulative import History, Past
from ftpl_jax.learners import FTPL, Hedge, Learner, Wrapper
from ftpl_jax.learners.base import innermost
from ftpl_jax.problems.adversaries import Foreseeing
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.faults import raise_first_fault
from ftpl_jax.problems.losses import RoundLoss
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import Setting
from ftpl_jax.runtime.chunk_store import Rows, Work
from ftpl_jax.runtime.workers import Batched
from ftpl_jax.simulation.measuring import MeasureSet
from ftpl_jax.simulation.play import Play, play
from ftpl_jax.simulation.run import Outcome, Run

_FIRST_PATHS = 32
_MOST_PATHS = 256
_STABLE = 1e-3  # of the regret
# A number that ends in so many zero bits is taken to be exact, as 0, a bound of 1 or a step of 0.25 is.
_EXACT_BITS = 10


class _Nudged(Wrapper):
    """`learner`, with each entry of its actions moved by up to one unit in the last place.

    Equal numbers move alike, so a symmetry that exact arithmetic keeps is kept. Path 0 is not moved.

    Attributes:
        in_play: Whether the adversary sees the move. If not, only the learner's update does.
        foreseen: Whether the adversary's copy of the learner moves too.
    """

    path: Array
    in_play: bool = static()
    foreseen: bool = static()

    @property
    def definition(self) -> Learner:
        return self if self.foreseen else self.learner.definition

    def empty_past(self, setting: Setting) -> History:
        return self.learner.empty_past(setting)

    def act(self, state: Any, past: Past, key: Array) -> tuple[PyTree, PyTree]:
        action, info = self.learner.act(state, past, key)
        return self._moved(past.domain, action) if self.in_play else action, info

    def observe(self, state: Any, action: PyTree, info: PyTree, feedback: RoundLoss, key: Array) -> PyTree:
        action = action if self.in_play else self._moved(feedback.loss.domain, action)
        return self.learner.observe(state, action, info, feedback, key)

    def _moved(self, domain: Domain, action: PyTree) -> PyTree:
        return jax.tree.map(self._moved_array, action) if domain.is_convex else action

    def _moved_array(self, array: Array) -> Array:
        array = jnp.asarray(array)
        if not jnp.issubdtype(array.dtype, jnp.floating):
            return array
        bits = lax.bitcast_convert_type(array, f"uint{8 * array.dtype.itemsize}")
        hashed = (bits.astype(jnp.uint32) + self.path * jnp.uint32(2654435761)) * jnp.uint32(2246822519)
        hashed = (hashed ^ hashed >> 15) * jnp.uint32(3266489917)
        moved = lax.bitcast_convert_type(bits + ((hashed >> 16) % 3).astype(bits.dtype) - 1, array.dtype)
        return jnp.where((self.path == 0) | (bits % 2**_EXACT_BITS == 0), array, moved)


def is_deterministic(run: Run) -> bool:
    """Whether the program of a play makes no use of the seed."""
    problem = run.problem
    learner = run.learner
    draws_data = not (problem.adversary.one_sequence or problem.adversary.adaptive)
    if draws_data or isinstance(innermost(learner), FTPL | Hedge):
        return False

    def losses(*arguments: Any) -> PyTree:
        played = partial(play, measures=run.measures)(*arguments)
        return played.losses, played.sequence, played.measured

    arguments = problem, learner, run.setting, learner.empty_past(problem.setting), run.key
    try:
        with tracing_afresh():
            jax.eval_shape(
                jax.vmap(losses, (*[None] * len(arguments), 0), None), *arguments, np.zeros(2, np.uint32)
            )
    except ValueError:  # vmap found that they vary with the seed
        return False
    return True


def by_paths(run: Run) -> Outcome:
    """Every seed is path 0. The margins span the other paths."""
    problem = run.problem
    comparator = run.comparator
    past = run.learner.empty_past(problem.setting)
    arguments = problem, run.learner, run.setting, past, run.key, run.measures
    batched = cache(partial(Batched, _nudged_play, arguments, _FIRST_PATHS))

    def compute(first: int, count: int, device: Any) -> Rows:
        played = batched()(np.arange(first, first + count, dtype=np.uint32), device)
        rows = {} if comparator.shared else comparator.of_seeds(played.sequence, device)
        bad_in_domain = rows.pop("bad_loss", np.full(count, problem.rounds))
        if first == 0:
            raise_first_fault(problem.rounds, 0, bad_in_domain[0], played.bad_loss[0], played.bad_action[0])
        losses = _rescored(run, played) if comparator.shared else played.losses.on_host()
        # A move off the domain's edge can make a loss NaN.
        is_sound = np.minimum(played.bad_loss, played.bad_action) == problem.rounds
        rows["losses"] = np.where(is_sound[:, None], losses, np.nan)
        if run.options.record_actions:
            rows["actions"] = played.actions
        if run.measures:
            rows["measured"] = played.measured.on_host()
            if first == 0:
                run.measures.check_finite(rows["measured"][:1], 0, problem.rounds)
        return rows

    step = run.store.decided("paths-at-once", lambda: batched().width)
    for paths in (_FIRST_PATHS, _MOST_PATHS):
        (rows,) = run.gather(Work("paths", paths, step, compute))
        regrets = rows["losses"] - (comparator.shared or rows)["best_losses"]
        spread = np.maximum(_spread(rows["losses"]), _spread(regrets))
        if is_stable := spread[:, -1].sum() <= _STABLE * abs(regrets[0, -1]):
            break
    settings = {"method_detail": "one path, which no random number affects"}
    if not is_stable and spread[:, -1].sum() > comparator.rounding.plain_error[-1]:
        settings["rounding"] = (
            f"moves this path: {paths} paths that differ in the last place have regrets of "
            f"{np.nanmin(regrets[:, -1]):.6g} to {np.nanmax(regrets[:, -1]):.6g}; the interval takes that in"
        )
    measure_margins = _margins(_spread(rows["measured"]), paths) if run.measures else 0.0
    rows = {name: np.repeat(values[:1], run.options.least_seeds, 0) for name, values in rows.items()}
    return Outcome(
        rows.pop("losses"),
        settings,
        actions=rows.pop("actions", None),
        measured=rows.pop("measured", None),
        own_comparators=rows or None,
        margins=_margins(spread, paths),
        measure_margins=measure_margins,
        is_rescored=comparator.shared is not None,
    )


def _spread(by_path: np.ndarray) -> np.ndarray:
    """How far the paths go below path 0, and above it."""
    changes = by_path - by_path[0]
    return np.stack([-np.nanmin(changes, 0), np.nanmax(changes, 0)])


def _margins(spread: np.ndarray, paths: int) -> np.ndarray:
    """Exact arithmetic gives one more path, which may fall outside those seen."""
    return spread + spread.sum(0) * _FIRST_PATHS / paths


def _nudged_play(
    problem: Problem,
    learner: Learner,
    setting: Setting,
    past: History,
    key: Array,
    measures: MeasureSet | None,
    path: Array,
) -> Play:
    adversary = problem.adversary
    nudged = _Nudged(learner, path, adversary.adaptive, isinstance(adversary, Foreseeing))
    played = play(problem, nudged, setting, past, key, jnp.uint32(0), measures)
    sequence = None if adversary.one_sequence else played.sequence
    return played._replace(sequence=sequence, infos=None, learner_state=None)


def _rescored(run: Run, played: Play) -> np.ndarray:
    def score(path: int) -> np.ndarray:
        return run.comparator.rounding.along_path(played.actions[path], played.round_losses[path])

    first = score(0)
    return np.stack(
        [
            first if np.array_equal(path, played.actions[0]) else score(i)
            for i, path in enumerate(played.actions)
        ]
    )
