"""The records of a study's cells: how each kind is stored, read back and summarised."""

import dataclasses
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import xarray

from ftpl_jax._core.actions import flattened
from ftpl_jax.games import Solution, Strategy
from ftpl_jax.results.loading import load
from ftpl_jax.results.netcdf import read_netcdf, write_netcdf
from ftpl_jax.results.result import totals_table, with_measures
from ftpl_jax.results.stamps import CELL_FILE, RESULTS, Stamp

type Table = list[tuple[str, ...]]  # the first row is the header
type Row = dict[str, Any]  # of a CSV file

SUMMARY = "summary.csv"
_GAME_CURVES = ("lowers", "uppers", "payoffs")


@dataclass(frozen=True, eq=False)
class Record(ABC):
    """A cell's outcome, with the stamp that identifies the cell.

    `notes` has the study's text, the seconds taken, and the counts of chunks.
    """

    stamp: Stamp
    outcome: Any
    notes: dict[str, Any]

    subfolder: ClassVar[str]
    plot_file: ClassVar[str]
    detail_files: ClassVar[tuple[str, ...]] = ()

    @property
    def file(self) -> str:
        return f"{self.subfolder}/{self.stamp.file_name}"

    @classmethod
    def derived_files(cls) -> tuple[str, ...]:
        """The names of the files that a study makes from records of this kind."""
        return SUMMARY, cls.plot_file, *cls.detail_files

    def write(self, folder: Path) -> None:
        (folder / self.subfolder).mkdir(exist_ok=True)
        write_netcdf(
            folder / self.file, self._dataset({"cell": dataclasses.asdict(self.stamp), **self.notes})
        )

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """The record in a file; or None if no study wrote the file, or it is not whole."""
        if not CELL_FILE.fullmatch(path.name):
            return None
        try:
            outcome, study = cls._stored(path)
            record = cls(Stamp(**study.pop("cell")), outcome, study)
        except FileNotFoundError, AttributeError, IndexError, KeyError, TypeError, ValueError:
            return None
        return record if path.name == record.stamp.file_name else None

    @property
    def facts(self) -> dict[str, Any]:
        """How, where and with which versions it was computed."""
        return self.notes

    @abstractmethod
    def summary_row(self) -> Row: ...

    def detail_rows(self) -> dict[str, list[Row]]:
        """Its rows in each of `detail_files`."""
        return {}

    @classmethod
    @abstractmethod
    def table(cls, records: Sequence[Record]) -> Table:
        """A table of the records' outcomes, for the terminal and the report."""

    @abstractmethod
    def _dataset(self, study: dict[str, Any]) -> xarray.Dataset: ...

    @staticmethod
    @abstractmethod
    def _stored(path: Path) -> tuple[Any, dict[str, Any]]:
        """The outcome in a file, and the `study` that `_dataset` was given."""


class ResultRecord(Record):
    """A simulation's record, whose outcome is a `Result`."""

    subfolder = RESULTS
    plot_file = "regret.png"

    @property
    def facts(self) -> dict[str, Any]:
        return self.notes | self.outcome.settings

    def summary_row(self) -> Row:
        result = self.outcome
        settings = result.settings
        _, least, bound = result.comparator
        row = {
            "learner": self.stamp.label,
            "cell": self.stamp.name,
            "kind": settings["learner"].lower(),
            **{name: settings.get(name) for name in ("eta", "eta_source", "method")},
            "rounds": result.rounds,
            "seeds": result.seeds,
            **dict(zip(("regret", "stderr", "low", "high"), result.regret, strict=True)),
            "average_regret": result.average_regret.mean,
            "total_loss": result.total_loss.mean,
            "comparator_loss": np.mean(least),
            "comparator_lower_bound": None if bound is None else np.mean(bound),
            "oracle": settings.get("oracle"),
            "oracle_mean_gap": result.audit.mean_gap if result.audit else None,
            "file": self.file,
        }
        return with_measures(row, result.totals)

    @classmethod
    def table(cls, records: Sequence[Record]) -> Table:
        rows: Table = [
            ("cell", "regret (95% interval)", "regret / T", "total loss", "rounds", "seeds", "method")
        ]
        for record in records:
            result = record.outcome
            estimates = map(str, (result.regret, result.average_regret, result.total_loss))
            sizes = f"{result.rounds:,}", f"{result.seeds:,}"
            rows.append((record.stamp.name, *estimates, *sizes, result.settings["method"]))
        totals = totals_table([record.outcome for record in records])
        return [(*row, *more) for row, more in zip(rows, totals, strict=True)]

    def _dataset(self, study: dict[str, Any]) -> xarray.Dataset:
        settings = self.outcome.settings | {"study": study}
        return dataclasses.replace(self.outcome, name=self.stamp.name, settings=settings).to_xarray()

    @staticmethod
    def _stored(path: Path) -> tuple[Any, dict[str, Any]]:
        result: Any = load(path)
        return result, result.settings.pop("study")


class GameRecord(Record):
    """A game's record, whose outcome is a `Solution`."""

    subfolder = "games"
    plot_file = "gap.png"
    detail_files = ("gap.csv", "strategies.csv")

    def summary_row(self) -> Row:
        solution = self.outcome
        return {
            "cell": self.stamp.name,
            **{name: getattr(solution, name) for name in ("rounds", "value", "gap")},
            "low": solution.lowers[-1],
            "high": solution.uppers[-1],
            **dict(zip(("proved_low", "proved_high"), solution.proved or (None, None), strict=True)),
            **dict(zip(("x_regret", "y_regret"), solution.regrets, strict=True)),
            "known_value": self.notes["known_value"],
            "file": self.file,
        }

    def detail_rows(self) -> dict[str, list[Row]]:
        solution = self.outcome
        cell = {"cell": self.stamp.name}
        curves = zip(solution.checkpoints, solution.gaps, solution.lowers, solution.uppers, strict=True)
        gaps = [cell | dict(zip(("round", "gap", "low", "high"), row, strict=True)) for row in curves]
        strategies = []
        for player, strategy in self._strategies.items():
            for weight, action in zip(
                strategy.weights, flattened(strategy.actions, batch_axes=1), strict=True
            ):
                coordinates = {f"coordinate_{number}": value for number, value in enumerate(action, 1)}
                strategies.append(cell | {"player": player, "weight": weight} | coordinates)
        return dict(zip(self.detail_files, (gaps, strategies), strict=True))

    @classmethod
    def table(cls, records: Sequence[Record]) -> Table:
        rows: Table = [("cell", "rounds", "value", "gap", "known value")]
        for record in records:
            solution = record.outcome
            known = record.notes["known_value"]
            numbers = f"{solution.rounds:,}", f"{solution.value:.6g}", f"{solution.gap:.3g}"
            rows.append((record.stamp.name, *numbers, "" if known is None else f"{known:.6g}"))
        return rows

    @property
    def _strategies(self) -> dict[str, Strategy]:
        return {"x": self.outcome.x_strategy, "y": self.outcome.y_strategy}

    def _dataset(self, study: dict[str, Any]) -> xarray.Dataset:
        solution = self.outcome
        variables: dict[str, Any] = {
            name: ("round", getattr(solution, name)) for name in (*_GAME_CURVES, "gaps")
        }
        for side, strategy in self._strategies.items():
            actions = flattened(strategy.actions, batch_axes=1)
            variables[f"{side}_actions"] = (f"{side}_action", f"{side}_coordinate"), actions
            variables[f"{side}_weights"] = f"{side}_action", strategy.weights
        description = json.dumps({"value": solution.value, "proved": solution.proved, "study": study})
        attributes = {"ftpl_jax_game_format": 1, "description": description}
        return xarray.Dataset(variables, {"round": solution.checkpoints}, attributes)

    @staticmethod
    def _stored(path: Path) -> tuple[Any, dict[str, Any]]:
        stored = read_netcdf(path)["/"]
        described = json.loads(stored.attrs["description"])
        x, y = (Strategy(stored[f"{side}_actions"].values, stored[f"{side}_weights"].values) for side in "xy")
        curves = {name: stored[name].values for name in _GAME_CURVES}
        proved = tuple(described["proved"]) if described["proved"] else None
        solution = Solution(described["value"], x, y, stored["round"].values, proved=proved, **curves)
        return solution, described["study"]


RECORD_TYPES: tuple[type[Record], ...] = (ResultRecord, GameRecord)
