"""The stored form of a result: NetCDF 3, format 1. docs/results.md describes it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy.io import netcdf_file

from ftpl_jax.components import PyTree
from ftpl_jax.results.audit import Audit

FORMAT = 1


def write(path: Path, fields: Mapping[str, Any]) -> None:
    """Store a `Result`'s fields. The file appears whole or not at all."""
    per_seed = ("seed",) if fields["best_losses"].ndim == 2 else ()
    variables = {
        "round": (("round",), fields["checkpoints"].astype(np.int32)),
        "loss": (("seed", "round"), fields["losses"]),
        "best_loss": ((*per_seed, "round"), fields["best_losses"]),
        "best_action": ((*per_seed, "coordinate"), _flat(fields["best_action"], len(per_seed))),
    }
    if fields["actions"] is not None:
        variables["action"] = (("seed", "t", "coordinate"), _flat(fields["actions"], 2))
    if fields["lower_bound"] is not None:
        variables["lower_bound"] = per_seed, np.asarray(fields["lower_bound"])
    if fields["audit"] is not None:
        for name, values in vars(fields["audit"]).items():
            dimensions = ("audited_seed", "audited_round")[-values.ndim :]
            variables[f"audit_{name}"] = dimensions, values.astype(np.int32) if values.ndim == 1 else values
    unfinished = path.with_name(path.name + ".part")
    with netcdf_file(unfinished, "w", version=2) as file:
        file.ftpl_jax_format = FORMAT
        file.description = json.dumps(
            {
                "name": fields["name"],
                "settings": fields["settings"],
                "layout": _layout(fields["best_action"], len(per_seed)),
            }
        )
        for name, (dimensions, values) in variables.items():
            for dimension, length in zip(dimensions, values.shape, strict=True):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, length)
            file.createVariable(name, values.dtype, dimensions)[...] = values
    unfinished.replace(path)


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
    audit = {
        name.removeprefix("audit_"): values for name, values in arrays.items() if name.startswith("audit_")
    }
    return {
        "name": description["name"],
        "checkpoints": arrays["round"].astype(int),
        "losses": arrays["loss"],
        "best_losses": arrays["best_loss"],
        "best_action": _unflat(layout, arrays["best_action"]),
        "settings": description["settings"],
        "lower_bound": arrays.get("lower_bound"),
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
