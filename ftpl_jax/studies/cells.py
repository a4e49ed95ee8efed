"""The cells of a study. Each runs, identifies and records itself, be it a simulation or a game."""

import dataclasses
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

import jax
import numpy as np

from ftpl_jax import games
from ftpl_jax._jax.fingerprints import digest, joined
from ftpl_jax.games.players import Side
from ftpl_jax.learners import Learner
from ftpl_jax.problems.problem import Problem
from ftpl_jax.results.stamps import Identity, Stamp, cell_name
from ftpl_jax.runtime import team
from ftpl_jax.runtime.folder_store import FolderStore
from ftpl_jax.runtime.trial_store import TrialStore
from ftpl_jax.simulation.experiment import Experiment
from ftpl_jax.studies import limits
from ftpl_jax.studies.identity import Identifier
from ftpl_jax.studies.records import GameRecord, Record, ResultRecord
from ftpl_jax.studies.schema import StudyOptions

_TRIAL_ROUNDS = 1024  # of a game


@dataclass(frozen=True, eq=False)
class Cell(ABC):
    """One row of the summary.

    Attributes:
        label: The learner's label in the file, or "game".
        swept: The cell's value of each swept setting.
        shared: The names of the swept settings that all learners share.
        options: The settings above the file's first table.
    """

    label: str
    swept: dict[str, Any]
    shared: tuple[str, ...]
    options: StudyOptions

    record_type: ClassVar[type[Record]]
    trial_is: ClassVar[str]  # the dry run's word for how good a trial's estimate is: "about" or "at least"

    @property
    def name(self) -> str:
        return cell_name(self.label, self.swept)

    def in_precision(self) -> AbstractContextManager[Any]:
        return jax.enable_x64(self.options.precision == "float64")

    def stamp(self, position: int, identifier: Identifier) -> Stamp:
        """The cell's position in the study, and the fingerprints of all that its numbers depend on."""
        with self.in_precision():
            parts = self._fingerprints(identifier)
        # More seeds extend the same work, and the comparator has a fingerprint of its own.
        settings = dataclasses.replace(self.options, seeds=None, tolerance=None, comparator=None)
        identity = identifier.completed(parts, vars(settings), self.name)
        seeds = self.options.least_seeds
        tolerance = self.options.tolerance
        return Stamp(position, self.label, self.swept, list(self.shared), identity, seeds, tolerance)

    @abstractmethod
    def run(self, stamp: Stamp, experiments: Experiments, chunks: Path, progress: bool) -> Record | None:
        """Compute the cell's record, keeping finished work under the folder `chunks`.

        A process that takes no part in this cell gets None.
        """

    @abstractmethod
    def trial_seconds(self, experiments: Experiments) -> float:
        """How long `run` would take, by a trial that writes nothing."""

    @property
    @abstractmethod
    def size(self) -> tuple[str, str]:
        """Its rounds and its seeds, in words."""

    @property
    @abstractmethod
    def program(self) -> Hashable:
        """A key that is equal for cells that share their compiled code and take about as long."""

    @property
    def memory(self) -> tuple[int, int]:
        """The bytes that its record keeps, and those that it needs besides while it runs, where known."""
        return 0, 0

    @abstractmethod
    def _fingerprints(self, identifier: Identifier) -> Identity: ...


@dataclass(frozen=True, eq=False)
class SimulationCell(Cell):
    problem: Problem
    learner: Learner

    record_type = ResultRecord
    trial_is = "about"

    def run(self, stamp: Stamp, experiments: Experiments, chunks: Path, progress: bool) -> Record:
        experiment = experiments.of(self)
        folder = stamp.work
        if not experiment.comparator.shared:
            # Chunks then hold each seed's own comparator, and another learner can strengthen that.
            folder += f"-{digest(experiment.comparator.search)[:8]}"
        store = FolderStore(chunks / folder)
        result = experiment.run(self.name, self.learner, self.options, progress, store)
        return ResultRecord(stamp, result, {"chunks_found": store.found, "chunks_added": store.added})

    def trial_seconds(self, experiments: Experiments) -> float:
        store = TrialStore()
        taken = _seconds(
            lambda: experiments.of(self).run(self.name, self.learner, self.options, False, store)
        )
        return taken + store.skipped

    @property
    def size(self) -> tuple[str, str]:
        seeds = f"{self.options.least_seeds:,}"
        return f"{self.problem.rounds:,}", f"{seeds} or more" if self.options.tolerance else seeds

    @property
    def program(self) -> Hashable:
        options = self.options
        effort = options.seeds, options.tolerance, options.method, options.record_actions
        return effort, _shapes((self.problem, self.learner, options.measures))

    @property
    def memory(self) -> tuple[int, int]:
        return limits.memory_of(self.problem, self.options)

    def _fingerprints(self, identifier: Identifier) -> Identity:
        parts = identifier.of_play(self.problem, self.learner, self.options.comparator)
        if self.options.measures:
            parts["measures"] = identifier.of_measures(self.problem, self.learner, self.options.measures)
        return parts


@dataclass(frozen=True, eq=False)
class GameCell(Cell):
    game: games.Game
    players: dict[str, Learner]

    record_type = GameRecord
    trial_is = "at least"

    def run(self, stamp: Stamp, experiments: Experiments, chunks: Path, progress: bool) -> Record | None:
        if not team.leads():
            return None
        # What a `Result` has among its settings, and the value that the catalogue states.
        notes = {
            "key": self.options.key,
            "precision": self.options.precision,
            "device": jax.local_devices()[0].device_kind,
            "ftpl_jax": version("ftpl-jax"),
            "jax": jax.__version__,
            "known_value": self.game.value,
        }
        return GameRecord(stamp, self._solve(self.game.rounds), notes)

    def trial_seconds(self, experiments: Experiments) -> float:
        rounds = min(self.game.rounds, _TRIAL_ROUNDS)
        with_compiling = _seconds(partial(self._solve, rounds))
        without = _seconds(partial(self._solve, rounds))
        return with_compiling + without * (self.game.rounds / rounds - 1)

    @property
    def size(self) -> tuple[str, str]:
        return f"{self.game.rounds:,}", "1"

    @property
    def program(self) -> Hashable:
        game = self.game
        return game.payoff, game.rounds, _shapes((game.x_domain, game.y_domain, self.players))

    def _solve(self, rounds: int) -> games.Solution:
        options = self.options
        return self.game.solve(rounds=rounds, key=options.key, comparator=options.comparator, **self.players)

    def _fingerprints(self, identifier: Identifier) -> Identity:
        game = self.game
        sides = []
        for name, own, others in (
            ("x_learner", game.x_domain, game.y_domain),
            ("y_learner", game.y_domain, game.x_domain),
        ):
            loss = Side(game.payoff, minimises=name == "x_learner")
            problem = Problem(loss, own, np.asarray(others.middle)[None], context=others)
            sides.append(identifier.of_play(problem, self.players.get(name), self.options.comparator))
        x, y = sides
        return {part: joined(x[part], y[part]) for part in x} | {"rounds": str(game.rounds)}


class Experiments:
    """Cells with one problem and key share an `Experiment`, and so a comparator. Only the latest is kept."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._learners: dict[Hashable, list[Learner]] = defaultdict(list)
        for cell in cells:
            if isinstance(cell, SimulationCell):
                self._learners[_shared(cell)].append(cell.learner)
        self._latest: dict[Hashable, Experiment] = {}

    def of(self, cell: SimulationCell) -> Experiment:
        if (shared := _shared(cell)) not in self._latest:
            self._latest.clear()
            self._latest[shared] = Experiment(cell.problem, self._learners[shared], cell.options)
        return self._latest[shared]


def _shared(cell: SimulationCell) -> Hashable:
    return cell.problem, *Experiment.shared_options(cell.options)


def _shapes(parts: Any) -> Hashable:
    leaves, structure = jax.tree.flatten(parts)
    return structure, *map(np.shape, leaves)


def _seconds(call: Callable[[], Any]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began
