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
from ftpl_jax.training.packing import Strip
from ftpl_jax.training.plan import Plan, size
from ftpl_jax.training.runs import load_strip, save_strip
from ftpl_jax.training.steps import Carry, across
from ftpl_jax.training.workers import Workers

_SEGMENT_STEPS = 256
_SEGMENT_BYTES = 2**25
_SEGMENT_SECONDS = 1.0
_TRAINING_PER_SAVE = 9  # so that saving takes at most a tenth of the time


@dataclass(frozen=True)
class Driver:
    """`report` is told of each number of steps taken, summed over runs."""

    plan: Plan
    workers: Workers
    width: int
    checkpoint_seconds: float
    report: Callable[[int], Any]

    def train(self, pack: list[Strip], device: Any) -> None:
        plan = self.plan
        first = pack[0][0]
        names = tuple(strip[0].optimizer for strip in pack)
        advance = partial(steps.advance, plan.loss, [plan.optimizers[name] for name in names])
        carries = [self._start(strip, device) for strip in pack]
        rates = np.stack([self._rates(strip) for strip in pack])
        longest = int(np.clip(_SEGMENT_BYTES * plan.steps // size(plan.batches), 1, _SEGMENT_STEPS))
        stride = 1
        due = monotonic() + self.checkpoint_seconds
        while first.step < plan.steps:
            count = min(stride, plan.steps - first.step)
            began = monotonic()
            batches = _rows(plan.batches, first.step, longest)
            carries, curves = self.workers.call(
                names, advance, device, carries, rates, batches, np.int32(count), donate=0
            )
            for strip, measured in zip(pack, jax.device_get(curves), strict=True):
                for lane, run in enumerate(strip):
                    run.extend({name: curve[:count, lane] for name, curve in measured.items()})
            self.report(count * sum(map(len, pack)))
            # Short segments let an interrupt through. Their lengths do not change the results.
            stride = int(np.clip(count * _SEGMENT_SECONDS / (monotonic() - began + 1e-6), 1, longest))
            stopping = self.workers.stopping.is_set()
            if first.step < plan.steps and (stopping or monotonic() >= due):
                saving = monotonic()
                for strip, carry in zip(pack, carries, strict=True):
                    save_strip(strip, carry if first.path else None)
                if stopping:
                    return
                due = monotonic() + self._pause_after(monotonic() - saving)
        for strip, carry in zip(pack, carries, strict=True):
            self._finish(strip, carry.params, device)

    def _pause_after(self, save_seconds: float) -> float:
        if self.checkpoint_seconds == 0:
            return 0
        return max(self.checkpoint_seconds, _TRAINING_PER_SAVE * save_seconds)

    def _start(self, strip: Strip, device: Any) -> Carry:
        plan = self.plan
        name = strip[0].optimizer
        if strip[0].step:
            return load_strip(self._padded(strip), plan.carries[name])
        seeds = np.array([run.seed for run in self._padded(strip)], np.uint32)
        draw = across(partial(steps.initial_params, plan.init, plan.key))
        begin = across(partial(steps.initial_state, plan.optimizers[name], plan.key))
        params = self.workers.call("params", draw, device, seeds)
        state = self.workers.call(f"state of {name}", begin, device, params, self._rates(strip), seeds)
        return Carry(params, state)

    def _finish(self, strip: Strip, params: PyTree, device: Any) -> None:
        def evaluate(batches: PyTree, params: PyTree) -> PyTree:
            return across(partial(steps.mean_loss, self.plan.loss, batches))(params)

        if self.plan.held_out is not None:
            losses = np.asarray(self.workers.call("held out", evaluate, device, self.plan.held_out, params))
            for run, loss in zip(strip, losses, strict=False):
                run.measured["held_out"] = loss
        save_strip(strip, None)

    def _padded(self, strip: Strip) -> Strip:
        return strip + strip[-1:] * (self.width - len(strip))

    def _rates(self, strip: Strip) -> np.ndarray:
        return np.array([run.rate for run in self._padded(strip)], checks.float_type())


def _rows(stacks: PyTree, first: int, count: int) -> PyTree:
    """`count` rows from `first` on. Past the end, the last is repeated."""
    return jax.tree.map(lambda stack: stack.take(first + np.arange(count), 0, mode="clip"), stacks)
