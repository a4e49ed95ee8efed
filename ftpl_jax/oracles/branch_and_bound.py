"""A search that proves a lower bound."""

import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ftpl_jax._core import checks
from ftpl_jax._core.components import static
from ftpl_jax._core.shapes import BoolScalar, IntScalar, Key, Points, Scalar, Values, Vector
from ftpl_jax._jax.compiler import jit
from ftpl_jax._jax.intervals import Interval, NoRuleError, arithmetic, simplex
from ftpl_jax.cumulative import Objective
from ftpl_jax.cumulative.objective import Ranges
from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.descent import Probe, Tilted, rounding, safe_widths, tilt, where
from ftpl_jax.oracles.exhaustive import NOT_EXACT
from ftpl_jax.oracles.multistart import MultiStart
from ftpl_jax.oracles.secants import STATED_ULPS, Claim, fails_for_sum
from ftpl_jax.problems.domains import Domain, Simplex

_KEPT_BATCHES = 64  # how many batches of undecided boxes there is room for


class Boxes(NamedTuple):
    low: Any
    high: Any
    bounds: Any  # on the objective in each box; infinite for an unused place

    def only(self, chosen: Any) -> Boxes:
        return Boxes(*(part[..., chosen] for part in self))


class _Search(NamedTuple):
    boxes: Boxes  # in order of their bounds
    forgotten: Scalar  # the least bound among the boxes that there was no room for
    point: Vector
    value: Scalar
    resolution: Scalar
    spent: IntScalar


class BranchAndBound(Oracle):
    """Splits the domain into boxes, lowest bound first, until the bounds meet the best value found.

    Its `lower_bound` is proved, with an allowance for rounding. When the budget runs out the bracket is
    wider and still holds. With no constant stated it uses interval arithmetic on the loss's program; if
    that has no rule for an operation, it warns and proves nothing. The cost grows fast with the dimension.

    Args:
        tolerance: Stop once the bracket is this narrow. By default, as narrow as rounding allows.
        boxes: The budget: the most boxes to bound.
        lipschitz: One round's Lipschitz constant in the l1 norm.
        smoothness: The Lipschitz constant of one round's gradient, in the l2 norm.
        batch: How many boxes are split at once.

    A stated constant is taken on trust, unless a gradient or a secant contradicts it: then the bound is NaN.

    Example:
        >>> best = fj.minimize(lambda x: jnp.cos(3 * x[0]), fj.Box(0, 2), fj.oracles.BranchAndBound())
        >>> -1.0001 < best.lower_bound <= -1 <= best.value
        True
    """

    tolerance: float = 0.0
    boxes: int = 2**17
    lipschitz: float | None = None
    smoothness: float | None = None
    batch: int = static(default=64)

    def __post_init__(self) -> None:
        self._set(boxes=checks.whole("boxes", self.boxes), batch=checks.whole("batch", self.batch))
        for name in ("tolerance", "lipschitz", "smoothness"):
            if getattr(self, name) is not None:
                self._set(**{name: checks.positive(name, getattr(self, name), or_zero=name != "lipschitz")})

    @property
    def evaluations(self) -> int:
        return self.boxes

    @jit
    def solve(self, objective: Objective, sigma: Vector | None, key: Key) -> Minimum:
        found = MultiStart().solve(objective, sigma, key)
        if found.lower_bound is not None:
            return found
        try:
            return self.prove(objective, sigma, found)
        except NoRuleError as error:
            warnings.warn(f"nothing is proved: {error}; state lipschitz or smoothness", stacklevel=1)
            return found

    @jit
    def prove(self, objective: Objective, sigma: Vector | None, found: Minimum) -> Minimum:
        """Bound the minimum from below, and improve on `found` if a box's centre does."""
        domain = objective.domain
        tilted = tilt(objective, sigma)
        typical = jnp.nanmean(jnp.abs(objective.candidates()[1] - found.value))
        typical = jnp.nan_to_num(typical, posinf=0)

        def unfinished(search: _Search) -> BoolScalar:
            # On a vast domain the typical rise dwarfs everything near the minimum.
            scale = jnp.minimum(typical, jnp.maximum(jnp.abs(search.value), 1))
            enough = jnp.maximum(self.tolerance, rounding(scale))
            lowest = search.boxes.bounds[0]
            is_open = search.value - lowest > jnp.maximum(enough, 3 * search.resolution)
            return is_open & (lowest < search.forgotten) & (search.spent < self.boxes)

        def step(search: _Search) -> _Search:
            parents = search.boxes.only(slice(self.batch))
            children, probe, roundings = self.bounded(tilted, halved(parents, safe_widths(domain)))
            best = probe.values.argmin()
            better = probe.values[best] < search.value - rounding(probe.values[best])
            point, value = where(
                better, (probe.points[:, best], probe.values[best]), (search.point, search.value)
            )
            boxes = jax.tree.map(
                lambda new, old: jnp.hstack([new, old[..., self.batch :]]), children, search.boxes
            )
            order = jnp.argsort(boxes.bounds)
            forgotten = jnp.minimum(search.forgotten, boxes.bounds[order[-self.batch]])
            forgotten = jnp.where(jnp.isnan(children.bounds).any(), jnp.nan, forgotten)
            boxes = boxes.only(order[: -self.batch])
            resolution = rounding_near(value, probe.values, roundings)[children.bounds.argmin()]
            return _Search(boxes, forgotten, point, value, resolution, search.spent + 2 * self.batch)

        room = self.batch * _KEPT_BATCHES
        low, high = (jnp.tile(corner[:, None], room) for corner in domain.bounds)
        boxes = Boxes(low, high, jnp.full(room, jnp.inf, low.dtype).at[0].set(-jnp.inf))
        point = domain.flatten(found.point)
        forgotten = boxes.bounds[-1]
        if (claim := claim_of(self, domain)) is not None:
            forgotten = jnp.where(fails_for_sum(claim, objective, point), jnp.nan, forgotten)
        start = _Search(boxes, forgotten, point, found.value, jnp.zeros(()), jnp.int32(0))
        end = lax.while_loop(unfinished, step, start)
        bound = jnp.minimum(jnp.minimum(end.boxes.bounds[0], end.forgotten), end.value)
        return Minimum(domain.unflatten(end.point), end.value, bound)

    def bounded(self, tilted: Tilted, boxes: Boxes) -> tuple[Boxes, Probe, Values]:
        """The boxes with their bounds, a point of the domain for each, and the rounding there."""
        objective = tilted.objective
        domain = tilted.objective.domain
        low, high, inherited = boxes
        low, centres, high, outside = _cut(domain, low, high)
        claim = claim_of(self, domain)
        probe = tilted.probe(domain.project(centres), "values" if claim is None else "both")
        if claim is not None:
            anchors = probe.points  # a constant holds only inside the domain
            ranges, contradicted = _stated_ranges(claim.times(objective.weight), tilted, probe, low, high)
        else:
            anchors = centres
            ranges = objective.ranges(low, centres, high)
            contradicted = jnp.array(False)

        pull = arithmetic.point(-tilted.sigmas)
        slopes = arithmetic.add(ranges.slopes, pull)
        offsets = arithmetic.outward(low - anchors, high - anchors)
        base = _least_sum(ranges.base, arithmetic.multiply(pull, arithmetic.point(anchors)))
        # On the domain's edge the slope does not vanish at a minimum. The part of it that points outwards
        # is bounded over the domain, and only the rest over the box.
        downhill = -(slopes.low + slopes.high) / 2
        edge = domain.project(centres + 4 * (high - low).max(0) * downhill / jnp.abs(downhill).max(0))
        normal = domain.face(edge, -downhill)(downhill) - downhill
        extreme = domain.furthest(-normal)
        to_edge = arithmetic.add(arithmetic.outward(extreme, extreme, ulps=8), arithmetic.point(-anchors))
        along_edge = _least_sum(
            _least_sum(base, arithmetic.multiply(arithmetic.point(normal), to_edge)),
            arithmetic.multiply(arithmetic.add(slopes, arithmetic.point(-normal)), offsets),
        )
        bounds = jnp.stack([
            inherited,
            _least_sum(ranges.least, arithmetic.multiply(pull, Interval(low, high))),
            _least_sum(base, arithmetic.multiply(slopes, offsets)),
            along_edge,
        ])  # fmt: skip
        bounds = jnp.where(outside, jnp.inf, jnp.nanmax(bounds, 0))
        return boxes._replace(bounds=jnp.where(contradicted, jnp.nan, bounds)), probe, ranges.rounding


def claim_of(method: BranchAndBound, domain: Domain) -> Claim | None:
    """What `method` states about one round, if anything."""
    if method.lipschitz is None and method.smoothness is None:
        return None
    return Claim(domain, method.lipschitz, method.smoothness)


def trusted_bound(domain: Domain, lower_bound: Any, value: Any) -> np.ndarray:
    """A search's lower bound, capped at the value that its point was given afterwards. Runs on the host.

    A NaN bound means that a stated constant or an exact oracle was contradicted, and raises `ValueError`.
    """
    if (np.isnan(lower_bound) & np.isfinite(value)).any():
        if domain.exact_oracle is not None:
            raise ValueError(NOT_EXACT)
        raise ValueError("a gradient or a secant contradicts the stated lipschitz or smoothness constant")
    return np.minimum(lower_bound, value)


def rounding_near(best: Any, values: Any, roundings: Any) -> Any:
    """Scale the rounding errors at the boxes' centres down to a value of the size of `best`.

    The centre of a vast box has a vast value, whose rounding is no reason to stop splitting the box.
    The arrays may be JAX's or NumPy's.
    """
    xp = values.__array_namespace__()
    times_larger = xp.abs(values) / xp.maximum(abs(best), 1)
    return xp.nan_to_num(roundings, posinf=0) / xp.maximum(times_larger, 1)


def halved(boxes: Boxes, widths: Any) -> Boxes:
    """Each box cut in two across its relatively longest side, in JAX or in NumPy."""
    low, high, bounds = boxes
    xp = boxes.low.__array_namespace__()
    cut = xp.arange(len(low))[:, None] == ((high - low) / widths).argmax(0)
    middle = (low + high) / 2
    lower = Boxes(low, xp.where(cut, middle, high), bounds)
    upper = Boxes(xp.where(cut, middle, low), high, bounds)
    return jax.tree.map(lambda *halves: xp.hstack(halves), lower, upper)


def _cut(domain: Domain, low: Points, high: Points) -> simplex.Cut:
    """The boxes, a point in each to expand about, and which of them miss the domain."""
    if isinstance(domain, Simplex):
        return simplex.cut(low, high)
    centres = (low + high) / 2
    radius = jnp.linalg.norm(high - low, axis=0) / 2 + 8 * rounding(jnp.linalg.norm(centres, axis=0))
    distance = jnp.linalg.norm(centres - domain.project(centres), axis=0)
    return simplex.Cut(low, centres, high, distance > 1.001 * radius)


def _stated_ranges(
    claim: Claim, tilted: Tilted, probe: Probe, low: Points, high: Points
) -> tuple[Ranges, BoolScalar]:
    """Ranges from what is stated about the whole sum, and whether the probes contradict that."""
    points = probe.points
    values = probe.values + jnp.sum(tilted.sigmas * points, 0)
    gradients = probe.gradients + tilted.sigmas
    if claim.smoothness is None:
        assert claim.lipschitz is not None
        most = jnp.full_like(low, claim.lipschitz)
        slopes = arithmetic.outward(-most, most)
    else:
        # Half of the gradient's change, since it builds up along the way from the probe.
        radii = jnp.linalg.norm(jnp.maximum(high - points, points - low), axis=0)
        change = claim.smoothness * radii / 2
        slopes = arithmetic.outward(
            gradients - change, gradients + change, STATED_ULPS, jnp.abs(gradients).max()
        )
    size = jnp.abs(values) + jnp.sum((jnp.abs(gradients) + jnp.abs(tilted.sigmas)) * jnp.abs(points), 0)
    base = arithmetic.outward(values, values, STATED_ULPS, size)
    base = arithmetic.choose(jnp.isfinite(values), base, arithmetic.point(jnp.nan))

    # Each probe is paired with the one before it, and with the lowest.
    own = jnp.arange(len(values))
    partners = jnp.hstack([jnp.roll(own, 1), jnp.full_like(own, values.argmin())])
    first, second = (Probe(points[:, i], values[i], gradients[:, i]) for i in (jnp.tile(own, 2), partners))
    contradicted = claim.fails_between(first, second, jnp.abs(tilted.sigmas * points).sum(0).max())
    return Ranges(jnp.full_like(values, -jnp.inf), base.low, slopes, base.high - base.low), contradicted


def _least_sum(first: Values, terms: Interval) -> Values:
    """A lower bound on `first` plus the sum down each column."""
    parts = jnp.vstack([first, terms.low])
    return arithmetic.outward(parts, parts, ulps=len(parts)).low.sum(0)
