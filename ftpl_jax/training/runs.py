"""One run's progress, and its checkpoint."""

from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4
from zipfile import BadZipFile

import jax
import numpy as np

from ftpl_jax.components import PyTree
from ftpl_jax.training.steps import is_key, plain

_MEASURED, _CARRY = "measured.", "carry."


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
        unfinished = self.path.with_suffix(f".{uuid4().hex}.part")
        with unfinished.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        unfinished.replace(self.path)

    def resume(self) -> None:
        if self.path is not None and self.path.exists():
            self.measured = self.stored(_MEASURED)
            self.step = len(self.measured["loss"])

    def stored(self, prefix: str) -> dict[str, np.ndarray]:
        try:
            with Path(str(self.path)).open("rb") as file, np.load(file) as arrays:
                return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
        except (BadZipFile, EOFError, ValueError) as error:
            raise ValueError(f"the checkpoint {self.path} is damaged; delete it to redo that run") from error


def save_strip(runs: list[Run], carry: PyTree) -> None:
    leaves = list(map(plain, jax.tree.leaves(carry)))
    for lane, run in enumerate(runs):
        run.save([leaf[lane] for leaf in leaves])


def load_strip(runs: list[Run], like: PyTree) -> PyTree:
    """The stored carries, stacked. `like` gives the structure and types of one."""
    stored = [run.stored(_CARRY) for run in runs]

    def stacked(index: int, model: jax.ShapeDtypeStruct) -> PyTree:
        values = np.stack([leaves[str(index)] for leaves in stored])
        if is_key(model):
            return jax.random.wrap_key_data(jax.device_put(values))
        return values.view(model.dtype)  # NumPy stores bfloat16 as bare bytes

    models, structure = jax.tree.flatten(like)
    return jax.tree.unflatten(structure, [stacked(*pair) for pair in enumerate(models)])
