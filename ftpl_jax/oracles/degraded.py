"""An exact oracle made worse on purpose."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from ftpl_jax._core import checks
from ftpl_jax._core.shapes import IntScalar, Key, Points, Values, Vector
from ftpl_jax._jax.compiler import jit
from ftpl_jax.cumulative import Objective
from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.descent import tilt, where
from ftpl_jax.oracles.multistart import MultiStart

_RAYS = 8
_BISECTIONS = 16


class Degraded(Oracle):
    """An (alpha, beta)-approximate oracle that uses its whole allowance, alpha + beta |sigma|_1.

    It walks from `exact`'s point towards random points of the domain, and returns the worst point met that
    is still within the allowance. Its errors are random, not chosen by an adversary.

    Example:
        >>> rough = fj.oracles.Degraded(alpha=0.25)
        >>> round(fj.minimize(lambda x: x[0] ** 2, fj.Box(-1, 1), rough).value, 3)
        0.25
    """

    alpha: float = 0.0
    beta: float = 0.0
    exact: Oracle = dataclasses.field(default_factory=MultiStart)

    def __post_init__(self) -> None:
        self._set(
            alpha=checks.positive("alpha", self.alpha, or_zero=True),
            beta=checks.positive("beta", self.beta, or_zero=True),
        )
        checks.instance("exact", self.exact, Oracle, "fj.oracles.Grid()")

    @property
    def evaluations(self) -> int:
        return self.exact.evaluations + _RAYS * _BISECTIONS

    @jit
    def solve(self, objective: Objective, sigma: Vector | None, key: Key) -> Minimum:
        domain = objective.domain
        exact_key, ray_key = jax.random.split(key)
        best = self.exact.solve(objective, sigma, exact_key)
        tilted = tilt(objective, sigma)
        ceiling = best.value + self.alpha + self.beta * jnp.abs(tilted.sigmas).sum()
        origin = domain.flatten(best.point)[:, None]
        targets = domain.sample(ray_key, _RAYS)

        def bisect(halvings: IntScalar, walks: _Walks) -> _Walks:
            fractions = jnp.minimum(walks.fractions + 0.5**halvings, 1)
            probe = tilted.probe(domain.project(origin + fractions * (targets - origin)), "values")
            return where(probe.values <= ceiling, _Walks(fractions, probe.points, probe.values), walks)

        start = _Walks(jnp.zeros(_RAYS), jnp.broadcast_to(origin, targets.shape), jnp.full(_RAYS, best.value))
        _, points, values = lax.fori_loop(0, _BISECTIONS, bisect, start)
        return Minimum.found(domain, points[:, values.argmax()], values.max(), best.lower_bound)


class _Walks(NamedTuple):
    """How far each walk has gone towards its target, and the point and value there."""

    fractions: Values
    points: Points
    values: Values
