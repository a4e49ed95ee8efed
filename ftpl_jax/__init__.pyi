from . import adversaries, catalog, games, optim, oracles, theory, training
from .components import static
from .cumulative import History
from .domains import Ball, Box, Domain, Finite, Simplex
from .engine.streams import Streams
from .learners import FTL, FTPL, FTRL, OFTPL, OGD, OMD, Hedge, Learner, OptimisticOGD, guesses, noise
from .losses import Features
from .oracles import Minimum, minimize
from .problem import Problem
from .results.audit import Audit
from .results.comparison import Comparison
from .results.estimate import Estimate
from .results.exponent import fit_exponent
from .results.faults import NonFiniteLossError
from .results.loading import load
from .results.result import Result
from .results.sweep import Sweep
from .setting import Setting
from .simulation.calls import compare, prepare, simulate
from .simulation.oracle_benchmark import OracleBenchmark, benchmark_oracles
from .simulation.sweeping import sweep

__all__ = [
    "FTL",
    "FTPL",
    "FTRL",
    "OFTPL",
    "OGD",
    "OMD",
    "Audit",
    "Ball",
    "Box",
    "Comparison",
    "Domain",
    "Estimate",
    "Features",
    "Finite",
    "Hedge",
    "History",
    "Learner",
    "Minimum",
    "NonFiniteLossError",
    "OptimisticOGD",
    "OracleBenchmark",
    "Problem",
    "Result",
    "Setting",
    "Simplex",
    "Streams",
    "Sweep",
    "adversaries",
    "benchmark_oracles",
    "catalog",
    "compare",
    "fit_exponent",
    "games",
    "guesses",
    "load",
    "minimize",
    "noise",
    "optim",
    "oracles",
    "prepare",
    "simulate",
    "static",
    "sweep",
    "theory",
    "training",
]
