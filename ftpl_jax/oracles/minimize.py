"""One oracle call on a plain function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax import Array

from ftpl_jax import checks
from ftpl_jax.components import PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.domains import Domain
from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.multistart import MultiStart
from ftpl_jax.problem import Problem


def minimize(
    fn: Callable[[PyTree], Any], domain: Domain, oracle: Oracle | None = None, *, key: int = 0
) -> Minimum:
    """Search for the least value of `fn` on `domain`. Points where `fn` is NaN are passed over.

    Args:
        fn: A function of one action, written with `jax.numpy`.
        domain: The set to search.
        oracle: The search. The default is a `MultiStart` with 128 starts.
        key: For an oracle that draws random starts.

    Example:
        >>> best = fj.minimize(lambda x: jnp.sum(jnp.abs(x - 0.25)), fj.Box(-1, 1, dim=3))
        >>> bool(best.value < 1e-5), best.lower_bound
        (True, None)
    """
    oracle = MultiStart(starts=128, steps=50, polish=1000) if oracle is None else oracle
    checks.instance("oracle", oracle, Oracle, "fj.oracles.MultiStart()")
    problem = Problem(_OneRound(fn), domain, data=np.zeros((1, 0)))
    objective = History.empty(problem, candidates=16384).add(np.zeros(0))
    point, value, lower_bound = oracle.solve(objective, None, jax.random.key(key))
    if not np.isfinite(value):
        raise ValueError(
            "fn is unbounded below" if value < 0 else "fn is NaN or infinite at every point tried"
        )
    return Minimum(point, float(problem.loss(point, None)), lower_bound)


@dataclass(frozen=True)
class _OneRound:
    """`fn` as a loss that ignores its data. Equal wrappers share compiled code."""

    fn: Callable[[PyTree], Any]

    def __call__(self, action: PyTree, z: Array) -> Any:
        return self.fn(action)
