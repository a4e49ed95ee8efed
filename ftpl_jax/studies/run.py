"""Runs a study from its file to its output folder."""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from uuid import uuid4

import jax
from tqdm import tqdm

from ftpl_jax._core.checks import in_words
from ftpl_jax._jax.fingerprints import digest
from ftpl_jax.games import Solution
from ftpl_jax.results.stamps import Stamp
from ftpl_jax.runtime import team
from ftpl_jax.runtime.folder_store import FolderStore
from ftpl_jax.simulation.experiment import Experiment
from ftpl_jax.studies.folder import CHUNKS, Folder, Manifest
from ftpl_jax.studies.identity import Identifier
from ftpl_jax.studies.plan import GameCell, LearnerCell, Plan, load_plan
from ftpl_jax.studies.records import Record, game_notes
from ftpl_jax.studies.summary import write_plots, write_tables

_SUMMARY_SECONDS = 10  # the summary is brought up to date at most this often


class Experiments:
    """Cells with one problem and key share an `Experiment`, and so a comparator. Only the latest is kept."""

    def __init__(self, cells: Sequence[Any]) -> None:
        self._learners = defaultdict(list)
        for cell in cells:
            if isinstance(cell, LearnerCell):
                self._learners[self._shared(cell)].append(cell.learner)
        self._latest: dict[Any, Experiment] = {}

    def __call__(self, cell: LearnerCell) -> Experiment:
        if (shared := self._shared(cell)) not in self._latest:
            self._latest.clear()
            self._latest[shared] = Experiment(cell.problem, self._learners[shared], *shared[1:])
        return self._latest[shared]

    @staticmethod
    def _shared(cell: LearnerCell) -> tuple[Any, ...]:
        return cell.problem, cell.run.key, cell.run.comparator, cell.run.audit, cell.run.switches


def stamps_of(plan: Plan) -> tuple[list[Stamp], dict[str, str]]:
    """A stamp for each cell that can be traced, and why each of the others cannot."""
    occasion = team.share({"occasion": uuid4().hex.encode()})[0]["occasion"].decode()
    identify, stamps, failures = Identifier(occasion), [], {}
    for position, cell in enumerate(plan.cells, 1):
        try:
            asked = cell.run.options().least_seeds, cell.run.tolerance
            stamps.append(Stamp(position, cell.label, cell.swept, list(cell.shared), identify(cell), *asked))
        except Exception as error:
            failures[cell.name] = in_words(error)
    return stamps, failures


def solve_game(cell: GameCell, **changes: Any) -> Solution:
    return cell.game.solve(key=cell.run.key, comparator=cell.run.comparator, **cell.players, **changes)


def run_study(
    path: Path, out: Path, overwrite: bool = False, progress: bool = True
) -> tuple[Folder | None, dict[str, str]]:
    """Compute what `out` lacks of a study. Returns the folder, and why each cell that failed did.

    In a `jax.distributed` job every process calls this, and only the first gets the folder.
    """
    with ExitStack() as held:
        with team.together():
            plan = load_plan(path)
            stamps, failures = stamps_of(plan)
            studies = team.share({"study": digest([stamp.numbers for stamp in stamps]).encode()})
            if any(study != studies[0] for study in studies):
                raise ValueError("the processes do not all have the same study, data and versions")
            names = [cell.name for cell in plan.cells]
            manifest = Manifest(
                ftpl_jax_study=1, title=plan.title, text=plan.text, cells=names, failures=failures
            )
            folder = held.enter_context(Folder.locked(out)) if team.leads() else None
            finished = sorted(folder.begin(manifest, stamps, plan.is_game, overwrite)) if folder else []
            done = set(json.loads(team.share({"done": json.dumps(finished).encode()})[0]["done"]))
        runner = _Runner(plan, stamps, manifest, out, folder, progress and team.leads())
        try:
            runner.run([stamp for stamp in stamps if stamp.position not in done])
        finally:
            if folder:
                write_tables(folder)
        with team.together():  # at their exit, the others would wait only minutes for this
            if folder:
                folder.end(stamps, overwrite)
                write_plots(folder)
    return folder, manifest.failures


class _Runner:
    def __init__(
        self,
        plan: Plan,
        stamps: list[Stamp],
        manifest: Manifest,
        out: Path,
        folder: Folder | None,
        progress: bool,
    ) -> None:
        self._plan, self._stamps, self._manifest, self._progress = plan, stamps, manifest, progress
        self._out, self._folder, self._experiments = out, folder, Experiments(plan.cells)

    def run(self, missing: list[Stamp]) -> None:
        folder, summarised = self._folder, time.monotonic()
        hidden = not self._progress or len(missing) < 2
        for stamp in tqdm(missing, "study", unit="cell", delay=2, leave=False, disable=hidden):
            try:
                with team.together():
                    record = self._record(stamp)
                    if folder and record:
                        folder.add(record, self._stamps)
            except OSError:  # the next cell would meet the same full disk or lost process
                raise
            except Exception as error:
                self._manifest.failures[stamp.name] = in_words(error)
                if folder:
                    folder.describe(self._manifest)
                if not hidden:
                    tqdm.write(f"{stamp.name} failed; the other cells go on", sys.stderr)
            if folder and time.monotonic() - summarised > _SUMMARY_SECONDS:
                write_tables(folder)
                summarised = time.monotonic()

    def _record(self, stamp: Stamp) -> Record | None:
        cell, began = self._plan.cells[stamp.position - 1], time.perf_counter()
        with cell.in_precision():
            if isinstance(cell, GameCell):
                if not team.leads():
                    return None
                outcome: Any = solve_game(cell)
                notes = game_notes(cell)
            else:
                experiment = self._experiments(cell)
                store = FolderStore(self._out / CHUNKS / _chunks_name(stamp, experiment))
                outcome = experiment.run(cell.name, cell.learner, cell.run.options(self._progress), store)
                notes = {"chunks_found": store.found, "chunks_added": store.added}
        notes |= {"seconds": time.perf_counter() - began, "processes": jax.process_count()}
        return Record(stamp, outcome, notes | {"text": self._plan.text})


def _chunks_name(stamp: Stamp, experiment: Experiment) -> str:
    """Chunks hold each seed's own comparator, if it has one, and another learner can strengthen that."""
    if experiment.comparator.shared:
        return stamp.work
    return f"{stamp.work}-{digest(experiment.comparator.search)[:8]}"
