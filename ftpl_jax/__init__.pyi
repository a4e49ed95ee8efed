from . import catalog, games, optim, oracles, theory, training
from ._core.components import static
from .cumulative import History
from .learners import FTL, FTPL, FTRL, OFTPL, OGD, OMD, Hedge, Learner, OptimisticOGD, guesses, noise
from .oracles import Minimum, minimize
from .problems import adversaries
from .problems.domains import Ball, Box, Domain, Finite, Simplex
from .problems.faults import NonFiniteLossError
from .problems.losses import Features
from .problems.problem import Problem
from .problems.setting import Setting
from .results.audit import Audit
from .results.comparison import Comparison
from .results.estimate import Estimate
from .results.exponent import fit_exponent
from .results.loading import load
from .results.result import Result
from .results.sweep import Sweep
from .runtime.streams import Streams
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
