"""A thorough search for the minimum of one objective, with no perturbation, directed from the host."""

import numpy as np

from ftpl_jax._core.shapes import HostVector
from ftpl_jax.cumulative import Objective
from ftpl_jax.oracles.kernel import Kernel
from ftpl_jax.oracles.search import FEW_DIMENSIONS, Candidates, Search, can_evolve

_STEPS = 24
_FINALISTS = 16
_SWEPT = 4  # finalists that are also searched along the axes
_SWEEP_STARTS = 16
_FINE_LINE = 512  # points


def least_point(
    kernel: Kernel,
    objective: Objective,
    candidates: Candidates,
    rng: np.random.Generator,
    *,
    starts: int,
    patience: int,
    rough: bool,
    jumps: bool,
) -> HostVector:
    """Descend from the best `starts` candidates. `patience` multiplies each stage's work."""

    def from_best(found: Candidates, count: int) -> Search:
        best = found.only(np.argsort(found.values, kind="stable")[:count])
        return Search(kernel, objective, np.zeros_like(best.points)).starting_at(best)

    if starts <= _FINALISTS:  # of so few, half are spread over the basins
        best = from_best(candidates, 1)
        spread = np.hstack([best.points, best.other_starts(candidates, starts // 2 - 1)[..., 0]])
        candidates = candidates.joined(Candidates(spread, np.full_like(spread[0], -np.inf)))
    found = from_best(candidates, starts).descend(_STEPS * min(patience, 2)).found
    if kernel.dim > FEW_DIMENSIONS:
        swept = from_best(found, _SWEPT)
        idle = 0
        for _ in range(4 * patience):  # each sweep has other points on its lines
            before = swept.values
            after = swept.along_axes(rng, _SWEEP_STARTS, _STEPS).values
            idle = idle + 1 if np.allclose(after, before, rtol=1e-5, atol=0) else 0
            if idle == patience:
                break
        found = found.joined(swept.found)
    if jumps and can_evolve(kernel.dim):
        found = found.joined(from_best(found, 1).evolve(rng, 2 * patience).found)
    search = from_best(found, _FINALISTS)
    if rough or patience > 1 or kernel.dim > 1:
        search.polish(100 * patience)
    if rough:
        for _ in range(patience):
            search.without_gradients(rng)
    if rough and kernel.dim > FEW_DIMENSIONS:
        search = from_best(search.found, 1)
        for _ in range(patience):
            search.by_coordinates(rng, _FINE_LINE)
    return search.points[:, search.values.argmin()]
