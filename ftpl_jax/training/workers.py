"""Threads for a study's packs, and the compiled programs that they share."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from threading import Event, Lock, Semaphore
from typing import Any

import jax
import psutil

from ftpl_jax._core.components import PyTree
from ftpl_jax._jax.compiler import compiled_for_training
from ftpl_jax.runtime.workers import device_memory, until_stopped, worker_devices

_CPU_BYTES = 2**23  # a pack that outgrows the processor's cache gains nothing from vectorising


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
        """Call `job(item, device)`, which takes `size` bytes, for each. An error or interrupt stops all."""
        shared = self.devices[0].platform == "cpu"
        room = Semaphore(max(psutil.virtual_memory().available // size, 1) if shared else len(self.devices))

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
