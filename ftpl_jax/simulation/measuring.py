"""All the measures of one run, as one vector in each round."""

from collections import OrderedDict
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax._core.components import Component, PyTree, static
from ftpl_jax._jax import fingerprints
from ftpl_jax._jax.compiler import brief, jit
from ftpl_jax._jax.tracing import scalar, traced
from ftpl_jax.cumulative.pool import probe_points
from ftpl_jax.cumulative.sequence import SharedSequence, round_data
from ftpl_jax.learners import Learner
from ftpl_jax.learners.rounds import Move, move_shapes
from ftpl_jax.problems.setting import Setting, checkpoints
from ftpl_jax.simulation.measures import Measure, Round

_SAMPLED_ROUNDS = 1024  # for the range of one round's number


class MeasureSet(Component):
    """Traced as the user's code is now.

    Attributes:
        measures: The measures.
        names: Their names.
        curves: The name of each entry of the vector. A measure that gives a dict has several.
        fingerprint: Of their programs.
    """

    measures: tuple[Measure, ...]
    names: tuple[str, ...] = static()
    curves: tuple[str, ...] = static()
    fingerprint: str = static()

    @classmethod
    def of(cls, measures: Mapping[str, Measure], learner: Learner, setting: Setting) -> MeasureSet:
        setting = setting._with(lipschitz=1.0)
        move = move_shapes(learner, setting)
        curves: list[str] = []
        known = []
        for name, measure in measures.items():
            rounds = partial(_two_rounds, name)
            program, values = traced(_called(name), "one round", rounds, measure, setting, move)
            curves += values
            known.append(program.fingerprint)
        if repeated := [name for name in curves if curves.count(name) > 1]:
            raise ValueError(f"two measures give a curve named {repeated[0]!r}; rename one")
        return cls(
            tuple(measures.values()), tuple(measures), tuple(curves), fingerprints.joined(*known, *curves)
        )

    def init(self, setting: Setting) -> list[PyTree]:
        return [measure.init(setting) for measure in self.measures]

    def step(self, states: list[PyTree], played: Round) -> tuple[list[PyTree], Array]:
        steps = [_step(*parts, played) for parts in zip(self.names, self.measures, states, strict=True)]
        numbers = [number for _, named in steps for number in named.values()]
        return [state for state, _ in steps], jnp.stack(numbers)

    def check_finite(self, sums: np.ndarray, first_seed: int, rounds: int) -> None:
        """`sums` is `[seeds, curves, checkpoints]`."""
        if not np.isfinite(sums).all():
            seed, curve, checkpoint = np.argwhere(~np.isfinite(sums))[0]
            raise ValueError(
                f"{_called(self.curves[curve])} is NaN or infinite by round "
                f"{checkpoints(rounds)[checkpoint]} of seed {first_seed + seed}"
            )

    def sampled_ranges(self, learner: Learner, setting: Setting, sequence: SharedSequence) -> np.ndarray:
        """How much each curve's number varies from round to round, under actions spread over the domain.

        One that never varies there may yet turn on a rare `info`, so it is taken to vary by 1, like a count.
        """
        info = jax.tree.map(jnp.zeros_like, move_shapes(learner, setting).info)
        numbers = _at_probes(self, setting, info, sequence.padded, sequence.rounds)
        ranges = np.ma.masked_invalid(np.asarray(numbers, float)).ptp(0).filled(0)
        return np.where(ranges > 0, ranges, 1)


def _called(name: str) -> str:
    return f"the measure {name!r}"


def _step(name: str, measure: Measure, state: PyTree, played: Round) -> tuple[PyTree, dict[str, Array]]:
    with jax.default_matmul_precision("highest"):
        stepped = measure.step(state, played)
    if not isinstance(stepped, tuple) or len(stepped) != 2:
        raise TypeError(f"step must return the pair (state, number), got {fingerprints.described(stepped)}")
    state, numbers = stepped
    if isinstance(numbers, Mapping):
        named = {f"{name}.{key}": number for key, number in numbers.items()}
    else:
        named = {name: numbers}
    if not named:
        raise TypeError("step must give at least one number")
    # JAX sorts the keys of a plain dict.
    return state, OrderedDict((curve, scalar(_called(curve), number)) for curve, number in named.items())


def _two_rounds(name: str, measure: Measure, setting: Setting, move: Move) -> dict[str, Array]:
    """Stepping under `scan` exposes a state that changes shape."""
    round_loss = setting.round_loss(jax.tree.map(jnp.zeros_like, setting.z_shapes))

    def step(state: PyTree, t: Array) -> tuple[PyTree, dict[str, Array]]:
        return _step(name, measure, state, Round(t, *move, round_loss))

    return lax.scan(step, measure.init(setting), jnp.arange(2))[1]


@jit
@brief
def _at_probes(measures: MeasureSet, setting: Setting, info: PyTree, sequence: PyTree, rounds: int) -> Array:
    points = setting.domain.project(probe_points(setting.domain, _SAMPLED_ROUNDS)).T

    def step(states: list[PyTree], probe: tuple[Array, Any]) -> tuple[list[PyTree], Array]:
        number, point = probe
        t = (number * jnp.maximum(rounds / _SAMPLED_ROUNDS, 1)).astype(int) % rounds
        round_loss = setting.round_loss(round_data(sequence, t))
        return measures.step(states, Round(t, setting.domain.unflatten(point), info, round_loss))

    return lax.scan(step, measures.init(setting), (jnp.arange(len(points)), points))[1]
