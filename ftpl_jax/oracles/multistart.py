"""Multi-start projected gradient descent."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jaxtyping import Float

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree, static
from ftpl_jax._core.integers import ceil_div
from ftpl_jax._core.shapes import IntScalar, Key, Points, Scalar, Vector
from ftpl_jax._jax.compiler import jit
from ftpl_jax.cumulative import Objective
from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.descent import Best, FixedStep, StepRule, descend, rounding, tilt, where
from ftpl_jax.oracles.exhaustive import Grid
from ftpl_jax.oracles.starts import cell_winners, crossed, most_promising
from ftpl_jax.oracles.steps import OptaxStep, Spectral, polishing_rule

_STARTS = 8


class Trace(NamedTuple):
    """The points that descents tried, and their values."""

    points: PyTree
    values: Float[Array, "steps_plus_1 starts"]


class MultiStart(Oracle):
    """Projected gradient descent from several starts at once: x <- project(x - step * gradient).

    By default it screens a pool of candidates for its starts, chooses its own step sizes, and carries the
    best quarter of the descents on until they settle. It is a local search: it proves nothing.

    Args:
        starts: How many descents run side by side.
        steps: The most steps that each takes.
        polish: The most further steps for the best quarter; 0 for none.
        passes: How many times to do all this, each time from other starts.
        screen: Start from the most promising candidates. If False, start from uniformly random points.
        warm: Make the learner's last action one of the starts. This is cheap, and can lag the minimum.
        step_size: Take steps of `step_size / (past rounds + 1)` in place of self-chosen ones.
        optimizer: An optax optimizer to take the steps in place of self-chosen ones.

    Example:
        >>> oracle = fj.oracles.MultiStart(starts=16, steps=100, optimizer=optax.adam(0.05))
    """

    starts: int = static(default=_STARTS)
    steps: int = 12
    polish: int = 100
    passes: int = 1
    screen: bool = static(default=True)
    warm: bool = static(default=False)
    step_size: float | None = None
    optimizer: optax.GradientTransformation | None = static(default=None)
    _polishes: bool = static(init=False)

    def __post_init__(self) -> None:
        for name, least in (("starts", 1), ("steps", 0), ("polish", 0), ("passes", 1)):
            self._set(**{name: checks.whole(name, getattr(self, name), least)})
        checks.flags(self, "screen", "warm")
        self._set(_polishes=self.polish > 0)
        if self.step_size is not None:
            self._set(step_size=checks.positive("step_size", self.step_size))
        if self.optimizer is not None:
            checks.instance("optimizer", self.optimizer, optax.GradientTransformation, "optax.adam(0.05)")
            if self.step_size is not None:
                raise ValueError("give step_size or optimizer, not both")

    @property
    def evaluations(self) -> int:
        unperturbed = self.starts if self.screen else 0
        return self.passes * ((self.starts + unperturbed) * (self.steps + 1) + self._finalists * self.polish)

    def solve(self, objective: Objective, sigma: Vector | None, key: Key) -> Minimum:
        return self.solve_from(objective.domain.middle, objective, sigma, key)

    @jit
    def solve_from(self, last: Vector, objective: Objective, sigma: Vector | None, key: Key) -> Minimum:
        if objective.domain.listed_actions is not None:
            return Grid().solve(objective, sigma, key)

        def improve(number: IntScalar, best: Best) -> Best:
            starts = self._starts(objective, sigma, key, number)
            if self.screen and objective.domain.dim > 4:
                starts = jnp.where(number > 0, crossed(objective.domain, starts, best.point, number), starts)
            if self.warm:
                starts = starts.at[:, len(starts.T) // 2].set(last)
            point, value = self._best_descent(objective, sigma, starts)
            better = (value < best.value - rounding(value)) | (value == -jnp.inf)
            return where(better, Best(point, value), best)

        nowhere = jnp.full_like(objective.domain.middle, jnp.nan)
        best = lax.fori_loop(0, self.passes, improve, Best(nowhere, jnp.full_like(nowhere[0], jnp.inf)))
        return Minimum(objective.domain.unflatten(best.point), best.value)

    def trace(self, objective: Objective, sigma: Vector | None, key: Key) -> Trace:
        """Every point that the first pass tries before polishing, with leading axes `[steps + 1, starts]`."""
        starts = self._starts(objective, sigma, key, jnp.int32(0))
        tilted = tilt(objective, sigma)
        points = self._rule(Spectral()).path(tilted, starts, self.steps)
        values = lax.map(lambda columns: tilted.probe(columns, "values").values, points)
        return Trace(objective.domain.unflatten(points.mT), values)

    def __str__(self) -> str:
        if self.step_size and (self.polish, self.passes, self.screen, self.warm) == (0, 1, False, False):
            return f"textbook({self.starts}, {self.steps}, {self.step_size:g})"
        shown = {name: getattr(self, name) for name in ("starts", "steps", "polish", "passes")}
        usual = {"screen": True, "warm": False, "step_size": None}
        shown |= {name: getattr(self, name) for name in usual if getattr(self, name) != usual[name]}
        if self.optimizer is not None:
            shown["optimizer"] = "..."
        return f"MultiStart({', '.join(f'{name}={value}' for name, value in shown.items())})"

    @property
    def _finalists(self) -> int:
        return ceil_div(self.starts, 4)

    def _starts(self, objective: Objective, sigma: Vector | None, key: Key, number: IntScalar) -> Points:
        if self.screen:
            return self._screened(objective, sigma, self._rule(Spectral()), number)
        return objective.domain.sample(jax.random.fold_in(key, number), self.starts)

    def _best_descent(
        self, objective: Objective, sigma: Vector | None, starts: Points
    ) -> tuple[Vector, Scalar]:
        points, values = descend(self._rule(Spectral()), objective, sigma, starts, self.steps)
        if self._polishes:
            finalists = lax.top_k(-values, min(self._finalists, len(values)))[1]
            rule = self._rule(polishing_rule(objective.domain))
            points, values = descend(rule, objective, sigma, points[:, finalists], self.polish)
        return points[:, values.argmin()], values.min()

    def _rule(self, default: StepRule) -> StepRule:
        """The steps that the user chose, if any."""
        if self.step_size is not None:
            return FixedStep(self.step_size)
        return default if self.optimizer is None else OptaxStep(self.optimizer)

    def _screened(
        self, objective: Objective, sigma: Vector | None, rule: StepRule, number: IntScalar
    ) -> Points:
        domain = objective.domain
        cells = min(4 * self.starts, 64 + self.starts)
        pool, values = objective.candidates()
        # The first pass sees every candidate. The others share them out, so each finds new starts.
        share = jnp.arange(len(values)) % jnp.maximum(self.passes - 1, 1) == number - 1
        values = jnp.where((number == 0) | share, values, jnp.inf)
        plain = most_promising(domain, *cell_winners(pool, values, None, cells), self.starts)
        if sigma is None:
            return plain
        # Far from a basin's bottom sigma can pull a descent away, so these descents run without it.
        # They do not depend on sigma: seeds that share a sequence share this work.
        unperturbed, depths = descend(rule, objective, None, plain, self.steps)
        depths -= jnp.matmul(sigma, unperturbed, precision="highest")
        points, values = cell_winners(pool, values, sigma, cells)
        starts = most_promising(
            domain, jnp.hstack([points, unperturbed]), jnp.hstack([values, depths]), self.starts
        )
        # Where the losses are flat the minimum is at the edge, which no pool of inner points comes near.
        edge = jnp.where((number == 0) & (self.starts > 1), domain.furthest(sigma[:, None]), starts[:, -1:])
        return starts.at[:, -1:].set(edge)


def textbook(starts: int, steps: int, step_size: float) -> MultiStart:
    """`MultiStart` with no aids: uniform starts, and `steps` steps of `step_size / (past rounds + 1)`.

    Example:
        >>> learner = fj.FTPL(eta=0.1, oracle=fj.oracles.textbook(8, 20, 0.2))
    """
    return MultiStart(starts, steps, polish=0, screen=False, step_size=step_size)
