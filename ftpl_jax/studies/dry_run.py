"""`ftpl-jax run --dry-run`: a study's cells, and what they would cost. Nothing is written."""

import datetime
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ftpl_jax._core import memory
from ftpl_jax.results.display import as_table
from ftpl_jax.studies.cells import Cell, Experiments
from ftpl_jax.studies.faults import blame
from ftpl_jax.studies.folder import Folder
from ftpl_jax.studies.plan import load_plan
from ftpl_jax.studies.run import stamps_of


def dry_run(path: Path, out: Path, overwrite: bool) -> Iterator[str]:
    """Paragraphs to print. The last two take a while, since they come from trials."""
    plan = load_plan(path)
    folder = Folder(out)
    stamps, failures = stamps_of(plan)
    if failures:
        raise ValueError("; ".join(f"{name}: {reason}" for name, reason in failures.items()))
    if not overwrite:
        folder.check_free(stamps, plan.record_type)
    finished = folder.finished(stamps)
    rows = [("cell", "rounds", "seeds", "state")]
    for position, cell in enumerate(plan.cells, 1):
        rows.append((cell.name, *cell.size, "done" if position in finished else "to do"))
    missing = [cell for position, cell in enumerate(plan.cells, 1) if position not in finished]
    yield as_table(rows)
    yield f"\ncells    {len(plan.cells):,}, of which {len(missing):,} to do"
    with memory.watched() as usage:
        seconds = estimated_seconds(missing, Experiments(plan.cells))
    roughly = plan.cells[0].trial_is
    yield (
        f"memory   {roughly} {memory.in_bytes(usage.peak + plan.memory)}, of which "
        f"{memory.in_bytes(plan.memory)} for data and results; "
        f"this machine has {memory.in_bytes(memory.total())}"
    )
    yield f"time     {roughly} {datetime.timedelta(seconds=math.ceil(seconds))} on this machine"


def estimated_seconds(cells: Sequence[Cell], experiments: Experiments) -> float:
    """How long the cells would take, from at most two trials for each compiled program.

    The first cell's trial includes the compiling, and the last cell's stands for all the others.
    """
    by_program = defaultdict(list)
    for cell in cells:
        by_program[cell.program].append(cell)
    seconds = 0.0
    for first, *others in by_program.values():
        seconds += _trial(first, experiments)
        if others:
            seconds += len(others) * _trial(others[-1], experiments)
    return seconds


def _trial(cell: Cell, experiments: Experiments) -> float:
    with cell.in_precision(), blame(cell.name):
        return cell.trial_seconds(experiments)
