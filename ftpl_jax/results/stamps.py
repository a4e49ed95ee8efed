"""Which cell of which study a stored result belongs to."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ftpl_jax._jax.fingerprints import digest

MANIFEST = "study.json"
RESULTS = "results"
CELL_FILE = re.compile(r"\d{4,5}-[\w.-]*-[0-9a-f]{8}\.nc")

Identity = dict[str, str]  # a fingerprint for each part, by a name that messages use


@dataclass(frozen=True)
class Stamp:
    """Identifies a cell of a study. `seeds` and `tolerance` are those asked for, not those achieved."""

    position: int
    label: str
    swept: dict[str, Any]
    shared: list[str]
    identity: Identity
    seeds: int
    tolerance: float | None

    @property
    def name(self) -> str:
        return cell_name(self.label, self.swept)

    @property
    def file_name(self) -> str:
        """The name of the cell's file. One with this stamp and another name is the user's own copy."""
        slug = re.sub(r"[^\w.]+", "-", self.name, flags=re.ASCII).strip("-.")[:60]
        return f"{self.position:04}-{slug}-{self.numbers[:8]}.nc"

    @cached_property
    def work(self) -> str:
        """A digest that is equal for cells that can use each other's chunks."""
        return digest(self.identity)

    @cached_property
    def numbers(self) -> str:
        """A digest that is equal for cells that have the same outcome."""
        return digest([self.work, self.seeds, self.tolerance])

    def covers(self, other: Stamp) -> bool:
        """Whether this is the other's run, or more of it."""
        tighter = (self.tolerance or math.inf) <= (other.tolerance or math.inf)
        return self.work == other.work and self.seeds >= other.seeds and tighter


def cell_name(label: str, swept: Mapping[str, Any]) -> str:
    return ", ".join(filter(None, [label, *(f"{name}={value}" for name, value in swept.items())]))
