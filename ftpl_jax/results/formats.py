"""The containers that arrays are stored in: NetCDF for results, and .npz for work in progress."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from ftpl_jax.files import replacing

if TYPE_CHECKING:
    import xarray

_NETCDF3_BYTES = 2**31 - 4  # the most in one variable


def write_netcdf(path: Path, data: "xarray.Dataset | xarray.DataTree") -> None:
    """NetCDF 3 is several times as quick to write. Groups and very large arrays need NetCDF 4."""
    import xarray  # slow to import

    with replacing(path) as draft:
        if isinstance(data, xarray.Dataset) and all(part.nbytes <= _NETCDF3_BYTES for part in data.values()):
            data.to_netcdf(draft, engine="scipy")
        else:
            data.to_netcdf(draft, engine="h5netcdf")


def read_netcdf(path: Path) -> dict[str, "xarray.Dataset"]:
    """The file's groups by their paths, in memory. The root is "/"."""
    import h5py
    import xarray

    try:
        if not h5py.is_hdf5(path):
            with path.open("rb") as file:
                return {"/": xarray.load_dataset(file, engine="scipy")}
        with xarray.open_datatree(path, engine="h5netcdf") as tree:
            return {node.path: node.to_dataset(inherit=False).load() for node in tree.subtree}
    except FileNotFoundError, PermissionError, MemoryError:
        raise
    except Exception as error:  # damage shows as almost any error
        raise ValueError(f"{path} is not a whole ftpl_jax result file") from error


def pack(arrays: Mapping[str, np.ndarray]) -> bytes:
    buffer = io.BytesIO()
    write_arrays(buffer, arrays)
    return buffer.getvalue()


def unpack(content: bytes) -> dict[str, np.ndarray]:
    return read_arrays(io.BytesIO(content))


def write_arrays(file: IO[bytes], arrays: Mapping[str, np.ndarray]) -> None:
    np.savez(file, **arrays)  # type: ignore[arg-type]


def read_arrays(file: IO[bytes]) -> dict[str, np.ndarray]:
    """A `ValueError` if any array fails its checksum."""
    try:
        return dict(np.load(file, allow_pickle=False))
    except MemoryError:
        raise
    except Exception as error:  # damage shows as almost any error
        raise ValueError(f"the arrays are damaged ({error})") from error
