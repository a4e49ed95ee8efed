"""Each round's leader by branch and bound. Between jumps it can lie in a sliver that every pool misses."""

from functools import partial
from typing import Any

import jax
import numpy as np

from ftpl_jax._jax.compiler import Repeated
from ftpl_jax.cumulative.sequence import extended
from ftpl_jax.oracles.kernel import Kernel
from ftpl_jax.oracles.proof import Prover, affordable_proof
from ftpl_jax.oracles.roughness import Roughness
from ftpl_jax.oracles.search import FEW_DIMENSIONS
from ftpl_jax.runtime.workers import in_parallel

_MOST_ROUNDS = 512
_MOST_BOXES = 2**14  # for one round
_MOST_TERMS = 2**20  # boxes times past rounds, for one round
# Among cells that tie, a slight tilt picks the one that exponential noise favours.
_TILT = 0.1  # of a round's range
_BRACKET = 1e-3  # of a round's range
_JOBS = 4


def round_leaders(roughness: Roughness) -> np.ndarray | None:
    """Column t is found from the rounds before t alone, so a learner may start from it in round t."""
    sequence = roughness.sequence
    scale = roughness.typical_range or 1.0
    # On a line, the pool and the past data leave no room for a sliver.
    if not roughness.jumps or not 1 < sequence.setting.domain.dim <= FEW_DIMENSIONS:
        return None
    if (method := affordable_proof(sequence.empty_history(), sequence.rounds).prover) is None:
        return None
    kernel = Kernel(sequence.setting.domain)
    extend = Repeated(extended)
    sigma = (_TILT * scale / kernel.widths[:, 0]).astype(kernel.widths.dtype)
    points = np.tile(kernel.middle, min(sequence.rounds, _MOST_ROUNDS))

    def fill(rounds: range, device: Any) -> None:
        past = sequence.empty_history()
        point = kernel.middle[:, 0]
        with jax.default_device(device):
            for t in rounds:
                past = extend(past, sequence.padded, np.int32(t))
                value = float(kernel.evaluate(past, point[:, None])[1][0] - sigma @ point)
                budget = method._with(boxes=min(_MOST_BOXES, _MOST_TERMS // t))
                prover = Prover(budget, past, point, value, sigma)
                prover.lower_bound(_BRACKET * scale)
                point = prover.point
                points[:, t] = point

    list(in_parallel([partial(fill, range(1 + job, points.shape[1], _JOBS)) for job in range(_JOBS)]))
    return points
