"""What the benchmarks share."""

import os
import platform
import time

import jax


def timed(function):
    """The result of a call, and its seconds."""
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def machine():
    device = jax.devices()[0].device_kind
    return f"JAX {jax.__version__}, Python {platform.python_version()}, {os.cpu_count()} cores, {device}"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))
