from . import adversaries, catalog, oracles, theory
from .components import static
from .cumulative import History
from .domains import Ball, Box, Domain, Finite, Simplex
from .engine.streams import Streams
from .learners import FTL, FTPL, OFTPL, Learner, guesses, noise
from .oracles import Minimum, minimize
from .problem import Problem
from .results.audit import Audit
from .results.comparison import Comparison
from .results.estimate import Estimate
from .results.faults import NonFiniteLossError
from .results.oracle_benchmark import OracleBenchmark, benchmark_oracles
from .results.result import Result, load
from .results.simulation import compare, prepare, simulate
from .setting import Setting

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
