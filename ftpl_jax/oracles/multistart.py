"""Multi-start projected gradient descent."""

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from ftpl_jax import checks
from ftpl_jax.components import static
from ftpl_jax.cumulative import Objective
from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.descent import FixedStep, StepRule, descend
from ftpl_jax.oracles.optax_step import OptaxStep
from ftpl_jax.oracles.starts import cell_winners, most_promising
from ftpl_jax.oracles.steps import Spectral, VariableMetric

_LARGEST_METRIC = 64  # above this dimension a dense metric costs more than it saves


class MultiStart(Oracle):
    """Projected gradient descent from several starts at once: x <- project(x - step * gradient).

    By default it screens a pool of candidates for its starts, chooses its own step sizes, and carries the
    best quarter of the descents on until they settle. It is a local search: it proves nothing.

    Args:
        starts: How many descents.
        steps: The most steps that each takes.
        polish: The most further steps for the best quarter; 0 for none.
        screen: Start from the most promising candidates. If False, start from uniformly random points.
        step_size: Take steps of `step_size / (past rounds + 1)` in place of self-chosen ones.
        optimizer: An optax optimizer to take the steps in place of self-chosen ones.

    Example:
        >>> oracle = fj.oracles.MultiStart(starts=16, steps=100, optimizer=optax.adam(0.05))
    """

    starts: int = static(default=8)
    steps: int = 12
    polish: int = static(default=100)
    screen: bool = static(default=True)
    step_size: float | None = None
    optimizer: optax.GradientTransformation | None = static(default=None)

    def __post_init__(self) -> None:
        checks.whole("starts", self.starts)
        checks.whole("steps", self.steps, least=0)
        checks.whole("polish", self.polish, least=0)
        if self.step_size is not None:
            self._set(step_size=checks.positive("step_size", self.step_size))
        if self.optimizer is not None:
            checks.instance("optimizer", self.optimizer, optax.GradientTransformation, "optax.adam(0.05)")
            if self.step_size is not None:
                raise ValueError("give step_size or optimizer, not both")

    @jax.jit
    def solve(self, objective: Objective, sigma: Array | None, key: Array) -> Minimum:
        domain, chosen = objective.domain, self._chosen_rule()
        rule = chosen or Spectral()
        starts = self._screened(objective, sigma, rule) if self.screen else domain.sample(key, self.starts)
        sigma = jnp.zeros_like(domain.middle) if sigma is None else sigma
        points, values = descend(rule, objective, sigma, starts, self.steps)
        if self.polish:
            finalists = lax.top_k(-values, -(-len(values) // 4))[1]
            rule = chosen or (VariableMetric() if domain.dim <= _LARGEST_METRIC else Spectral())
            points, values = descend(rule, objective, sigma, points[:, finalists], self.polish)
        best = values.argmin()
        point = jnp.where(values[best] < jnp.inf, points[:, best], jnp.nan)
        return Minimum(domain.unflatten(point), values[best])

    def _chosen_rule(self) -> StepRule | None:
        if self.step_size is not None:
            return FixedStep(self.step_size)
        return None if self.optimizer is None else OptaxStep(self.optimizer)

    def _screened(self, objective: Objective, sigma: Array | None, rule: StepRule) -> Array:
        domain, cells = objective.domain, 4 * self.starts
        pool, pool_values = objective.candidates()
        plain = most_promising(domain, *cell_winners(pool, pool_values, None, cells), self.starts)
        if sigma is None:
            return plain
        # From a basin's faint outskirts sigma pulls a descent away, so scouts go down without it.
        # They do not depend on sigma: seeds that share a sequence share this work.
        scouts, depths = descend(rule, objective, jnp.zeros_like(sigma), plain, self.steps)
        points, values = cell_winners(pool, pool_values, sigma, cells)
        depths -= jnp.matmul(sigma, scouts, precision="highest")
        starts = most_promising(
            domain, jnp.hstack([points, scouts]), jnp.hstack([values, depths]), self.starts
        )
        # Where the losses are flat the minimum is at the edge, which no pool of inner points comes near.
        return starts if self.starts == 1 else starts.at[:, -1:].set(domain.furthest(sigma[:, None]))


def textbook(starts: int, steps: int, step_size: float) -> MultiStart:
    """`MultiStart` with no aids: uniform starts, and `steps` steps of `step_size / (past rounds + 1)`.

    Example:
        >>> learner = fj.FTPL(eta=0.1, oracle=fj.oracles.textbook(8, 20, 0.2))
    """
    return MultiStart(starts, steps, polish=0, screen=False, step_size=step_size)
