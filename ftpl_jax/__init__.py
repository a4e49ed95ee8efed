"""A JAX simulator for online non-convex learning."""

from ftpl_jax import adversaries, catalog, oracles, theory
from ftpl_jax.components import static
from ftpl_jax.cumulative import History
from ftpl_jax.domains import Ball, Box, Domain, Finite, Simplex
from ftpl_jax.engine.streams import Streams
from ftpl_jax.learners import FTL, FTPL, OFTPL, Learner, guesses, noise
from ftpl_jax.oracles import Minimum, minimize
from ftpl_jax.problem import Problem
from ftpl_jax.results.audit import Audit
from ftpl_jax.results.comparison import Comparison
from ftpl_jax.results.estimate import Estimate
from ftpl_jax.results.faults import NonFiniteLossError
from ftpl_jax.results.oracle_benchmark import OracleBenchmark, benchmark_oracles
from ftpl_jax.results.result import Result, load
from ftpl_jax.results.simulation import compare, prepare, simulate
from ftpl_jax.setting import Setting

__all__ = [
    "FTL",
    "FTPL",
    "OFTPL",
    "Audit",
    "Ball",
    "Box",
    "Comparison",
    "Domain",
    "Estimate",
    "Finite",
    "History",
    "Learner",
    "Minimum",
    "NonFiniteLossError",
    "OracleBenchmark",
    "Problem",
    "Result",
    "Setting",
    "Simplex",
    "Streams",
    "adversaries",
    "benchmark_oracles",
    "catalog",
    "compare",
    "guesses",
    "load",
    "minimize",
    "noise",
    "oracles",
    "prepare",
    "simulate",
    "static",
    "theory",
]
