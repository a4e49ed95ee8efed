"""Proves lower bounds by branch and bound, directed from the host.

`affordable_proof` decides whether a proof can be tried, and by what means. `Prover` carries it out. It keeps
every undecided box in NumPy, so that only the bounding of a batch of boxes is compiled.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from ftpl_jax._core import checks
from ftpl_jax._core.shapes import HostVector, Vector
from ftpl_jax._jax.compiler import brief, jit
from ftpl_jax._jax.intervals import NoRuleError
from ftpl_jax.cumulative import Objective
from ftpl_jax.cumulative.sequence import SharedSequence
from ftpl_jax.oracles.branch_and_bound import Boxes, BranchAndBound, claim_of, halved, rounding_near
from ftpl_jax.oracles.descent import tilt
from ftpl_jax.oracles.kernel import Tiled
from ftpl_jax.oracles.secants import fails_for_sum, survey_rounds
from ftpl_jax.problems.domains import Domain

_MOST_TILES = 8  # tiles of boxes that one step bounds
_SHARED_TILES = 2  # tiles in one job, when a step is shared among the cores
_ROUNDINGS = 1.5  # a box is settled if its bound is within so many roundings of the best value
# Limits on a proof: the most dimensions, and the most boxes times rounds.
_ONCE = (4, 2**27)  # when one proof serves all seeds
_PER_SEED = (1, 2**18)  # when each seed needs its own

Spread = Callable[[Sequence[Callable[[Any], np.ndarray]]], Iterable[np.ndarray]]  # runs jobs on all cores


class Prover:
    """A proof that can be taken further. `method` gives the budget, the batch and any stated constant.

    Attributes:
        point: The best point known, as a vector.
        value: The objective there, less `<sigma, point>`.
    """

    def __init__(
        self,
        method: BranchAndBound,
        objective: Objective,
        point: HostVector,
        value: float,
        sigma: HostVector | None = None,
        spread: Spread | None = None,
    ) -> None:
        self._method = method
        self._objective = objective
        self.point = point
        self.value = value
        self._sigma = np.zeros(len(point), checks.float_type()) if sigma is None else sigma
        self._spread = spread
        low, high = np.asarray(_corners(objective.domain))[..., None]
        self._widths = np.where(high > low, high - low, 1)
        self._open = Boxes(low, high, np.full(1, -np.inf, checks.float_type()))
        self._settled = np.inf  # the least bound among the boxes that rounding keeps from rising further
        self._spent = 0  # boxes bounded so far
        self._bounded = Tiled(_bounded, len(point), 2 * method.batch)
        claim = claim_of(method, objective.domain)
        if claim is not None and fails_for_sum(claim, objective, point):
            self._settled = np.nan

    def lower_bound(self, bracket: float) -> float:
        """Split boxes until the bound is within `bracket` of the value, or rounding or the budget stops that.

        It is NaN if a gradient or a secant contradicts a stated constant.
        """
        while self._spent < self._method.boxes and not np.isnan(self._settled):
            bounds = self._open.bounds
            most = _MOST_TILES * self._method.batch
            wide = np.flatnonzero(bounds < min(self.value - bracket, self._settled))
            if not wide.size:
                break
            self._split(wide if len(wide) <= most else wide[np.argpartition(bounds[wide], most)[:most]])
        return float(np.min([self._open.bounds.min(initial=self.value), self._settled]))

    def _split(self, chosen: Int[np.ndarray, " chosen"]) -> None:
        boxes = halved(self._open.only(chosen), self._widths)
        while len(boxes.bounds) <= self._method.batch:  # a tile costs the same however full it is
            boxes = halved(boxes, self._widths)
        self._spent += len(boxes.bounds)
        found = self._bounds_of(np.vstack(boxes))
        points = found[:-3]
        values, bounds, roundings = found[-3:]
        eps = np.finfo(values.dtype).eps
        if values.min() < self.value - 2 * eps * abs(values.min()):
            self.point = points[:, values.argmin()]
            self.value = float(values.min())

        low, high, _ = boxes
        near_zero = eps * np.minimum(self._widths, 1)  # floats go on far below this, to no purpose
        is_tiny = (high - low <= 2 * eps * np.maximum(np.abs(low), near_zero)).all(0)
        close = _ROUNDINGS * rounding_near(self.value, values, roundings) + 2 * eps * abs(self.value)
        settled = is_tiny | ~(bounds < self.value - close)
        self._settled = np.min(bounds[settled], initial=self._settled)
        kept = self._open.bounds < self.value
        kept[chosen] = False
        parts = zip(self._open.only(kept), Boxes(low, high, bounds).only(~settled), strict=True)
        self._open = Boxes(*map(np.hstack, parts))

    def _bounds_of(self, boxes: Float[np.ndarray, "inputs n"]) -> Float[np.ndarray, "outputs n"]:
        def bounded(part: np.ndarray, device: Any = None) -> np.ndarray:
            return self._bounded(part, self._method, self._objective, self._sigma)

        share = _SHARED_TILES * 2 * self._method.batch
        if self._spread is None or boxes.shape[1] <= share:
            return bounded(boxes)
        parts = np.split(boxes, range(share, boxes.shape[1], share), 1)
        return np.hstack(list(self._spread([partial(bounded, part) for part in parts])))


class Proof(NamedTuple):
    """A plan for a proof.

    Attributes:
        prover: The search that can prove a bound, or None.
        method: In words, how the bound is proved, or why it cannot be.
    """

    prover: BranchAndBound | None
    method: str


def affordable_proof(
    objective: Objective,
    rounds: int,
    lipschitz: float | None = None,
    sample: Callable[[], SharedSequence] | None = None,
    per_seed: bool = False,
) -> Proof:
    """Interval arithmetic if the loss's program allows it, and otherwise a stated constant.

    The constant is used only once it has been checked on the rounds that `sample` gives.
    """
    domain = objective.domain
    if domain.is_solved_exactly:
        return Proof(
            None, "trying every action" if domain.exact_oracle is None else "the domain's exact oracle"
        )
    dimensions, terms = _PER_SEED if per_seed else _ONCE
    if domain.dim > dimensions:
        scope = " for each seed" if per_seed else ""
        return Proof(None, f"no proof is tried above dimension {dimensions}{scope}")
    prover = BranchAndBound(boxes=min(max(terms // rounds, 2**9), 2**19), batch=2 ** (2 * domain.dim + 1))
    missing = missing_rule(objective, prover)
    if missing is None:
        return Proof(prover, "interval arithmetic")
    if lipschitz is None or sample is None:
        return Proof(None, missing)
    sequence = sample()
    fails, varies = survey_rounds(sequence.setting.loss, lipschitz, sequence.padded, sequence.rounds)
    if fails:
        return Proof(None, f"{missing}, and a gradient or a secant contradicts the stated Lipschitz constant")
    if not varies:
        return Proof(
            None, f"{missing}, and the loss is flat wherever the stated Lipschitz constant was checked"
        )
    return Proof(prover._with(lipschitz=lipschitz), "the stated Lipschitz constant")


def missing_rule(objective: Objective, prover: BranchAndBound) -> str | None:
    """Why interval arithmetic cannot bound `objective`, or None if it can."""
    corner = jax.ShapeDtypeStruct((objective.domain.dim, 2 * prover.batch), checks.float_type())
    try:
        jax.eval_shape(type(objective).ranges, objective, corner, corner, corner)
    except NoRuleError as error:
        return str(error)
    return None


def unless_contradicted(lower_bound: Any) -> Any:
    """Replace a NaN bound, which means that a stated constant was contradicted, by minus infinity.

    The user may have stated the constant only to set a rate, so a failed proof must not end the run.
    """
    xp = jnp if isinstance(lower_bound, jax.Array) else np
    return xp.where(xp.isnan(lower_bound), -xp.inf, lower_bound)


@jit
@brief
def _corners(domain: Domain) -> Float[Array, "2 dim"]:
    return jnp.stack(domain.bounds)


@brief
def _bounded(
    method: BranchAndBound, objective: Objective, sigma: Vector, columns: Float[Array, "2*dim+1 n"]
) -> Float[Array, "dim+3 n"]:
    """`method.bounded` on stacked rows, as `Tiled` needs.

    It takes the low corners, the high corners and the inherited bounds. It returns a point in the domain for
    each box, the value there, the new bound and the rounding.
    """
    low, high = jnp.split(columns[:-1], 2)
    boxes, probe, rounding = method.bounded(tilt(objective, sigma), Boxes(low, high, columns[-1]))
    return jnp.vstack([probe.points, probe.values, boxes.bounds, rounding])
