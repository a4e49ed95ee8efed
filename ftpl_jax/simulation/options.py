"""The arguments of `simulate`, checked. `compare`, `sweep` and study files all take these."""

from collections.abc import Mapping
from dataclasses import dataclass

from jax import Array

from ftpl_jax._core import checks
from ftpl_jax.oracles import Oracle
from ftpl_jax.results.result import CHANGING_REGRETS
from ftpl_jax.simulation.measures import Measure

MOST_SEEDS = 2**24


@dataclass(frozen=True)
class Options:
    """`simulate` says what each means."""

    seeds: int | None = None
    tolerance: float | None = None
    key: int | Array = 0
    method: str = "auto"
    comparator: Oracle | None = None
    audit: bool = True
    switches: int | None = None
    measures: Mapping[str, Measure] | None = None
    record_actions: bool = False

    def __post_init__(self) -> None:
        if self.seeds is not None and checks.whole("seeds", self.seeds) > MOST_SEEDS:
            raise ValueError(f"seeds must be at most {MOST_SEEDS:,}, got {self.seeds:,}")
        if self.tolerance is not None:
            checks.positive("tolerance", self.tolerance)
        if self.comparator is not None:
            checks.instance("comparator", self.comparator, Oracle, "fj.oracles.MultiStart(starts=256)")
        if self.switches is not None:
            checks.whole("switches", self.switches, least=0)
        if self.measures is not None:
            _check_measures(self.measures)

    @property
    def least_seeds(self) -> int:
        """The seeds that are sampled whatever the tolerance."""
        return int(self.seeds or (1024 if self.tolerance is None else 256))

    def check_reachable(self, seeds: float) -> None:
        if not seeds <= MOST_SEEDS:
            raise ValueError(
                f"tolerance={self.tolerance:g} would take about {seeds:.1e} seeds, and the limit is "
                f"{MOST_SEEDS:,}. It is a half-width of the cumulative regret; choose a larger one"
            )


def _check_measures(measures: Mapping[str, Measure]) -> None:
    checks.instance("measures", measures, Mapping, '{"movement": fj.measures.Movement()}')
    for name, measure in measures.items():
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise ValueError(f"a measure's name must be printable text, got {name!r}")
        if name in CHANGING_REGRETS:
            raise ValueError(f"switches= gives a measure named {name!r}; give yours another name")
        checks.instance(f"the measure {name!r}", measure, Measure, "fj.measures.Custom(function)")
