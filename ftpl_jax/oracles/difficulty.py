"""Chooses oracles from what is known of a problem before play.

`Difficulty` gives the default oracle of the scanned round step, and the stronger one that audits an oracle.
`oracle_fingerprint` identifies the user's own search code, so that a change in it is noticed.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from ftpl_jax._core import checks
from ftpl_jax._core.integers import ceil_div
from ftpl_jax._core.shapes import Key
from ftpl_jax._jax import fingerprints
from ftpl_jax._jax.tracing import traced
from ftpl_jax.cumulative import History
from ftpl_jax.oracles import dense
from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.oracles.dense import DenseStart
from ftpl_jax.oracles.evolution import WIDE, Evolving, generations
from ftpl_jax.oracles.exhaustive import Exact
from ftpl_jax.oracles.multistart import MultiStart
from ftpl_jax.oracles.screen import pool_size
from ftpl_jax.oracles.search import FEW_DIMENSIONS, can_evolve
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.problem import Problem

_SHARED_POOL = 2**18  # every chunk of seeds keeps its own sums
_OWN_POOL = {1: 2**10, 2: 2**10, 3: 2**12}
_OWN_ROUGH_POOL = 2**13
_CHECKING_POOL = 2**12


class Difficulty(NamedTuple):
    """What is known before play about how hard a problem's searches are."""

    domain: Domain
    rounds: int
    rough: bool
    shared: bool  # whether all seeds meet one sequence
    round_leaders: Float[np.ndarray, "dim rounds"] | None = (
        None  # a start for each of the first rounds, as columns
    )
    jumps: bool = False

    @property
    def evolves(self) -> bool:
        """Whether the strongest searches need the evolution strategy."""
        return self.jumps and can_evolve(self.domain.dim)

    @property
    def is_dense(self) -> bool:
        """Whether a pool of points can cover the domain."""
        return self.domain.dim <= FEW_DIMENSIONS and not self.domain.is_solved_exactly

    def oracle(self, effort: int = 0) -> Oracle:
        """The default oracle. Each level of effort costs about five times as much as the one before."""
        if self.domain.is_solved_exactly:
            return Exact()
        if not self.is_dense:
            return MultiStart(steps=12 + 6 * effort, polish=100 + 50 * effort, passes=4**effort)
        if self.shared:
            pool = min(pool_size(self.domain.dim, self.rounds, self.rough), _SHARED_POOL)
        else:
            pool = _OWN_ROUGH_POOL * 4**effort if self.rough else _OWN_POOL[self.domain.dim]
        return DenseStart(
            pool, self.rough, steps=24 * 2**effort, passes=3**effort, round_leaders=self.round_leaders
        )

    def stronger_than(self, oracle: Oracle) -> Oracle:
        """The search that audits `oracle`.

        It is exact if the domain allows. Otherwise it is the one that `oracle` names, or else one with
        several times as many starts.
        """
        if self.domain.is_solved_exactly:
            return Exact(only_better=isinstance(oracle, Exact) and self.domain.exact_oracle is not None)
        if (named := oracle.stronger()) is not None:
            return named
        if self.evolves:
            return Evolving(stronger_multistart(oracle), WIDE, generations(self.domain.dim), clouds=2)
        if not self.is_dense:
            return stronger_multistart(oracle)
        starts = oracle.starts * oracle.passes if isinstance(oracle, MultiStart) else 0
        passes = max(4, 2 * starts // dense.STARTS)
        return DenseStart(
            _CHECKING_POOL, self.rough, steps=96, passes=passes, round_leaders=self.round_leaders
        )

    def checking_pool(self, strong: Oracle) -> int:
        """How many points the audit screens, to find the pool of `strong`."""
        if not self.is_dense:
            return strong.pool_size
        return max(pool_size(self.domain.dim, self.rounds, self.rough), 4 * strong.pool_size)


def stronger_multistart(oracle: Oracle) -> MultiStart:
    """A search with at least 4 times the starts of `oracle`, and twice its steps.

    It has at least 16 times the starts of the default `MultiStart`.
    """
    plain = MultiStart()
    known = oracle if isinstance(oracle, MultiStart) else plain
    passes = max(16, ceil_div(4 * known.starts * known.passes, plain.starts))
    return MultiStart(
        steps=2 * max(known.steps, plain.steps), polish=2 * max(known.polish, plain.polish), passes=passes
    )


def oracle_fingerprint(problem: Problem, oracle: Oracle | None) -> str:
    """A fingerprint of what `oracle` and the domain's `exact_oracle` compute on this problem.

    It is "" if the domain has no such oracle and `oracle` holds none of the user's code.
    """
    if not fingerprints.holds_code(oracle) and problem.domain.exact_oracle is None:
        return ""
    return traced("the oracle", "one round", _searches, problem, oracle, jax.random.key(0))[0].fingerprint


def _searches(problem: Problem, oracle: Oracle | None, key: Key) -> list[Minimum]:
    past = History.empty(problem).add(jax.tree.map(jnp.zeros_like, problem.z_shapes))
    searches = [] if oracle is None else [oracle]
    if problem.domain.exact_oracle is not None:
        checks.instance("exact_oracle", problem.domain.exact_oracle, Oracle, "fj.oracles.Linear()")
        searches.append(Exact())
    return [search.solve(past, None, key) for search in searches]
