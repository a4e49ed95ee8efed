"""Fingerprints of all that a cell's numbers depend on, apart from how many seeds it has."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

from ftpl_jax._jax import fingerprints
from ftpl_jax._jax.fingerprints import UNKNOWN, is_unknown, joined
from ftpl_jax.learners import Learner
from ftpl_jax.oracles import Oracle
from ftpl_jax.oracles.difficulty import oracle_fingerprint
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import checkpoints
from ftpl_jax.results.stamps import Identity
from ftpl_jax.simulation.learner_code import LearnerCode
from ftpl_jax.simulation.measures import Measure
from ftpl_jax.simulation.measuring import MeasureSet

VERSION = "version of ftpl_jax"


class Identifier:
    """Works from the objects and their traced programs, so names, comments and file formats do not count.

    Args:
        occasion: A text that only this run's processes share. It marks what has no fingerprint.
    """

    def __init__(self, occasion: str) -> None:
        self._occasion = occasion
        self._learner_code = LearnerCode()
        self._problems: dict[tuple[Problem, Oracle | None], Identity] = {}

    def completed(self, parts: Identity, settings: Mapping[str, Any], cell_name: str) -> Identity:
        """A cell's own fingerprints, with those of its settings and of this package."""
        unknown = f"{UNKNOWN}{self._occasion}-{cell_name}"
        parts = {part: unknown if is_unknown(known) else known for part, known in parts.items()}
        return parts | {"settings": fingerprints.fingerprint_of(settings), VERSION: _version()}

    def of_measures(self, problem: Problem, learner: Learner, measures: Mapping[str, Measure]) -> str:
        return MeasureSet.of(measures, learner.checked(problem.setting), problem.setting).fingerprint

    def of_play(self, problem: Problem, learner: Learner | None, comparator: Oracle | None) -> Identity:
        if (problem, comparator) not in self._problems:
            self._problems[problem, comparator] = {
                "loss": problem.loss.fingerprint,
                "data": fingerprints.fingerprint_of([problem.adversary, problem.loss.context]),
                "domain": fingerprints.fingerprint_of(problem.domain),
                "rounds": str(problem.rounds),
                "lipschitz": str(problem.lipschitz),
                "comparator": joined(
                    fingerprints.fingerprint_of(comparator), oracle_fingerprint(problem, comparator)
                ),
            }
        return self._problems[problem, comparator] | {"learner": self._of_learner(problem, learner)}

    def _of_learner(self, problem: Problem, given: Learner | None) -> str:
        if given is None:
            return "the default"
        learner = given.checked(problem.setting)
        # What it says of itself is stored with the result, and decides the bounds that are drawn.
        said: list[Any] = []
        if fingerprints.holds_code(learner):
            setting = problem.setting._with(lipschitz=1.0)
            said = [learner.describe(setting), learner.regret_bounds(setting, checkpoints(problem.rounds))]
        return joined(
            fingerprints.fingerprint_of([learner, said]), self._learner_code.fingerprint(problem, learner)
        )


@cache
def _version() -> str:
    return version("ftpl-jax")
