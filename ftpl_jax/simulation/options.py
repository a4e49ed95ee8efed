"""How much work a run does, and by which method."""

from dataclasses import dataclass

from ftpl_jax._core import checks

METHODS = ("auto", "seeds", "sobol", "law")
MOST_SEEDS = 2**24


@dataclass(frozen=True)
class Options:
    """The arguments of `simulate` that may differ between the learners of one experiment."""

    seeds: int | None = None
    tolerance: float | None = None
    method: str = "auto"
    record_actions: bool = False
    progress: bool = True

    def __post_init__(self) -> None:
        if self.seeds is not None and checks.whole("seeds", self.seeds) > MOST_SEEDS:
            raise ValueError(f"seeds must be at most {MOST_SEEDS:,}, got {self.seeds:,}")
        if self.tolerance is not None:
            checks.positive("tolerance", self.tolerance)
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {METHODS}, got {self.method!r}")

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
