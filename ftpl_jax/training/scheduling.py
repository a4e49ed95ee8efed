"""Shares a study's trials out: which of them advance together, and on which thread."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from math import ceil
from threading import Event, Lock, Semaphore
from typing import Any

import jax
import psutil

from ftpl_jax._core.components import PyTree
from ftpl_jax._jax.compiler import compiled_for_training
from ftpl_jax.runtime.workers import device_memory, until_stopped, worker_devices
from ftpl_jax.training.trials import Group, Trial

_CPU_BYTES = 2**23  # a pack that outgrows the processor's cache gains nothing from vectorising


# Groups that are at the same step, and advance together in one compiled program on one worker.
Pack = list[Group]


def pack_trials(trials: Sequence[Trial], capacity: int, workers: int) -> tuple[int, list[Pack]]:
    """Split the trials into packs of at most `capacity` trials, and into enough to occupy every worker.

    Returns:
        The size to which every group is to be padded, and the packs.
    """
    alike: dict[tuple[int, str], list[Trial]] = defaultdict(list)
    for trial in trials:
        alike[trial.step, trial.optimizer].append(trial)
    trials_per_worker = ceil(len(trials) / workers)
    group_size = _even_share(max(map(len, alike.values())), min(capacity, trials_per_worker))

    groups_at_step: dict[int, list[Group]] = defaultdict(list)
    for (step, _), members in alike.items():
        groups_at_step[step] += _pieces(members, group_size)
    groups_per_worker = ceil(sum(map(len, groups_at_step.values())) / workers)
    most_groups = min(capacity // group_size, groups_per_worker)

    packs = []
    for groups in groups_at_step.values():
        packs += _pieces(groups, _even_share(len(groups), most_groups))
    return group_size, packs


def _even_share(total: int, most: int) -> int:
    """The size that splits `total` evenly into the fewest pieces of at most `most`."""
    return ceil(total / ceil(total / most))


def _pieces[Item](items: list[Item], size: int) -> list[list[Item]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


class Workers:
    """One thread for each accelerator or core. `stopping` asks the jobs to save their work and return."""

    def __init__(self) -> None:
        self.devices = worker_devices()
        self.stopping = Event()
        self._programs: dict[Hashable, Callable[..., PyTree]] = {}
        self._compiling: dict[Hashable, Any] = {}

    @property
    def memory(self) -> int:
        """The bytes that one pack should take."""
        return _CPU_BYTES if self.devices[0].platform == "cpu" else device_memory(self.devices[0]) // 2

    def run(self, job: Callable[[Any, Any], None], items: Sequence[Any], size: int) -> None:
        """Call `job(item, device)` for each item, as many at once as memory allows.

        One job takes `size` bytes. An error or an interrupt stops all the jobs.
        """
        if self.devices[0].platform == "cpu":  # the cores share one memory
            room = Semaphore(max(psutil.virtual_memory().available // size, 1))
        else:
            room = Semaphore(len(self.devices))

        def when_there_is_room(item: Any, device: Any) -> None:
            with room:
                if not self.stopping.is_set():
                    job(item, device)

        until_stopped([partial(when_there_is_room, item) for item in items], self.stopping)

    def call(
        self,
        name: Hashable,
        function: Callable[..., PyTree],
        device: Any,
        *arguments: PyTree,
        donate: Any = (),
    ) -> PyTree:
        """`function(*arguments)`, compiled on the first call with this name and device."""
        arguments = jax.device_put(arguments, device)
        with self._compiling.setdefault((name, device), Lock()):
            if (name, device) not in self._programs:
                self._programs[name, device] = compiled_for_training(
                    function, device.platform, arguments, donate
                )
        return jax.block_until_ready(self._programs[name, device](*arguments))
