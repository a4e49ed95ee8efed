"""One run's progress, and its checkpoint."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path

import jax
import numpy as np

from ftpl_jax._core.components import PyTree
from ftpl_jax._core.files import read_arrays, replacing, write_arrays
from ftpl_jax._jax.fingerprints import as_numpy, is_key

_MEASURED = "measured."
_CARRY = "carry."


@dataclass
class Run:
    """`measured` holds the curves up to `step` and, at the end, the held-out loss."""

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

    def resume(self, steps: int, leaves: int) -> None:
        """Go on from the checkpoint, if it is whole. Before the last step it has the carry's `leaves`."""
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
        if step == steps or (step and len(arrays) - len(measured) == leaves):
            self.measured = measured
            self.step = step
        else:
            warnings.warn(f"the checkpoint {self.path} is damaged, so that run starts again", stacklevel=4)

    def stored(self) -> dict[str, np.ndarray]:
        assert self.path is not None
        with self.path.open("rb") as file:
            return read_arrays(file)


def save_strip(runs: list[Run], carry: PyTree) -> None:
    leaves = list(map(as_numpy, jax.tree.leaves(carry)))
    for lane, run in enumerate(runs):
        run.save([leaf[lane] for leaf in leaves])


def load_strip(runs: list[Run], like: PyTree) -> PyTree:
    """The stored carries, stacked. `like` gives the structure and types of one."""
    stored = [run.stored() for run in runs]

    def stacked(index: int, model: jax.ShapeDtypeStruct) -> PyTree:
        values = np.stack([arrays[f"{_CARRY}{index}"] for arrays in stored])
        if is_key(model):
            return jax.random.wrap_key_data(jax.device_put(values))
        return values.view(model.dtype)  # NumPy stores bfloat16 as bare bytes

    models, structure = jax.tree.flatten(like)
    return jax.tree.unflatten(structure, [stacked(*pair) for pair in enumerate(models)])
