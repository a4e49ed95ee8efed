"""`ftpl-jax run --dry-run`: a study's cells, and what they would cost. Nothing is written."""

import datetime
import math
import os
import time
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ftpl_jax._core import memory
from ftpl_jax.results.display import as_table
from ftpl_jax.runtime.chunk_store import Chunk, ChunkStore, Rows
from ftpl_jax.studies.faults import blame
from ftpl_jax.studies.folder import Folder
from ftpl_jax.studies.plan import GameCell, load_plan
from ftpl_jax.studies.run import Experiments, solve_game, stamps_of

_TRIAL_ROUNDS = 1024  # of a game


class TrialStore(ChunkStore):
    """Computes a few chunks of each stream, and passes off copies of them as the rest.

    Attributes:
        skipped: The seconds that the rest would have taken.
    """

    skipped = 0.0

    def computed(self, chunks: Sequence[Chunk]) -> Generator[tuple[Chunk, Rows]]:
        streams = defaultdict(list)
        for chunk in chunks:
            streams[chunk.stream].append(chunk)
        # The first chunks compile, so the next ones are timed: enough of them to keep every core busy.
        yield from super().computed([stream[0] for stream in streams.values()])
        enough = 1 + -(-(os.cpu_count() or 1) // max(len(streams), 1))
        timed = [chunk for stream in streams.values() for chunk in stream[1:enough]]
        seconds: dict[tuple[str, int], float] = {}
        began = time.perf_counter()
        samples = list(super().computed([p._replace(job=partial(_timed, p, seconds)) for p in timed]))
        overlap = (time.perf_counter() - began) / (sum(seconds.values()) or 1)
        yield from samples
        for name, stream in streams.items():
            own = [(chunk, rows) for chunk, rows in samples if chunk.stream == name]
            for number, chunk in enumerate(stream[enough:]):
                sample, rows = own[number % len(own)]
                self.skipped += overlap * seconds[name, sample.first] * chunk.size / sample.size
                yield (
                    chunk,
                    {key: np.resize(part, (chunk.size, *part.shape[1:])) for key, part in rows.items()},
                )


def _timed(chunk: Chunk, seconds: dict[tuple[str, int], float], device: Any) -> Rows:
    began = time.perf_counter()
    rows = chunk.job(device)
    seconds[chunk.stream, chunk.first] = time.perf_counter() - began
    return rows


def dry_run(path: Path, out: Path, overwrite: bool) -> Iterator[str]:
    """Paragraphs to print. The last two take a while, since they come from trials."""
    plan, folder = load_plan(path), Folder(out)
    stamps, failures = stamps_of(plan)
    if failures:
        raise ValueError("; ".join(f"{name}: {reason}" for name, reason in failures.items()))
    if not overwrite:
        folder.check_free(stamps, plan.is_game)
    finished, rows = folder.finished(stamps), [("cell", "rounds", "seeds", "state")]
    for position, cell in enumerate(plan.cells, 1):
        rounds = (cell.game if plan.is_game else cell.problem).rounds
        seeds = f"{cell.run.options().least_seeds:,}" + " or more" * bool(cell.run.tolerance)
        rows.append(
            (
                cell.name,
                f"{rounds:,}",
                "1" if plan.is_game else seeds,
                "done" if position in finished else "to do",
            )
        )
    missing = [cell for position, cell in enumerate(plan.cells, 1) if position not in finished]
    yield as_table(rows)
    yield f"\ncells    {len(plan.cells):,}, of which {len(missing):,} to do"
    with memory.watched() as usage:
        seconds = estimated_seconds(missing, Experiments(plan.cells))
    hedge = "at least" if plan.is_game else "about"
    yield (
        f"memory   {hedge} {memory.in_bytes(usage.peak + plan.memory)}, of which "
        f"{memory.in_bytes(plan.memory)} for data and results; "
        f"this machine has {memory.in_bytes(memory.total())}"
    )
    yield f"time     {hedge} {datetime.timedelta(seconds=math.ceil(seconds))} on this machine"


def estimated_seconds(cells: Sequence[Any], experiments: Experiments) -> float:
    """Of cells that share a program, the first is tried and compiles, and the last stands for the rest."""
    programs = defaultdict(list)
    for cell in cells:
        parts = (cell.game[1:3], cell.players) if isinstance(cell, GameCell) else (cell.problem, cell.learner)
        leaves, structure = jax.tree.flatten(parts)
        size = (cell.game.payoff, cell.game.rounds) if isinstance(cell, GameCell) else cell.run.options()
        programs[structure, size, *map(np.shape, leaves)].append(cell)
    return sum(
        _trial(alike[0], experiments) + (len(alike) > 1 and (len(alike) - 1) * _trial(alike[-1], experiments))
        for alike in programs.values()
    )


def _trial(cell: Any, experiments: Experiments) -> float:
    with cell.in_precision(), blame(cell.name):
        if isinstance(cell, GameCell):
            rounds = min(cell.game.rounds, _TRIAL_ROUNDS)
            first, again = (_seconds(partial(solve_game, cell, rounds=rounds)) for _ in range(2))
            return first + again * (cell.game.rounds / rounds - 1)
        store = TrialStore()
        taken = _seconds(lambda: experiments(cell).run(cell.name, cell.learner, cell.run.options(), store))
        return taken + store.skipped


def _seconds(call: Any) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began
