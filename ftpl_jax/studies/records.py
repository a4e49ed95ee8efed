"""A cell's stored outcome, with a stamp that says what it is the outcome of."""

import dataclasses
import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
import xarray

from ftpl_jax.games import Solution, Strategy
from ftpl_jax.results.loading import load
from ftpl_jax.results.netcdf import read_netcdf, write_netcdf
from ftpl_jax.results.stamps import CELL_FILE, RESULTS, Stamp
from ftpl_jax.studies.plan import GameCell

GAMES = "games"
_CURVES = ("lowers", "uppers", "payoffs")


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
        return f"{GAMES if self.is_game else RESULTS}/{self.stamp.file_name}"

    def write(self, folder: Path) -> None:
        path, study = folder / self.file, {"cell": dataclasses.asdict(self.stamp), **self.notes}
        path.parent.mkdir(exist_ok=True)
        if self.is_game:
            write_netcdf(path, _game_dataset(self.outcome, study))
        else:
            settings = self.outcome.settings | {"study": study}
            named = dataclasses.replace(self.outcome, name=self.stamp.name, settings=settings)
            write_netcdf(path, named.to_xarray())

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None for a file that no study wrote, or that is not whole."""
        if not CELL_FILE.fullmatch(path.name):
            return None
        outcome: Any
        try:
            if path.parent.name == GAMES:
                outcome, study = _read_game(path)
            else:
                outcome = load(path)
                study = outcome.settings.pop("study")
            record = cls(Stamp(**study.pop("cell")), outcome, study)
        except FileNotFoundError, AttributeError, IndexError, KeyError, TypeError, ValueError:
            return None
        return record if path.name == record.stamp.file_name else None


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
    stored = read_netcdf(path)["/"]
    described = json.loads(stored.attrs["description"])
    x, y = (Strategy(stored[f"{side}_actions"].values, stored[f"{side}_weights"].values) for side in "xy")
    curves = {name: stored[name].values for name in _CURVES}
    proved = described["proved"] and tuple(described["proved"])
    solution = Solution(described["value"], x, y, stored["round"].values, proved=proved, **curves)
    return solution, described["study"]
