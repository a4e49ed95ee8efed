"""The proof that is attempted by default, where it is affordable."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ftpl_jax import checks
from ftpl_jax.cumulative import Objective
from ftpl_jax.cumulative.sequence import SharedSequence
from ftpl_jax.domains import Finite
from ftpl_jax.intervals import NoRuleError
from ftpl_jax.oracles.branch_and_bound import BranchAndBound
from ftpl_jax.oracles.secants import survey_rounds

# The most dimensions, and the most boxes times rounds, for one proof and for a proof in every seed.
_ONCE, _PER_SEED = (4, 2**27), (1, 2**18)


class Proof(NamedTuple):
    """The search that can prove a bound, if there is one, and how it does or why none can."""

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
    if isinstance(domain, Finite):
        return Proof(None, "trying every action")
    dimensions, terms = _PER_SEED if per_seed else _ONCE
    if domain.dim > dimensions:
        return Proof(None, f"no proof is tried above dimension {dimensions}" + " for each seed" * per_seed)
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
    """Minus infinity for NaN: a constant stated for a rate must not end the run by failing a proof."""
    xp = jnp if isinstance(lower_bound, jax.Array) else np
    return xp.where(xp.isnan(lower_bound), -xp.inf, lower_bound)
