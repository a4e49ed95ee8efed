"""Oracle calls on a plain function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ftpl_jax import checks, outlines
from ftpl_jax.components import PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.domains import Domain, Finite
from ftpl_jax.interrupts import interruptible
from ftpl_jax.losses import OfAction
from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.branch_and_bound import BranchAndBound, trusted_bound
from ftpl_jax.oracles.certify import affordable_proof
from ftpl_jax.oracles.exhaustive import Grid
from ftpl_jax.oracles.kernel import Kernel, one_blas_thread
from ftpl_jax.oracles.least import least_point
from ftpl_jax.oracles.multistart import MultiStart, Trace
from ftpl_jax.oracles.oracle_code import oracle_fingerprint
from ftpl_jax.oracles.proof import Prover
from ftpl_jax.oracles.search import Candidates
from ftpl_jax.problem import Problem

_CANDIDATES, _STARTS, _PATIENCE = 16384, 2048, 10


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
        oracle: The search. The default descends from 2,048 starts, then in up to 4 dimensions tries a proof.
        lipschitz: `fn`'s Lipschitz constant in the l1 norm, to prove a lower bound from in any dimension.
        key: Chooses the candidate points, and an oracle's random starts.

    Example:
        >>> best = fj.minimize(lambda x: jnp.sum(jnp.abs(x - 0.25)), fj.Box(-1, 1, dim=3))
        >>> -1e-5 < best.lower_bound <= 0 <= best.value < 1e-5
        True
    """
    if oracle is not None:
        checks.instance("oracle", oracle, Oracle, "fj.oracles.MultiStart()")
    prover = None if lipschitz is None else BranchAndBound(lipschitz=lipschitz)
    if prover and isinstance(oracle, BranchAndBound):
        oracle = oracle._with(lipschitz=prover.lipschitz)
    if oracle is None and isinstance(domain, Finite):
        oracle = Grid()
    objective = _as_objective(fn, domain, oracle, key)
    found = oracle.solve(objective, None, jax.random.key(key)) if oracle else _widely(objective, key)
    if not np.isfinite(found.value):
        raise ValueError(
            "fn is unbounded below" if found.value < 0 else "fn is NaN or infinite at every point tried"
        )
    if oracle is None and prover is None:
        prover = affordable_proof(objective, rounds=1).prover
    if prover and found.lower_bound is None:
        found = _proved(prover, objective, found)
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


@one_blas_thread()
def _widely(objective: History, key: int) -> Minimum:
    kernel, candidates = Kernel(objective.domain), Candidates(*jax.device_get(objective.candidates()))
    rng = np.random.default_rng(key)
    point = least_point(kernel, objective, candidates, rng, starts=_STARTS, patience=_PATIENCE, rough=False)
    return Minimum(
        objective.domain.unflatten(jnp.asarray(point)), kernel.evaluate(objective, point[:, None])[1][0]
    )


def _proved(method: BranchAndBound, objective: History, found: Minimum) -> Minimum:
    domain, value = objective.domain, float(found.value)
    prover = Prover(method, objective, np.asarray(domain.flatten(found.point)), value)
    # Around a minimum of 0, rounding alone would never end the proof.
    rises = np.abs(np.asarray(objective.candidates()[1]) - value)
    bound = prover.lower_bound(2 * np.finfo(rises.dtype).eps * np.ma.masked_invalid(rises).mean())
    return Minimum(domain.unflatten(jnp.asarray(prover.point)), prover.value, bound)


def _as_objective(fn: Callable[[PyTree], Any], domain: Domain, oracle: Oracle | None, key: int) -> History:
    problem = Problem(OfAction(fn, "fn"), domain, data=np.zeros((1, 0)))
    if not outlines.is_foreign(oracle):  # the user's own is called as it is, and need not be traceable
        problem = problem._with_code(oracle_fingerprint(problem, oracle))
    return History.empty(problem, _CANDIDATES, checks.whole("key", key, least=0)).add(np.zeros(0))
