"""Reads and writes the NetCDF files that results, games and trainings are stored in."""

from pathlib import Path
from typing import TYPE_CHECKING

from ftpl_jax._core.files import replacing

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
