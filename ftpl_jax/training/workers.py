"""Threads for a study's packs, and the compiled programs that they share."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from functools import partial
from threading import Event, Lock, Semaphore
from typing import Any

import jax
import psutil

from ftpl_jax.compiler import cpu_options
from ftpl_jax.components import PyTree
from ftpl_jax.engine.chunks import _workers, in_parallel
from ftpl_jax.fingerprints import calls_library

_CPU_BYTES = 2**23  # a pack that outgrows the processor's cache gains nothing from vectorising
_WAKING_SECONDS = 0.1  # a signal that reaches another thread is handled only when this one wakes


class Workers:
    """One thread for each accelerator or core. `stopping` asks the jobs to save their work and return."""

    def __init__(self) -> None:
        self.devices, self.stopping, self._library = _workers(), Event(), Lock()
        self._programs: dict[Hashable, tuple[Any, Any]] = {}
        self._compiling: dict[Hashable, Any] = {}

    @property
    def memory(self) -> int:
        """The bytes that one pack should take."""
        limit = (self.devices[0].memory_stats() or {}).get("bytes_limit", 2**33)
        return _CPU_BYTES if self.devices[0].platform == "cpu" else limit // 2

    def run(self, job: Callable[[Any, Any], None], items: Sequence[Any], size: int) -> None:
        """Call `job(item, device)`, which takes `size` bytes, for each. An error or interrupt stops all."""
        shared = self.devices[0].platform == "cpu"
        room = Semaphore(max(psutil.virtual_memory().available // size, 1) if shared else len(self.devices))
        # The caller's settings may be local to its thread.
        x64, precision = jax.config.read("jax_enable_x64"), jax.config.values["jax_default_matmul_precision"]

        def work(item: Any, device: Any) -> None:
            try:
                with room, jax.enable_x64(x64), jax.default_matmul_precision(precision):
                    if not self.stopping.is_set():
                        job(item, device)
            except BaseException:
                self.stopping.set()
                raise

        # `in_parallel` waits for its jobs even when interrupted, so this thread stays free to stop them.
        with ThreadPoolExecutor(1) as waiter:
            try:
                outcome = waiter.submit(list, in_parallel([partial(work, item) for item in items]))
                while not wait([outcome], _WAKING_SECONDS).done:
                    pass
                outcome.result()
            finally:
                self.stopping.set()

    def call(
        self,
        name: Hashable,
        function: Callable[..., PyTree],
        device: Any,
        *arguments: PyTree,
        donate: Any = (),
    ) -> PyTree:
        """`function(*arguments)`, compiled on the first call with this name and device."""
        arguments, name = jax.device_put(arguments, device), (name, device)
        with self._compiling.setdefault(name, Lock()):
            if name not in self._programs:
                program = jax.jit(function, donate_argnums=donate, compiler_options=_options(device))
                lowered = program.lower(*arguments)
                turn = self._library if calls_library(lowered.as_text()) else nullcontext()
                self._programs[name] = lowered.compile(), turn
        compiled, turn = self._programs[name]
        with turn:
            return jax.block_until_ready(compiled(*arguments))


def _options(device: Any) -> dict[str, Any] | None:
    """The simulator's, except that a model's long reductions do gain from XLA's library."""
    if device.platform != "cpu":
        return None
    return {name: value for name, value in cpu_options().items() if "ynn" not in name}
