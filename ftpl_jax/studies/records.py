"""A cell's stored outcome, with a stamp that says what it is the outcome of."""

import dataclasses
import json
import math
import re
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
import xarray

from ftpl_jax.games import Solution, Strategy
from ftpl_jax.results import storage
from ftpl_jax.results.result import Result
from ftpl_jax.studies.files import replacing
from ftpl_jax.studies.identity import Identity, digest
from ftpl_jax.studies.plan import Cell, GameCell, cell_name

RESULTS, GAMES = "results", "games"
_CURVES = ("lowers", "uppers", "payoffs")


@dataclass(frozen=True)
class Stamp:
    """Which cell of which study. `seeds` and `tolerance` are what was asked for."""

    position: int
    label: str
    swept: dict[str, Any]
    shared: list[str]
    identity: Identity
    seeds: int
    tolerance: float | None

    @classmethod
    def of(cls, position: int, cell: Cell, identity: Identity) -> Self:
        asked = cell.run.options().least_seeds, cell.run.tolerance
        return cls(position, cell.label, cell.swept, list(cell.shared), identity, *asked)

    @property
    def name(self) -> str:
        return cell_name(self.label, self.swept)

    @cached_property
    def work(self) -> str:
        """The same for all cells that can use each other's chunks."""
        return digest(self.identity)

    @cached_property
    def numbers(self) -> str:
        """The same for all cells that have the same outcome."""
        return digest([self.work, self.seeds, self.tolerance])

    def covers(self, other: "Stamp") -> bool:
        """Whether this is the other's run, or more of it."""
        tighter = (self.tolerance or math.inf) <= (other.tolerance or math.inf)
        return self.work == other.work and self.seeds >= other.seeds and tighter


@dataclass(frozen=True, eq=False)
class Record:
    """`notes` has the study's text, the seconds taken, and the counts of chunks."""

    stamp: Stamp
    outcome: Any  # a Result or a Solution
    notes: dict[str, Any]

    @property
    def is_game(self) -> bool:
        return isinstance(self.outcome, Solution)

    @property
    def file(self) -> str:
        stamp = self.stamp
        slug = re.sub(r"[^\w.]+", "-", stamp.name, flags=re.ASCII).strip("-.")[:60]
        return f"{GAMES if self.is_game else RESULTS}/{stamp.position:04}-{slug}-{stamp.numbers[:8]}.nc"

    def write(self, folder: Path) -> None:
        path, study = folder / self.file, {"cell": dataclasses.asdict(self.stamp), **self.notes}
        path.parent.mkdir(exist_ok=True)
        with replacing(path) as draft:
            if self.is_game:
                _game_dataset(self.outcome, study).to_netcdf(draft, engine="scipy")
            else:
                settings = self.outcome.settings | {"study": study}
                dataclasses.replace(self.outcome, name=self.stamp.name, settings=settings).save(draft)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None for a file that no study wrote, or that is not whole."""
        outcome: Any
        try:
            if path.parent.name == GAMES:
                outcome, study = _read_game(path)
            else:
                outcome = Result(**storage.read(path))
                study = outcome.settings.pop("study")
            record = cls(Stamp(**study.pop("cell")), outcome, study)
        except (FileNotFoundError, AttributeError, IndexError, KeyError, TypeError, ValueError):
            return None
        return record if path.name == Path(record.file).name else None  # a copy is the user's own


def flat_actions(strategy: Strategy) -> np.ndarray:
    return np.hstack([leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves(strategy.actions)])


def game_notes(cell: GameCell) -> dict[str, Any]:
    """What a `Result` has among its settings, and the value that the catalogue states."""
    versions = {"ftpl_jax": version("ftpl-jax"), "jax": jax.__version__}
    run = {"key": cell.run.key, "precision": cell.run.precision, "device": jax.local_devices()[0].device_kind}
    return run | versions | {"known_value": cell.game.value}


def _game_dataset(solution: Solution, study: dict[str, Any]) -> xarray.Dataset:
    variables: dict[str, Any] = {name: ("round", getattr(solution, name)) for name in (*_CURVES, "gaps")}
    for side, strategy in (("x", solution.x_strategy), ("y", solution.y_strategy)):
        variables[f"{side}_actions"] = (f"{side}_action", f"{side}_coordinate"), flat_actions(strategy)
        variables[f"{side}_weights"] = f"{side}_action", strategy.weights
    description = json.dumps({"value": solution.value, "proved": solution.proved, "study": study})
    attributes = {"ftpl_jax_game_format": 1, "description": description}
    return xarray.Dataset(variables, {"round": solution.checkpoints}, attributes)


def _read_game(path: Path) -> tuple[Solution, dict[str, Any]]:
    stored = xarray.load_dataset(path, engine="scipy")
    described = json.loads(stored.attrs["description"])
    x, y = (Strategy(stored[f"{side}_actions"].values, stored[f"{side}_weights"].values) for side in "xy")
    curves = {name: stored[name].values for name in _CURVES}
    proved = described["proved"] and tuple(described["proved"])
    solution = Solution(described["value"], x, y, stored["round"].values, proved=proved, **curves)
    return solution, described["study"]
