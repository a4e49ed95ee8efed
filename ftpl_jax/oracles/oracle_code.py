"""Fingerprints the user's code in an oracle."""

import jax
import jax.numpy as jnp
from jax import Array

from ftpl_jax import outlines
from ftpl_jax.cumulative import History
from ftpl_jax.oracles.base import Minimum, Oracle
from ftpl_jax.problem import Problem
from ftpl_jax.tracing import traced


def oracle_fingerprint(problem: Problem, oracle: Oracle | None) -> str:
    """Of its search of this problem, or "" if it is all the package's own."""
    if not outlines.holds_code(oracle):
        return ""
    return traced("the oracle", "one round", _one_search, problem, oracle, jax.random.key(0))[0].fingerprint


def _one_search(problem: Problem, oracle: Oracle, key: Array) -> Minimum:
    past = History.empty(problem).add(jax.tree.map(jnp.zeros_like, problem.z_shapes))
    return oracle.solve(past, None, key)
