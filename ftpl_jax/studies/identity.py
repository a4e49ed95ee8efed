"""Digests of all that a cell's numbers depend on, apart from how many seeds it has."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax.components import Component, PyTree
from ftpl_jax.cumulative import History
from ftpl_jax.games.players import Side
from ftpl_jax.learners import Learner
from ftpl_jax.learners.noise import Noise
from ftpl_jax.oracles import Oracle
from ftpl_jax.problem import Problem
from ftpl_jax.studies.plan import Cell, GameCell, LearnerCell
from ftpl_jax.tracing import traced

Identity = dict[str, str]  # a digest for each part, by a name that messages use


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


class Identifier:
    """Works from the objects and their traced programs, so names, comments and file formats do not count."""

    def __init__(self) -> None:
        self._problems: dict[Problem, Identity] = {}
        self._programs: dict[Any, str] = {}

    def __call__(self, cell: Cell) -> Identity:
        run = dataclasses.replace(cell.run, seeds=None, tolerance=None)
        with cell.in_precision():
            if isinstance(cell, GameCell):
                parts = self._of_game(cell)
            else:
                assert isinstance(cell, LearnerCell)
                parts = self._of_play(cell.problem, cell.learner, run.comparator)
        return parts | {"settings": digest(_plain(vars(run))), "version of ftpl_jax": _version()}

    def _of_game(self, cell: GameCell) -> Identity:
        (payoff, x, y, rounds, _), sides = cell.game, []
        for name, own, others in (("x_learner", x, y), ("y_learner", y, x)):
            side = Problem(
                Side(payoff, name == "x_learner"), own, np.asarray(others.middle)[None], context=others
            )
            sides.append(self._of_play(side, cell.players.get(name), cell.run.comparator))
        return {part: digest([side[part] for side in sides]) for part in sides[0]} | {"rounds": str(rounds)}

    def _of_play(self, problem: Problem, learner: Learner | None, comparator: Oracle | None) -> Identity:
        if problem not in self._problems:
            self._problems[problem] = {
                "loss": problem.loss.fingerprint,
                "data": digest(_plain([problem.adversary, problem.loss.context])),
                "domain": digest(_plain(problem.domain)),
                "rounds": str(problem.rounds),
                "lipschitz": str(problem.lipschitz),
            }
        code: list[Any] = []
        described = _plain([learner, comparator, problem.domain], code)
        if code or _is_foreign(problem.adversary):
            described.append(self._program(problem, learner, comparator))
        return self._problems[problem] | {"learner": digest(described)}

    def _program(self, *parts: Any) -> str:
        leaves, structure = jax.tree.flatten(parts)
        if (shapes := (structure, *map(np.shape, leaves))) not in self._programs:
            text, _ = traced("the learner", "one round", _one_round, *parts, jax.random.key(0))
            self._programs[shapes] = digest(text)
        return self._programs[shapes]


def _one_round(problem: Problem, learner: Learner | None, comparator: Oracle | None, key: Array) -> PyTree:
    """Calls every method that a user's part can define."""
    setting, adversary, domain = problem.setting._with(lipschitz=1.0), problem.adversary, problem.domain
    opening = adversary.init(setting, learner and learner.definition, key)
    later, z = adversary.step(opening, domain.centre, jax.random.randint(key, (), 0, 2), key)
    past, points = History.empty(problem).add(z), domain.sample(key, 2)
    results = [
        opening,
        later,
        z,
        points,
        domain.project(points),
        comparator and comparator.solve(past, None, key),
    ]
    if learner is not None:
        state = learner.init(setting, key)
        action, info = learner.act(state, past, key)
        results += [state, action, info, learner.update(state, action, setting.round_loss(z))]
    if isinstance(noise := getattr(learner, "noise", None), Noise):
        level = jax.random.uniform(key, (1,))
        results += [getattr(noise, name)(level) for name in ("cdf", "quantile") if noise.gives(name)]
    return jax.tree.map(jnp.asarray, results)


def _plain(thing: Any, code: list[Any] | None = None) -> Any:
    """`thing` as JSON can hold it. What only a trace can describe is added to `code`."""
    code = [] if code is None else code
    if thing is None or isinstance(thing, str | int | float):
        return thing
    if isinstance(thing, np.ndarray | np.generic | Array):
        array = np.asarray(thing)
        return [array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
    if isinstance(thing, Mapping):
        return {str(name): _plain(value, code) for name, value in thing.items()}
    if isinstance(thing, list | tuple):
        return [_plain(item, code) for item in thing]
    if isinstance(thing, jax.tree_util.PyTreeDef):
        return str(thing)
    if _is_foreign(thing) or not isinstance(thing, Component):
        code.append(thing)
    if not isinstance(thing, Component):
        return type(thing).__name__
    fields = {field.name: getattr(thing, field.name) for field in dataclasses.fields(thing)}  # type: ignore[arg-type]
    return [type(thing).__name__, _plain(fields, code)]


def _is_foreign(part: Any) -> bool:
    return not type(part).__module__.startswith("ftpl_jax.")


@cache
def _version() -> str:
    return version("ftpl-jax")
