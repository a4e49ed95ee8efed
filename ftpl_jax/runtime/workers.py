"""Spreads jobs over cores and devices, and seeds over batches."""

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import lru_cache, partial, wraps
from queue import SimpleQueue
from threading import Event
from typing import Any

import jax
import numpy as np

from ftpl_jax._core.components import PyTree
from ftpl_jax._jax.compiler import Compiled, compiled

_CPU_CHUNK = 256
_ACCELERATOR_CHUNK = 16384
_SEED = np.uint32(0)
_WAKING_SECONDS = 0.1  # a signal that reaches another thread is handled only when the main one wakes
_CACHE_BYTES = 2**20
_CPU_BYTES = 2**29  # of working memory for one chunk


class Batched:
    """`function(*arguments, row)`, compiled for batches of one size and callable on any number of rows.

    The size is `width`, or less where that would not fit in memory. `row` shows a row's shapes.
    """

    def __init__(
        self,
        function: Callable[..., PyTree],
        arguments: tuple[Any, ...],
        width: int,
        row: PyTree = _SEED,
    ) -> None:
        self._function = function
        self._arguments = arguments
        self._row = row
        self.width = width
        self._by_device: dict[Any, tuple[Compiled, PyTree]] = {}
        device = jax.local_devices()[0]
        while True:
            self._by_device[device] = self._compile(device)
            executable = self._by_device[device][0].executable
            excess = executable.working_bytes // _budget(device)
            if not excess or self.width == 1:
                break
            self.width = max(self.width >> int(excess).bit_length(), 1)

    def __call__(self, rows: PyTree, device: Any = None) -> PyTree:
        """The results as NumPy arrays, with the rows in front."""
        device = device or jax.local_devices()[0]
        if device not in self._by_device:
            self._by_device[device] = self._compile(device)
        program, arguments = self._by_device[device]
        count = len(jax.tree.leaves(rows)[0])

        def batch(first: int) -> PyTree:
            chosen = np.minimum(first + np.arange(self.width), count - 1)
            results = program(arguments, jax.tree.map(lambda leaf: leaf[chosen], rows))
            return jax.tree.map(lambda leaf: np.asarray(leaf)[: count - first], results)

        return joined([batch(first) for first in range(0, count, self.width)])

    def _compile(self, device: Any) -> tuple[Compiled, PyTree]:
        arguments = jax.device_put(self._arguments, device)
        rows = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct((self.width, *leaf.shape), leaf.dtype), self._row
        )
        return compiled(_mapped(self._function), device.platform, arguments, rows), arguments


def chunk_width(seeds: int, reread_bytes: int = 0) -> int:
    """The largest power of 2 that vectorises well and still gives every worker a chunk.

    `reread_bytes` is what each seed reads over and over, which a CPU should hold in its cache.
    """
    cached = 1 << max(_CACHE_BYTES // (reread_bytes + 1), 16).bit_length() - 1
    most = min(_CPU_CHUNK, cached) if jax.default_backend() == "cpu" else _ACCELERATOR_CHUNK
    return min(most, 1 << (-(-seeds // len(worker_devices())) - 1).bit_length())


def in_parallel(jobs: Sequence[Callable[[Any], PyTree]]) -> Generator[PyTree]:
    """Yield each `job(device)` in order. Closing the iterator cancels the jobs not yet begun."""
    idle: SimpleQueue[Any] = SimpleQueue()
    for device in worker_devices():
        idle.put(device)

    def run(job: Callable[[Any], PyTree]) -> PyTree:
        device = idle.get()
        try:
            return job(device)
        finally:
            idle.put(device)

    with ThreadPoolExecutor(idle.qsize()) as pool:
        yield from pool.map(_in_our_precision(run), jobs)


def until_stopped(jobs: Sequence[Callable[[Any], None]], stopping: Event) -> None:
    """`in_parallel` for long jobs that watch `stopping`, which an error or an interrupt sets."""

    def run(job: Callable[[Any], None], device: Any) -> None:
        try:
            job(device)
        except BaseException:
            stopping.set()
            raise

    def run_all() -> None:
        list(in_parallel([partial(run, job) for job in jobs]))

    # `in_parallel` waits for its jobs even when interrupted, so this thread stays free to stop them.
    with ThreadPoolExecutor(1) as waiter:
        try:
            outcome = waiter.submit(_in_our_precision(run_all))
            while not wait([outcome], _WAKING_SECONDS).done:
                pass
            outcome.result()
        finally:
            stopping.set()


def in_chunks(job: Callable[[np.ndarray, Any], PyTree], seeds: int, width: int) -> PyTree:
    """`job(seed numbers, device)` for all the seeds, `width` at a time."""
    numbers = np.arange(seeds, dtype=np.uint32)
    return joined(list(in_parallel([partial(job, numbers[i : i + width]) for i in range(0, seeds, width)])))


def joined(chunks: list[PyTree]) -> PyTree:
    return jax.tree.map(lambda *parts: np.concatenate(parts), *chunks)


def _in_our_precision(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """`function`, made to run with this thread's precision settings in whichever thread calls it."""
    x64 = jax.config.read("jax_enable_x64")
    of_products = jax.config.values["jax_default_matmul_precision"]

    def run(*arguments: Any) -> PyTree:
        with jax.enable_x64(x64), jax.default_matmul_precision(of_products):
            return function(*arguments)

    return run


def worker_devices() -> list[Any]:
    """A device for each thread. One compiled loop keeps one core busy, so a CPU gets a thread per core."""
    devices = jax.local_devices()
    if devices[0].platform != "cpu":
        return devices
    cores = os.process_cpu_count() or 1
    return [devices[i % len(devices)] for i in range(max(cores, len(devices)))]


def device_memory(device: Any) -> int:
    """An accelerator's memory in bytes. One that does not say is taken to have 8 GiB."""
    return (device.memory_stats() or {}).get("bytes_limit", 2**33)


def _budget(device: Any) -> int:
    return _CPU_BYTES if device.platform == "cpu" else device_memory(device) // 4


@lru_cache(maxsize=64)
def _mapped(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    @wraps(function)
    def chunk(arguments: tuple[Any, ...], rows: PyTree) -> PyTree:
        return jax.vmap(lambda row: function(*arguments, row))(rows)

    return chunk
