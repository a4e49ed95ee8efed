"""Oracle calls on a plain function."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from ftpl_jax import checks, outlines
from ftpl_jax.components import PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.domains import Domain
from ftpl_jax.interrupts import interruptible
from ftpl_jax.losses import OfAction
from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.branch_and_bound import BranchAndBound, trusted_bound
from ftpl_jax.oracles.certify import affordable_proof
from ftpl_jax.oracles.multistart import MultiStart, Trace
from ftpl_jax.oracles.oracle_code import oracle_fingerprint
from ftpl_jax.problem import Problem

_DEFAULT = MultiStart(starts=128, steps=50, polish=1000, passes=17)


@interruptible()
def minimize(
    fn: Callable[[PyTree], Any],
    domain: Domain,
    oracle: Oracle | None = None,
    lipschitz: float | None = None,
    *,
    key: int = 0,
) -> Minimum:
    """Search for the least value of `fn` on `domain`. Points where `fn` is NaN are passed over.

    Args:
        fn: A function of one action, written with `jax.numpy`.
        domain: The set to search.
        oracle: The search. The default is a wide `MultiStart`, then in up to 4 dimensions a proof.
        lipschitz: `fn`'s Lipschitz constant in the l1 norm, to prove a lower bound from in any dimension.
        key: Chooses the candidate points, and an oracle's random starts.

    Example:
        >>> best = fj.minimize(lambda x: jnp.sum(jnp.abs(x - 0.25)), fj.Box(-1, 1, dim=3))
        >>> -1e-5 < best.lower_bound <= 0 <= best.value < 1e-5
        True
    """
    search = _DEFAULT if oracle is None else oracle
    checks.instance("oracle", search, Oracle, "fj.oracles.MultiStart()")
    prover = None if lipschitz is None else BranchAndBound(lipschitz=lipschitz)
    if prover and isinstance(search, BranchAndBound):
        search = search._with(lipschitz=prover.lipschitz)
    objective = _as_objective(fn, domain, oracle, key)
    found = search.solve(objective, None, jax.random.key(key))
    if not np.isfinite(found.value):
        raise ValueError(
            "fn is unbounded below" if found.value < 0 else "fn is NaN or infinite at every point tried"
        )
    if oracle is None and prover is None:
        prover = affordable_proof(objective, rounds=1).prover
    if prover and found.lower_bound is None:
        found = prover.prove(objective, None, found)
    value = float(objective.terms.loss(found.point, None))
    if found.lower_bound is None:
        return Minimum(found.point, value)
    return Minimum(found.point, value, float(trusted_bound(found.lower_bound, value)))


@interruptible()
def trace(fn: Callable[[PyTree], Any], domain: Domain, oracle: MultiStart, *, key: int = 0) -> Trace:
    """Each point that `oracle`'s descents try on `fn`, and its value, by step and start.

    Example:
        >>> fj.oracles.trace(jnp.sum, fj.Box(-1, 1, dim=2), fj.oracles.textbook(8, 20, 0.5)).values.shape
        (21, 8)
    """
    checks.instance("oracle", oracle, MultiStart, "fj.oracles.MultiStart()")
    return oracle.trace(_as_objective(fn, domain, oracle, key), None, jax.random.key(key))


def _as_objective(fn: Callable[[PyTree], Any], domain: Domain, oracle: Oracle | None, key: int) -> History:
    problem = Problem(OfAction(fn, "fn"), domain, data=np.zeros((1, 0)))
    if not outlines.is_foreign(oracle):  # the user's own is called as it is, and need not be traceable
        problem = problem._with_code(oracle_fingerprint(problem, oracle))
    return History.empty(problem, 16384, checks.whole("key", key, least=0)).add(np.zeros(0))
