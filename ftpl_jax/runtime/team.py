"""The processes that run one study together, through `jax.distributed`. Alone, a process is a team of one."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import jax
import numpy as np
from jax.experimental import multihost_utils

from ftpl_jax._core.checks import in_words
from ftpl_jax._core.npz import pack, unpack

Files = dict[str, bytes]

_FAILED = "!failed"
_STOPPED = "!stopped"
# Messages are sent in blocks whose size is a power of 2, since each new size compiles.
_LEAST_BLOCK = 2**12  # bytes
_MOST_BLOCK = 2**24  # bytes
_LONGEST_WAIT = 2_000_000  # seconds: 23 days, which is about the most milliseconds that 32 bits hold


class LostProcessError(ConnectionError):
    """Another process died, or cannot be reached."""


class _ReportedError(Exception):
    """A fault that every process already knows of."""


class _PeerFailedError(_ReportedError, ValueError): ...


class _PeerStoppedError(_ReportedError, OSError): ...


def join(coordinator: str | None, processes: int | None, process: int | None) -> None:
    """Connect to the other processes. With no arguments, JAX finds them from the scheduler's variables."""
    jax.config.update("jax_enable_preemption_service", False)  # it would ignore a scheduler's SIGTERM
    # XLA ends a wait for another process after 30 minutes, and one chunk can take longer. A process that
    # has died is noticed without that.
    os.environ["XLA_FLAGS"] = (
        f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_collective_timeout_seconds={_LONGEST_WAIT}".strip()
    )
    detection = None if coordinator is None else "deactivate"
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process,
            cluster_detection_method=detection,
            coordinator_bind_address=coordinator,  # by default it listens on every interface
        )
    except (RuntimeError, ValueError) as error:
        raise ValueError(
            f"cannot join the other processes ({error}). "
            "Outside a scheduler, give --coordinator, --processes and --process"
        ) from error
    share({})  # connections time out soon, so they are made before the processes drift apart


def leads() -> bool:
    """Whether this process keeps the output folder."""
    return jax.process_index() == 0


def share(files: Mapping[str, bytes]) -> list[Files]:
    """What each process passed to this same call."""
    if jax.process_count() == 1:
        return [dict(files)]
    shared = _exchange(files)
    for number, theirs in enumerate(shared):
        for mark, kind in ((_STOPPED, _PeerStoppedError), (_FAILED, _PeerFailedError)):
            if mark in theirs:
                raise kind(f"process {number}: {theirs[mark].decode()}")
    return shared


@contextmanager
def together() -> Iterator[None]:
    """A block that fails in all processes if it fails in any.

    Every process ends it with a `share`, so a fault's report always meets exactly one call in the others.
    """
    try:
        yield
    except _ReportedError, LostProcessError:
        raise
    except Exception as error:
        if jax.process_count() > 1:
            report = {_STOPPED if isinstance(error, OSError) else _FAILED: in_words(error).encode()}
            if any(_STOPPED in theirs for theirs in _exchange(report)) and not isinstance(error, OSError):
                raise _PeerStoppedError("another process could not use its files") from error
        raise
    share({})


def _exchange(files: Mapping[str, bytes]) -> list[Files]:
    message = pack({name: np.frombuffer(content, np.uint8) for name, content in files.items()})
    sizes = [int.from_bytes(row) for row in _gathered(len(message).to_bytes(8))]
    block = min(max(1 << max(sizes).bit_length(), _LEAST_BLOCK), _MOST_BLOCK)
    messages = [bytearray() for _ in sizes]
    for start in range(0, max(sizes), block):
        rows = _gathered(message[start : start + block].ljust(block))
        for whole, size, row in zip(messages, sizes, rows, strict=True):
            whole += row[: size - len(whole)]
    return [{name: array.tobytes() for name, array in unpack(bytes(whole)).items()} for whole in messages]


def _gathered(content: bytes) -> list[bytes]:
    try:
        return [row.tobytes() for row in multihost_utils.process_allgather(np.frombuffer(content, np.uint8))]
    except (RuntimeError, ValueError) as error:
        raise LostProcessError(f"lost contact with another process ({str(error).splitlines()[0]})") from error
