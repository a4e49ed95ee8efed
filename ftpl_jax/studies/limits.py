"""Refuses at once a study that cannot be carried out."""

from collections.abc import Mapping
from typing import Any

import jax

from ftpl_jax._core import memory
from ftpl_jax.problems.problem import Problem
from ftpl_jax.simulation.options import Options
from ftpl_jax.studies.faults import StudyError

MOST_CELLS = 10_000
_MOST = {"rounds": 10**8, "dim": 10**6}
_CHECKPOINTS = 33
_COPIES = 4  # of an array, at most, while it is joined, summarised and written


def check_cells(count: int, place: str) -> None:
    if count > MOST_CELLS:
        raise StudyError(
            f"{place}: the sweeps make over {MOST_CELLS:,} cells; shorten them or split the study"
        )


def check_arguments(arguments: Mapping[str, Any]) -> None:
    """Check a call before it allocates anything."""
    sizes = {name: arguments[name] for name in _MOST if isinstance(arguments.get(name), int)}
    for name, size in sizes.items():
        if size > _MOST[name]:
            raise ValueError(f"{name} must be at most {_MOST[name]:,}, got {size:,}")
    sequence = 8 * sizes.get("rounds", 1) * sizes.get("dim", 1)
    memory.check(_COPIES * sequence, "the sequence", "lower rounds or dim")


def memory_of(problem: Problem, options: Options) -> tuple[int, int]:
    """The bytes that a cell's result keeps, and those that it needs besides while it runs."""
    seeds = options.least_seeds
    per_seed = 8 * _CHECKPOINTS * (1 + len(options.measures or ()))
    if not problem.adversary.one_sequence:
        per_seed += 8 * (_CHECKPOINTS + problem.domain.dim)
    if options.record_actions:
        per_seed += 8 * problem.rounds * problem.domain.dim
    round_bytes = sum(z.size * z.dtype.itemsize for z in jax.tree.leaves(problem.z_shapes))
    return seeds * per_seed, (_COPIES - 1) * seeds * per_seed + _COPIES * problem.rounds * round_bytes
