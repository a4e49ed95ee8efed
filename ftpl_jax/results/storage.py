"""The stored form of a result: NetCDF 3, format 1. docs/results.md describes it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from scipy.io import netcdf_file

from ftpl_jax.components import PyTree
from ftpl_jax.results.audit import Audit
from ftpl_jax.results.strata import Strata

if TYPE_CHECKING:
    import xarray

FORMAT = 1
_OPTIONAL = {"lower_bound": (), "dynamic_loss": (), "switching_losses": ("switches",)}


def write(path: Path, fields: Mapping[str, Any]) -> None:
    """Store a `Result`'s fields. The file appears whole or not at all."""
    unfinished = path.with_name(path.name + ".part")
    as_dataset(fields).to_netcdf(unfinished, engine="scipy", format="NETCDF3_64BIT")
    unfinished.replace(path)


def as_dataset(fields: Mapping[str, Any]) -> "xarray.Dataset":
    import xarray  # slow to import

    per_seed = ("seed",) if fields["best_losses"].ndim == 2 else ()
    variables = {
        "loss": (("seed", "round"), fields["losses"]),
        "best_loss": ((*per_seed, "round"), fields["best_losses"]),
        "best_action": ((*per_seed, "coordinate"), _flat(fields["best_action"], len(per_seed))),
    }
    if fields["actions"] is not None:
        variables["action"] = (("seed", "t", "coordinate"), _flat(fields["actions"], 2))
    for name, dimensions in _OPTIONAL.items():
        if fields[name] is not None:
            variables[name] = (*per_seed, *dimensions), np.asarray(fields[name])
    for name, values in vars(fields["audit"]).items() if fields["audit"] else ():
        variables[f"audit_{name}"] = ("audited_seed", "audited_round")[-values.ndim :], values
    for name, values in vars(fields["strata"]).items() if fields["strata"] else ():
        variables[f"strata_{name}"] = (
            ("level", "round", "replicate") if values.ndim == 3 else ("round",),
            values,
        )
    layout = _layout(fields["best_action"], len(per_seed))
    description = json.dumps({"name": fields["name"], "settings": fields["settings"], "layout": layout})
    attributes = {"ftpl_jax_format": FORMAT, "description": description}
    return xarray.Dataset(variables, {"round": fields["checkpoints"]}, attributes)


def read(path: Path) -> dict[str, Any]:
    """The fields of the `Result` stored at `path`."""
    try:
        with netcdf_file(path, mmap=False) as file:
            version, description = int(file.ftpl_jax_format), json.loads(file.description)
            arrays = {
                name: v.data.astype(v.data.dtype.newbyteorder("=")) for name, v in file.variables.items()
            }
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise ValueError(f"{path} is not a whole ftpl_jax result file") from error
    if version > FORMAT:
        raise ValueError(f"{path} has format {version}, and this ftpl_jax reads up to {FORMAT}; upgrade it")
    layout = description["layout"]
    audit, strata = (
        {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}
        for prefix in ("audit_", "strata_")
    )
    return {
        "name": description["name"],
        "checkpoints": arrays["round"].astype(int),
        "losses": arrays["loss"],
        "best_losses": arrays["best_loss"],
        "best_action": _unflat(layout, arrays["best_action"]),
        "settings": description["settings"],
        **{name: arrays.get(name) for name in _OPTIONAL},
        "strata": Strata(**strata) if strata else None,
        "audit": Audit(**audit) if audit else None,
        "actions": _unflat(layout, arrays["action"]) if "action" in arrays else None,
    }


def _flat(actions: PyTree, batch_axes: int) -> np.ndarray:
    return np.concatenate(
        [leaf.reshape(*leaf.shape[:batch_axes], -1) for leaf in jax.tree.leaves(actions)], -1
    )


def _layout(action: PyTree, batch_axes: int) -> list[tuple[str, tuple[int, ...]]]:
    """Each leaf's path and shape, in the order of the coordinates."""
    leaves = jax.tree.leaves_with_path(action)
    return [
        (jax.tree_util.keystr(path, simple=True, separator="/"), leaf.shape[batch_axes:])
        for path, leaf in leaves
    ]


def _unflat(layout: list[tuple[str, list[int]]], flat: np.ndarray) -> PyTree:
    """An array action comes back as it was, and any other pytree as a dict by path."""
    ends = np.cumsum([np.prod(shape, dtype=int) for _, shape in layout])
    parts = np.split(flat, ends[:-1], axis=-1)
    leaves = {
        name: part.reshape((*flat.shape[:-1], *shape))
        for (name, shape), part in zip(layout, parts, strict=True)
    }
    return leaves.get("", leaves)
