"""The stored form of a result, format 1, and of several together. docs/results.md describes them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from ftpl_jax._core.actions import flattened, split_into
from ftpl_jax._core.components import PyTree
from ftpl_jax._core.files import remove_abandoned_drafts
from ftpl_jax.results.audit import Audit
from ftpl_jax.results.estimate import Estimate, Measured
from ftpl_jax.results.netcdf import read_netcdf, write_netcdf
from ftpl_jax.results.strata import Strata

if TYPE_CHECKING:
    import xarray

FORMAT = 1
_OPTIONAL = {"lower_bound": (), "dynamic_loss": (), "switching_losses": ("switches",)}
_ALONG_ROUNDS = {"sampler_shifts": "sampler_replicate", "margins": "side"}

Fields = dict[str, Any]  # of a `Result`


class Collection(NamedTuple):
    """A stored comparison. `settings` are a sweep's."""

    results: dict[str, Fields]
    settings: dict[str, dict[str, Any]] | None


def save(path: str | Path, data: "xarray.Dataset | xarray.DataTree") -> None:
    remove_abandoned_drafts(Path(path).parent)
    write_netcdf(Path(path), data)


def as_tree(results: Mapping[str, "xarray.Dataset"], settings: Mapping[str, Any] | None) -> "xarray.DataTree":
    """A group for each result, under a root that has their final regrets."""
    import xarray  # slow to import

    finals = {
        part: ("learner", [float(result[part][-1]) for result in results.values()])
        for part in ("regret", "stderr", "low", "high")
    }
    description = _as_json({"names": list(results), "sweep": settings})
    attributes = {"ftpl_jax_comparison_format": FORMAT, "description": description}
    groups = {f"result_{number}": result for number, result in enumerate(results.values())}
    return xarray.DataTree.from_dict(
        {"/": xarray.Dataset(finals, {"learner": list(results)}, attributes), **groups}
    )


def as_dataset(fields: Mapping[str, Any]) -> "xarray.Dataset":
    import xarray  # slow to import

    per_seed = ("seed",) if fields["best_losses"].ndim == 2 else ()
    variables = {
        "loss": (("seed", "round"), fields["losses"]),
        "best_loss": ((*per_seed, "round"), fields["best_losses"]),
        "best_action": ((*per_seed, "coordinate"), flattened(fields["best_action"], len(per_seed))),
    }
    if fields["actions"] is not None:
        variables["action"] = (("seed", "t", "coordinate"), flattened(fields["actions"], 2))
    for name, dimensions in _OPTIONAL.items():
        if fields[name] is not None:
            variables[name] = (*per_seed, *dimensions), np.asarray(fields[name])
    for name, dimension in _ALONG_ROUNDS.items():
        if fields[name] is not None:
            variables[name] = (dimension, "round"), fields[name]
    if fields["audit"]:
        for name, values in vars(fields["audit"]).items():
            if values is not None:
                variables[f"audit_{name}"] = ("audited_seed", "audited_round")[-values.ndim :], values
    if fields["strata"]:
        for name, values in vars(fields["strata"]).items():
            axes = ("level", "round", "replicate") if values.ndim == 3 else ("round",)
            variables[f"strata_{name}"] = axes, values
    coordinates = {"round": fields["checkpoints"]}
    if measured := fields["measured"]:
        coordinates["measure"] = np.array(list(measured), object)
        variables["measure_sums"] = (
            ("measure", "seed", "round"),
            np.stack([each.sums for each in measured.values()]),
        )
        variables["measure_margins"] = (
            ("measure", "side", "round"),
            np.stack([each.margins for each in measured.values()]),
        )
        curves = np.array([each.curve for each in measured.values()])
        for number, part in enumerate(Estimate._fields):
            variables[f"measure_{part}"] = ("measure", "round"), curves[:, number]
    layout = _layout(fields["best_action"], len(per_seed))
    description = _as_json({"name": fields["name"], "settings": fields["settings"], "layout": layout})
    attributes = {"ftpl_jax_format": FORMAT, "description": description}
    return xarray.Dataset(variables, coordinates, attributes)


def read(path: Path) -> Fields | Collection:
    groups = read_netcdf(path)
    attributes = groups["/"].attrs
    version = attributes.get("ftpl_jax_format", attributes.get("ftpl_jax_comparison_format"))
    if version is None:
        raise ValueError(f"{path} is not a whole ftpl_jax result file")
    if version > FORMAT:
        raise ValueError(f"{path} has format {version}, and this ftpl_jax reads up to {FORMAT}; upgrade it")
    if "ftpl_jax_format" in attributes:
        return _fields(groups["/"])
    description = json.loads(attributes["description"])
    results = {name: _fields(groups[f"/result_{number}"]) for number, name in enumerate(description["names"])}
    return Collection(results, description["sweep"])


def as_plain(value: Any) -> Any:
    """An array or a NumPy or JAX number as Python's own numbers. Anything else is left as it is."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic | jax.Array) else value


def _as_json(description: Any) -> str:
    """A user's learner may describe itself with any object, which must not cost the result."""
    return json.dumps(
        description, default=lambda thing: str(thing) if as_plain(thing) is thing else as_plain(thing)
    )


def _fields(stored: "xarray.Dataset") -> Fields:
    description = json.loads(stored.attrs["description"])
    arrays = {str(name): variable.values for name, variable in stored.variables.items()}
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
        "measured": {
            str(name): Measured(arrays["measure_sums"][number], arrays["measure_margins"][number])
            for number, name in enumerate(arrays.get("measure", ()))
        },
        **{name: arrays.get(name) for name in (*_OPTIONAL, *_ALONG_ROUNDS)},
        "strata": Strata(**strata) if strata else None,
        "audit": Audit(**audit) if audit else None,
        "actions": _unflat(layout, arrays["action"]) if "action" in arrays else None,
    }


def _layout(action: PyTree, batch_axes: int) -> list[tuple[str, tuple[int, ...]]]:
    """Each leaf's path and shape, in the order of the coordinates."""
    leaves = jax.tree.leaves_with_path(action)
    return [
        (jax.tree_util.keystr(path, simple=True, separator="/"), leaf.shape[batch_axes:])
        for path, leaf in leaves
    ]


def _unflat(layout: list[tuple[str, list[int]]], flat: np.ndarray) -> PyTree:
    """An array action comes back as it was, and any other pytree as a dict by path."""
    paths, shapes = zip(*layout, strict=True)
    leaves = dict(zip(paths, split_into(shapes, flat), strict=True))
    return leaves.get("", leaves)
