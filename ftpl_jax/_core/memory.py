"""Measures memory, and refuses work that it cannot hold before the system kills the process for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from threading import Event, Thread

import psutil

_SAMPLING_SECONDS = 0.02


@dataclass
class Usage:
    peak: int  # bytes


@cache
def total() -> int:
    return psutil.virtual_memory().total


def in_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


@contextmanager
def watched() -> Iterator[Usage]:
    """The most memory that this process holds during the block."""
    process = psutil.Process()
    ended = Event()
    usage = Usage(process.memory_info().rss)

    def sample() -> None:
        while not ended.wait(_SAMPLING_SECONDS):
            usage.peak = max(usage.peak, process.memory_info().rss)

    Thread(target=sample, daemon=True).start()
    try:
        yield usage
    finally:
        ended.set()


def check(size: float, what: str, remedy: str) -> None:
    if size > total():
        raise ValueError(
            f"{what} would take about {in_bytes(size)}, and this machine has "
            f"{in_bytes(total())} of memory; {remedy}"
        )
