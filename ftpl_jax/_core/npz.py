"""Arrays by name as .npz, which has checksums: for chunks, checkpoints and messages between processes."""

import io
from collections.abc import Mapping
from typing import IO

import numpy as np


def pack(arrays: Mapping[str, np.ndarray]) -> bytes:
    buffer = io.BytesIO()
    write_arrays(buffer, arrays)
    return buffer.getvalue()


def unpack(content: bytes) -> dict[str, np.ndarray]:
    return read_arrays(io.BytesIO(content))


def write_arrays(file: IO[bytes], arrays: Mapping[str, np.ndarray]) -> None:
    np.savez(file, **arrays)  # type: ignore[arg-type]


def read_arrays(file: IO[bytes]) -> dict[str, np.ndarray]:
    """Read all the arrays. Raises `ValueError` if one fails its checksum."""
    try:
        return dict(np.load(file, allow_pickle=False))
    except MemoryError:
        raise
    except Exception as error:  # damage shows as almost any error
        raise ValueError(f"the arrays are damaged ({error})") from error
