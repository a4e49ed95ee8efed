"""One trial's progress, and its checkpoint."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path

import jax
import numpy as np

from ftpl_jax._core.components import PyTree
from ftpl_jax._core.files import replacing
from ftpl_jax._core.npz import read_arrays, write_arrays
from ftpl_jax._jax.fingerprints import as_numpy, is_key

_MEASURED = "measured."
_CARRY = "carry."


@dataclass
class Trial:
    """One optimizer at one rate from one seed.

    `measured` holds the curves up to `step` and, at the end, the held-out loss. `path` is the checkpoint's
    file, or None if it keeps none.
    """

    optimizer: str
    rate: float
    seed: int
    path: Path | None
    step: int = 0
    measured: dict[str, np.ndarray] = field(default_factory=dict)

    def extend(self, curves: dict[str, np.ndarray]) -> None:
        self.measured = {name: np.r_[self.measured.get(name, new[:0]), new] for name, new in curves.items()}
        self.step = len(self.measured["loss"])

    def save(self, leaves: list[np.ndarray]) -> None:
        """Store the curves and the carry's leaves. The file appears whole or not at all."""
        if self.path is None:
            return
        arrays = {_MEASURED + name: values for name, values in self.measured.items()}
        arrays |= {f"{_CARRY}{index}": leaf for index, leaf in enumerate(leaves)}
        with replacing(self.path) as draft, draft.open("wb") as file:
            write_arrays(file, arrays)

    def resume(self, steps: int, carry_leaves: int) -> None:
        """Go on from the checkpoint, if it is whole. That of an unfinished trial must hold the carry too."""
        if self.path is None or not self.path.exists():
            return
        try:
            arrays = self.stored()
        except ValueError:
            arrays = {}
        measured = {
            name.removeprefix(_MEASURED): part for name, part in arrays.items() if name.startswith(_MEASURED)
        }
        step = len(measured.get("loss", ()))
        has_carry = len(arrays) - len(measured) == carry_leaves
        if step == steps or (step > 0 and has_carry):
            self.measured = measured
            self.step = step
        else:
            warnings.warn(f"the checkpoint {self.path} is damaged, so that run starts again", stacklevel=4)

    def stored(self) -> dict[str, np.ndarray]:
        assert self.path is not None
        with self.path.open("rb") as file:
            return read_arrays(file)


# Trials of one optimizer that are at the same step. Their carries are stacked along a leading axis.
Group = list[Trial]


def save_group(trials: Group, carry: PyTree) -> None:
    """Write each trial's checkpoint. A finished group needs no carry, and passes None."""
    leaves = list(map(as_numpy, jax.tree.leaves(carry)))
    for position, trial in enumerate(trials):
        trial.save([leaf[position] for leaf in leaves])


def load_group(trials: Group, like: PyTree) -> PyTree:
    """The stored carries, stacked. `like` gives the structure and types of one."""
    stored = [trial.stored() for trial in trials]

    def stacked(index: int, leaf: jax.ShapeDtypeStruct) -> PyTree:
        values = np.stack([arrays[f"{_CARRY}{index}"] for arrays in stored])
        if is_key(leaf):
            return jax.random.wrap_key_data(jax.device_put(values))
        return values.view(leaf.dtype)  # NumPy stores bfloat16 as bare bytes

    leaves, structure = jax.tree.flatten(like)
    return jax.tree.unflatten(structure, [stacked(index, leaf) for index, leaf in enumerate(leaves)])
