"""Oracle calls on a plain function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree, is_foreign
from ftpl_jax._core.interrupts import interruptible
from ftpl_jax.cumulative import History
from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.branch_and_bound import BranchAndBound, claim_of, trusted_bound
from ftpl_jax.oracles.difficulty import oracle_fingerprint
from ftpl_jax.oracles.exhaustive import Exact
from ftpl_jax.oracles.kernel import Kernel, one_blas_thread
from ftpl_jax.oracles.least import least_point
from ftpl_jax.oracles.multistart import MultiStart, Trace
from ftpl_jax.oracles.proof import Prover, affordable_proof, missing_rule
from ftpl_jax.oracles.search import Candidates
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.losses import OfAction
from ftpl_jax.problems.problem import Problem

_CANDIDATES = 16384
_STARTS = 2048
_PATIENCE = 10
_MOST_SLOPES = 16  # interval arithmetic traces the program again for each coordinate's slope
_VAST = 100  # a side so many times the best point's size says little about the values near it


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
            In up to 16, interval arithmetic comes first, since it takes nothing on trust.
        key: Chooses the candidate points, and an oracle's random starts.

    Example:
        >>> best = fj.minimize(lambda x: jnp.sum(jnp.abs(x - 0.25)), fj.Box(-1, 1, dim=3))
        >>> -1e-5 < best.lower_bound <= 0 <= best.value < 1e-5
        True
    """
    if oracle is not None:
        checks.instance("oracle", oracle, Oracle, "fj.oracles.MultiStart()")
    if lipschitz is not None:
        lipschitz = checks.positive("lipschitz", lipschitz)
    checks.instance("domain", domain, Domain, "fj.Box(-1, 1, dim=2)")
    if oracle is None and domain.is_solved_exactly:
        oracle = Exact()
    objective = _as_objective(fn, domain, oracle, key)
    provers = _provers(objective, oracle, lipschitz)
    if provers and isinstance(oracle, BranchAndBound):
        oracle = MultiStart()  # which is how it would begin
    found = oracle.solve(objective, None, jax.random.key(key)) if oracle else _widely(objective, key)
    if not np.isfinite(found.value):
        raise ValueError(
            "fn is unbounded below" if found.value < 0 else "fn is NaN or infinite at every point tried"
        )
    for prover in provers:
        if found.lower_bound is None or found.lower_bound == -np.inf:
            found = _proved(prover, objective, found)
    value = float(objective.terms.loss(found.point, None))
    if found.lower_bound is None:
        return Minimum(found.point, value)
    return Minimum(found.point, value, float(trusted_bound(domain, found.lower_bound, value)))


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
    kernel = Kernel(objective.domain)
    candidates = Candidates(*jax.device_get(objective.candidates()))
    rng = np.random.default_rng(key)
    has_plateaus = 2 * len(np.unique(candidates.values)) < len(candidates.values)
    point = least_point(
        kernel,
        objective,
        candidates,
        rng,
        starts=_STARTS,
        patience=_PATIENCE,
        rough=False,
        jumps=has_plateaus,
    )
    _, values = kernel.evaluate(objective, point[:, None])
    return Minimum(objective.domain.unflatten(jnp.asarray(point)), values[0])


def _provers(objective: History, oracle: Oracle | None, lipschitz: float | None) -> list[BranchAndBound]:
    """The proofs to try in turn, until one gives a bound. A stated constant is the last resort."""
    domain = objective.domain
    stated = oracle if isinstance(oracle, BranchAndBound) else BranchAndBound()
    if lipschitz is not None:
        stated = stated._with(lipschitz=lipschitz)
    if claim_of(stated, domain) is None:
        default = None if oracle else affordable_proof(objective, rounds=1).prover
        return [default] if default else []
    by_intervals = stated._with(lipschitz=None, smoothness=None)
    if domain.dim > _MOST_SLOPES or domain.is_solved_exactly or missing_rule(objective, by_intervals):
        return [stated]
    return [by_intervals, stated]


def _proved(method: BranchAndBound, objective: History, found: Minimum) -> Minimum:
    domain = objective.domain
    prover = Prover(method, objective, np.asarray(domain.flatten(found.point)), float(found.value))
    bound = -np.inf
    bracket = np.inf
    while (negligible := _negligible(objective, prover)) < bracket / 2:  # it changes as the best point moves
        bracket = negligible
        bound = prover.lower_bound(max(bracket, method.tolerance))
    # A function that is the same wherever it was tried may be a step function, which no constant fits.
    values = np.asarray(objective.candidates()[1])
    is_flat = (values[np.isfinite(values)] == prover.value).all()
    is_doubtful = is_flat and claim_of(method, domain) is not None and not np.isnan(bound)
    return Minimum(domain.unflatten(jnp.asarray(prover.point)), prover.value, None if is_doubtful else bound)


def _negligible(objective: History, prover: Prover) -> float:
    """The rounding of a typical rise from the best point. Around a minimum of 0, only this ends a proof."""
    points, values = jax.device_get(objective.candidates())
    best = prover.point[:, None]
    sides = np.ptp(points, axis=1, keepdims=True) / np.maximum(np.abs(best), 1)
    if sides.max() > _VAST:
        nearby = best + (points - best) / np.maximum(sides, 1)
        values = Kernel(objective.domain).evaluate(objective, nearby)[1]
    rises = np.abs(values[np.isfinite(values)].astype(float) - prover.value)
    return 2 * float(np.finfo(values.dtype).eps) * rises.mean() if rises.size else 0.0


def _as_objective(fn: Callable[[PyTree], Any], domain: Domain, oracle: Oracle | None, key: int) -> History:
    problem = Problem(OfAction(fn, "fn"), domain, data=np.zeros((1, 0)))
    if not is_foreign(oracle):  # the user's own is called as it is, and need not be traceable
        problem = problem._with_code(oracle_fingerprint(problem, oracle))
    return History.empty(problem, _CANDIDATES, checks.whole("key", key, least=0)).add(np.zeros(0))
