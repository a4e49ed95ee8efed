"""Threads for a study's packs, and the compiled programs that they share."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from queue import SimpleQueue
from threading import Event, Lock
from typing import Any

import jax

from ftpl_jax.components import PyTree
from ftpl_jax.engine.chunks import _LIBRARY_LOCK, _calls_library, _workers

_CPU_BYTES = 2**23  # a pack that outgrows the processor's cache gains nothing from vectorising


class Workers:
    """One thread for each accelerator or core. `stopping` asks the jobs to save their work and return."""

    def __init__(self) -> None:
        self.devices, self.stopping = _workers(), Event()
        self._programs: dict[Hashable, tuple[Any, Any]] = {}
        self._compiling: dict[Hashable, Any] = {}

    @property
    def memory(self) -> int:
        """The bytes that one pack should take."""
        limit = (self.devices[0].memory_stats() or {}).get("bytes_limit", 2**33)
        return _CPU_BYTES if self.devices[0].platform == "cpu" else limit // 2

    def run(self, job: Callable[[Any, Any], None], items: Sequence[Any]) -> None:
        """Call `job(item, device)` for each item. An error or an interrupt stops them all."""
        idle: SimpleQueue[Any] = SimpleQueue()
        for device in self.devices:
            idle.put(device)
        # The caller's settings may be local to its thread.
        x64, precision = jax.config.jax_enable_x64, jax.config.jax_default_matmul_precision  # type: ignore[attr-defined]

        def work(item: Any) -> None:
            device = idle.get()
            try:
                with jax.enable_x64(x64), jax.default_matmul_precision(precision):
                    if not self.stopping.is_set():
                        job(item, device)
            finally:
                idle.put(device)

        with ThreadPoolExecutor(len(self.devices)) as pool:
            try:
                for future in as_completed([pool.submit(work, item) for item in items]):
                    future.result()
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
                compiled = jax.jit(function, donate_argnums=donate).lower(*arguments).compile()
                self._programs[name] = compiled, _LIBRARY_LOCK if _calls_library(compiled) else nullcontext()
        compiled, turn = self._programs[name]
        with turn:
            return jax.block_until_ready(compiled(*arguments))
