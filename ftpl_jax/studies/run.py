"""Runs a study from its file to its output folder."""

import json
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import jax
from tqdm import tqdm

from ftpl_jax._core.checks import in_words
from ftpl_jax._jax.fingerprints import digest
from ftpl_jax.results.stamps import Stamp
from ftpl_jax.runtime import team
from ftpl_jax.studies.cells import Experiments
from ftpl_jax.studies.folder import CHUNKS, Folder, Manifest
from ftpl_jax.studies.identity import Identifier
from ftpl_jax.studies.plan import Plan, load_plan
from ftpl_jax.studies.records import Record
from ftpl_jax.studies.summary import write_plots, write_tables

_SUMMARY_SECONDS = 10  # the summary is brought up to date at most this often


def stamps_of(plan: Plan) -> tuple[list[Stamp], dict[str, str]]:
    """A stamp for each cell that can be traced, and why each of the others cannot."""
    occasion = team.share({"occasion": uuid4().hex.encode()})[0]["occasion"].decode()
    identifier = Identifier(occasion)
    stamps = []
    failures = {}
    for position, cell in enumerate(plan.cells, 1):
        try:
            stamps.append(cell.stamp(position, identifier))
        except Exception as error:
            failures[cell.name] = in_words(error)
    return stamps, failures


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
            finished = sorted(folder.begin(manifest, stamps, plan.record_type, overwrite)) if folder else []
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
        self._plan = plan
        self._stamps = stamps
        self._manifest = manifest
        self._progress = progress
        self._out = out
        self._folder = folder
        self._experiments = Experiments(plan.cells)

    def run(self, missing: list[Stamp]) -> None:
        folder = self._folder
        summarised = time.monotonic()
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
        cell = self._plan.cells[stamp.position - 1]
        began = time.perf_counter()
        with cell.in_precision():
            record = cell.run(stamp, self._experiments, self._out / CHUNKS, self._progress)
        if record is None:
            return None
        notes = {
            "seconds": time.perf_counter() - began,
            "processes": jax.process_count(),
            "text": self._plan.text,
        }
        return replace(record, notes=record.notes | notes)
