"""Writes files so that each appears whole or not at all, and replaces none that it should not."""

import hashlib
import os
import re
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import psutil

OVERWRITE_ADVICE = "choose another --out, or pass --overwrite"
_MACHINE = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]
_DRAFT = re.compile(r"\.ftpl-jax-(?P<machine>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{32}\.unfinished")
_ABANDONED_SECONDS = 3600  # since the last write. We cannot ask whether a process on another machine is alive


@contextmanager
def replacing(path: Path, sync: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `path` when the block succeeds.

    `sync` first flushes it to the disk. Turn that off only for a file that has its own checksum.
    """
    path = path.resolve()  # a link stays a link
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    draft = path.with_name(f".ftpl-jax-{_MACHINE}-{os.getpid()}-{uuid4().hex}.unfinished")
    try:
        yield draft
        if sync:
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def refuse_to_replace(paths: Iterable[Path], reason: str = "exists", remedy: str = OVERWRITE_ADVICE) -> None:
    """Raise `FileExistsError` with "<path> <reason>; <remedy>" for the first path that exists."""
    for path in paths:
        if path.exists():
            raise FileExistsError(f"{path} {reason}; {remedy}")


def write_bytes(path: Path, content: bytes, sync: bool = True) -> None:
    with replacing(path, sync) as draft:
        draft.write_bytes(content)


def remove_abandoned_drafts(folder: Path) -> None:
    """Delete what killed processes left. A draft that is still being written stays."""
    for path in folder.glob(".ftpl-jax-*"):
        if named := _DRAFT.fullmatch(path.name):
            died = named["machine"] == _MACHINE and not psutil.pid_exists(int(named["process"]))
            with suppress(FileNotFoundError, PermissionError):  # finished meanwhile, or another user's
                if died or time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()
