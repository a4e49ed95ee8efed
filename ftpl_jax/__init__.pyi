from . import catalog, games, optim, oracles, theory, training
from ._core.components import static
from .cumulative import History, Objective, Past
from .learners import (
    FTL,
    FTPL,
    FTRL,
    OFTPL,
    OGD,
    OMD,
    Hedge,
    Leader,
    LeaderInfo,
    Learner,
    OptimisticOGD,
    Wrapper,
    guesses,
    noise,
)
from .oracles import Minimum, minimize
from .problems import adversaries
from .problems.domains import Ball, Box, Domain, Finite, Simplex
from .problems.faults import NonFiniteLossError
from .problems.losses import Features, RoundLoss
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
from .simulation import measures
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
    "Leader",
    "LeaderInfo",
    "Learner",
    "Minimum",
    "NonFiniteLossError",
    "Objective",
    "OptimisticOGD",
    "OracleBenchmark",
    "Past",
    "Problem",
    "Result",
    "RoundLoss",
    "Setting",
    "Simplex",
    "Streams",
    "Sweep",
    "Wrapper",
    "adversaries",
    "benchmark_oracles",
    "catalog",
    "compare",
    "fit_exponent",
    "games",
    "guesses",
    "load",
    "measures",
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
