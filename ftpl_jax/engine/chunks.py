"""Runs a function of the seed's number in chunks, on every core or device."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from queue import SimpleQueue
from typing import Any

import jax
import numpy as np

from ftpl_jax.components import PyTree
from ftpl_jax.compiler import tuned_jit

_CPU_CHUNK, _ACCELERATOR_CHUNK = 256, 16384
_CPU_BYTES = 2**28  # of working memory for one chunk


def over_seeds(function: Callable[..., PyTree], arguments: tuple[Any, ...], seeds: int) -> Iterator[PyTree]:
    """Yield `function(*arguments, seed)` for seed = 0, 1, ..., as NumPy arrays with a chunk of seeds in front."""
    devices = jax.local_devices()
    workers = max(len(devices), _cores()) if devices[0].platform == "cpu" else len(devices)
    size = _chunk_size(function, arguments, seeds, workers, devices[0])
    firsts = range(0, seeds, size)
    idle: SimpleQueue[Callable[[int], PyTree]] = SimpleQueue()
    runners = [_runner(function, arguments, size, device) for device in devices[: len(firsts)]]
    for worker in range(workers):
        idle.put(runners[worker % len(runners)])
    x64 = jax.config.read("jax_enable_x64")

    def run(first: int) -> PyTree:
        runner = idle.get()
        try:
            with jax.enable_x64(x64):  # the caller's setting may be local to its thread
                return jax.tree.map(lambda leaf: np.asarray(leaf)[: seeds - first], runner(first))
        finally:
            idle.put(runner)

    with ThreadPoolExecutor(workers) as pool:
        yield from pool.map(run, firsts)  # closing the generator cancels the chunks not yet begun


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _chunk_size(
    function: Callable[..., PyTree], arguments: tuple[Any, ...], seeds: int, workers: int, device: Any
) -> int:
    """The largest power of 2 that keeps every worker busy, vectorises well and fits in memory."""
    on_cpu = device.platform == "cpu"
    budget = _CPU_BYTES if on_cpu else (device.memory_stats() or {}).get("bytes_limit", 2**33) // 4
    size = min(_CPU_CHUNK if on_cpu else _ACCELERATOR_CHUNK, 1 << (-(-seeds // workers) - 1).bit_length())
    while size > 1:
        memory = _compile(function, jax.device_put(arguments, device), size, device).memory_analysis()
        needed = memory.temp_size_in_bytes + memory.output_size_in_bytes
        if needed <= budget:
            break
        size = max(size >> int(needed // budget).bit_length(), 1)
    return size


def _runner(
    function: Callable[..., PyTree], arguments: tuple[Any, ...], size: int, device: Any
) -> Callable[[int], PyTree]:
    placed = jax.device_put(arguments, device)
    compiled = _compile(function, placed, size, device)
    return lambda first: compiled(placed, np.arange(first, first + size, dtype=np.uint32))


def _compile(function: Callable[..., PyTree], arguments: tuple[Any, ...], size: int, device: Any) -> Any:
    seeds = jax.ShapeDtypeStruct((size,), np.uint32)
    return tuned_jit(_mapped(function), device.platform).lower(arguments, seeds).compile()


@cache
def _mapped(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    def chunk(arguments: tuple[Any, ...], seeds: jax.Array) -> PyTree:
        return jax.vmap(lambda seed: function(*arguments, seed))(seeds)

    return chunk
