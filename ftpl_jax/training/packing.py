"""Which runs advance together."""

from collections import defaultdict
from collections.abc import Sequence
from math import ceil

from ftpl_jax.training.runs import Run

Strip = list[Run]


def packs(runs: Sequence[Run], capacity: int, workers: int) -> tuple[int, list[list[Strip]]]:
    """The strips' width, and packs of at most `capacity` runs, enough to occupy every worker.

    A pack's runs have all reached one step. A strip may fall short of the width.
    """
    groups: dict[tuple[int, str], Strip] = defaultdict(list)
    for run in runs:
        groups[run.step, run.optimizer].append(run)
    largest = max(map(len, groups.values()))
    width = _even_share(largest, min(capacity, ceil(len(runs) / workers)))
    strips: dict[int, list[Strip]] = defaultdict(list)
    for (step, _), group in groups.items():
        strips[step] += _pieces(group, width)
    most = min(capacity // width, ceil(sum(map(len, strips.values())) / workers))
    return width, [
        pack for level in strips.values() for pack in _pieces(level, _even_share(len(level), most))
    ]


def _even_share(total: int, most: int) -> int:
    return ceil(total / ceil(total / most))


def _pieces(items: list, size: int) -> list[list]:
    return [items[first : first + size] for first in range(0, len(items), size)]
