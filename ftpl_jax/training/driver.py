"""Takes a pack from its start, or its checkpoints, to the last step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

import jax
import numpy as np

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax.training import steps
from ftpl_jax.training.plan import Plan, bytes_of
from ftpl_jax.training.scheduling import Pack, Workers
from ftpl_jax.training.steps import Carry, over_trials
from ftpl_jax.training.trials import Group, load_group, save_group

# A segment is the steps of one compiled call. Short ones let an interrupt through, and their lengths do not
# change the results. These limit a segment's steps, the size of its batches, and its time.
_SEGMENT_STEPS = 256
_SEGMENT_BYTES = 2**25
_SEGMENT_SECONDS = 1.0
_TRAINING_PER_SAVE = 9  # so that saving takes at most a tenth of the time


@dataclass(frozen=True)
class Driver:
    """Trains packs. After each segment it calls `report` with the steps taken, summed over the trials."""

    plan: Plan
    workers: Workers
    group_size: int
    checkpoint_seconds: float
    report: Callable[[int], Any]

    def train(self, pack: Pack, device: Any) -> None:
        plan = self.plan
        first = pack[0][0]  # all the trials of a pack are at the same step
        names = tuple(group[0].optimizer for group in pack)
        advance = partial(steps.advance, plan.loss, [plan.optimizers[name] for name in names])
        carries = [self._start(group, device) for group in pack]
        rates = np.stack([self._rates(group) for group in pack])
        longest = int(np.clip(_SEGMENT_BYTES * plan.steps // bytes_of(plan.batches), 1, _SEGMENT_STEPS))
        segment_steps = 1
        save_due = monotonic() + self.checkpoint_seconds
        while first.step < plan.steps:
            count = min(segment_steps, plan.steps - first.step)
            began = monotonic()
            batches = _rows(plan.batches, first.step, longest)
            carries, curves = self.workers.call(
                names, advance, device, carries, rates, batches, np.int32(count), donate=0
            )
            for group, measured in zip(pack, jax.device_get(curves), strict=True):
                for position, trial in enumerate(group):
                    trial.extend({name: curve[:count, position] for name, curve in measured.items()})
            self.report(count * sum(map(len, pack)))
            seconds = monotonic() - began + 1e-6
            segment_steps = int(np.clip(count * _SEGMENT_SECONDS / seconds, 1, longest))
            stopping = self.workers.stopping.is_set()
            if first.step < plan.steps and (stopping or monotonic() >= save_due):
                save_began = monotonic()
                for group, carry in zip(pack, carries, strict=True):
                    save_group(group, carry if first.path else None)
                if stopping:
                    return
                save_due = monotonic() + self._pause_after(monotonic() - save_began)
        for group, carry in zip(pack, carries, strict=True):
            self._finish(group, carry.params, device)

    def _pause_after(self, save_seconds: float) -> float:
        if self.checkpoint_seconds == 0:
            return 0
        return max(self.checkpoint_seconds, _TRAINING_PER_SAVE * save_seconds)

    def _start(self, group: Group, device: Any) -> Carry:
        plan = self.plan
        name = group[0].optimizer
        if group[0].step:
            return load_group(self._padded(group), plan.carries[name])
        seeds = np.array([trial.seed for trial in self._padded(group)], np.uint32)
        draw = over_trials(partial(steps.initial_params, plan.init, plan.key))
        begin = over_trials(partial(steps.initial_state, plan.optimizers[name], plan.key))
        params = self.workers.call("params", draw, device, seeds)
        state = self.workers.call(f"state of {name}", begin, device, params, self._rates(group), seeds)
        return Carry(params, state)

    def _finish(self, group: Group, params: PyTree, device: Any) -> None:
        def evaluate(batches: PyTree, params: PyTree) -> PyTree:
            return over_trials(partial(steps.mean_loss, self.plan.loss, batches))(params)

        if self.plan.held_out is not None:
            losses = np.asarray(self.workers.call("held out", evaluate, device, self.plan.held_out, params))
            for trial, loss in zip(group, losses, strict=False):
                trial.measured["held_out"] = loss
        save_group(group, None)

    def _padded(self, group: Group) -> Group:
        """Repeat the last trial up to the common size, so that all groups fit one compiled program."""
        return group + [group[-1]] * (self.group_size - len(group))

    def _rates(self, group: Group) -> np.ndarray:
        return np.array([trial.rate for trial in self._padded(group)], checks.float_type())


def _rows(stacks: PyTree, first: int, count: int) -> PyTree:
    """`count` rows from `first` on. Past the end, the last is repeated."""
    return jax.tree.map(lambda stack: stack.take(first + np.arange(count), 0, mode="clip"), stacks)
