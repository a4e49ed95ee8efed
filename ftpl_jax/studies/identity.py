"""Fingerprints of all that a cell's numbers depend on, apart from how many seeds it has."""

import dataclasses
from functools import cache
from importlib.metadata import version

import numpy as np

from ftpl_jax._jax import fingerprints
from ftpl_jax._jax.fingerprints import UNKNOWN, is_unknown, joined
from ftpl_jax.games.players import Side
from ftpl_jax.learners import Learner
from ftpl_jax.oracles import Oracle
from ftpl_jax.oracles.base import oracle_fingerprint
from ftpl_jax.problems.problem import Problem
from ftpl_jax.results.stamps import Identity
from ftpl_jax.simulation.learner_code import LearnerCode
from ftpl_jax.studies.plan import Cell, GameCell, LearnerCell

VERSION = "version of ftpl_jax"


class Identifier:
    """Works from the objects and their traced programs, so names, comments and file formats do not count.

    Args:
        occasion: A text that only this run's processes share. It marks what has no fingerprint.
    """

    def __init__(self, occasion: str) -> None:
        self._occasion, self._learner_code = occasion, LearnerCode()
        self._problems: dict[tuple[Problem, Oracle | None], Identity] = {}

    def __call__(self, cell: Cell) -> Identity:
        run = dataclasses.replace(cell.run, seeds=None, tolerance=None, comparator=None)
        with cell.in_precision():
            if isinstance(cell, GameCell):
                parts = self._of_game(cell)
            else:
                assert isinstance(cell, LearnerCell)
                parts = self._of_play(cell.problem, cell.learner, cell.run.comparator)
        unknown = f"{UNKNOWN}{self._occasion}-{cell.name}"
        parts = {part: unknown if is_unknown(known) else known for part, known in parts.items()}
        return parts | {"settings": fingerprints.fingerprint_of(vars(run)), VERSION: _version()}

    def _of_game(self, cell: GameCell) -> Identity:
        (payoff, x, y, rounds, _), sides = cell.game, []
        for name, own, others in (("x_learner", x, y), ("y_learner", y, x)):
            side = Problem(
                Side(payoff, name == "x_learner"), own, np.asarray(others.middle)[None], context=others
            )
            sides.append(self._of_play(side, cell.players.get(name), cell.run.comparator))
        return {part: joined(*(side[part] for side in sides)) for part in sides[0]} | {"rounds": str(rounds)}

    def _of_play(self, problem: Problem, learner: Learner | None, comparator: Oracle | None) -> Identity:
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
        said = (
            learner.describe(problem.setting._with(lipschitz=1.0)) if fingerprints.is_foreign(learner) else {}
        )
        return joined(
            fingerprints.fingerprint_of([learner, said]), self._learner_code.fingerprint(problem, learner)
        )


@cache
def _version() -> str:
    return version("ftpl-jax")
