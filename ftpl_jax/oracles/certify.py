"""The proof that is attempted by default, where it is affordable."""

from typing import NamedTuple

import jax

from ftpl_jax import checks
from ftpl_jax.cumulative import Objective
from ftpl_jax.domains import Finite
from ftpl_jax.intervals import NoRuleError
from ftpl_jax.oracles.branch_and_bound import BranchAndBound

# The most dimensions, and the most boxes times rounds, for one proof and for a proof in every seed.
_ONCE, _PER_SEED = (4, 2**27), (1, 2**18)


class Proof(NamedTuple):
    """The search that can prove a bound, if there is one, and how it does or why none can."""

    prover: BranchAndBound | None
    method: str


def affordable_proof(
    objective: Objective, rounds: int, lipschitz: float | None = None, per_seed: bool = False
) -> Proof:
    """Interval arithmetic if the loss's program allows it, and otherwise a stated constant."""
    domain = objective.domain
    if isinstance(domain, Finite):
        return Proof(None, "trying every action")
    dimensions, terms = _PER_SEED if per_seed else _ONCE
    if domain.dim > dimensions:
        return Proof(None, f"no proof is tried above dimension {dimensions}" + " for each seed" * per_seed)
    prover = BranchAndBound(boxes=min(max(terms // rounds, 2**9), 2**19), batch=2 ** (2 * domain.dim + 1))
    corner = jax.ShapeDtypeStruct((domain.dim, 2 * prover.batch), checks.float_type())
    try:
        jax.eval_shape(type(objective).ranges, objective, corner, corner, corner)
    except NoRuleError as error:
        if lipschitz is None:
            return Proof(None, str(error))
        return Proof(prover._with(lipschitz=lipschitz), "the stated Lipschitz constant")
    return Proof(prover, "interval arithmetic")
