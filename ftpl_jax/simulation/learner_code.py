"""Fingerprints the user's code in a learner."""

import jax
import numpy as np
from jax import Array

from ftpl_jax._core.components import PyTree, is_foreign
from ftpl_jax._jax import fingerprints
from ftpl_jax._jax.tracing import traced
from ftpl_jax.cumulative import History
from ftpl_jax.learners import FTPL, Leader, Learner
from ftpl_jax.learners.base import innermost
from ftpl_jax.learners.noise import Noise
from ftpl_jax.learners.rounds import Stage, play_round
from ftpl_jax.oracles.exhaustive import Exact
from ftpl_jax.problems.problem import Problem


class LearnerCode:
    """Traces each kind of learner on each problem once, as the user's code is at that time."""

    def __init__(self) -> None:
        self._fingerprints: dict[object, str] = {}

    def fingerprint(self, problem: Problem, learner: Learner) -> str:
        """Of all that the two do together, or "" if both are the package's own."""
        if not (fingerprints.holds_code([learner, problem.domain]) or is_foreign(problem.adversary)):
            return ""
        leaves, structure = jax.tree.flatten((problem, learner))
        kind = structure, *map(np.shape, leaves)
        if kind not in self._fingerprints:
            program, _ = traced("the learner", "one round", _one_round, problem, learner, jax.random.key(0))
            self._fingerprints[kind] = program.fingerprint
        return self._fingerprints[kind]


def _one_round(problem: Problem, learner: Learner, key: Array) -> PyTree:
    """Calls every method of a learner, its noise, its oracles and an adversary that a run traces."""
    setting = problem.setting._with(lipschitz=1.0)
    opening = problem.adversary.init(setting, learner.definition, key)
    later, z = problem.adversary.step(opening, problem.domain.centre, jax.random.randint(key, (), 0, 2), key)
    stage = Stage.first(learner, setting, History.empty(setting).add(z), key)
    next_stage, move = play_round(learner, stage, setting.round_loss(z), key)
    results = [opening, later, z, learner.empty_past(setting), stage.state, move, next_stage.state]
    if isinstance(learner, FTPL) and learner.has_independent_rounds:
        results.append(learner.followed(stage.state, stage.past)(move.action))
    inner = innermost(learner)
    if isinstance(noise := getattr(inner, "noise", None), Noise):
        level = jax.random.uniform(key, (1,))
        results += [getattr(noise, name)(level) for name in ("cdf", "quantile") if noise.gives(name)]
    if isinstance(inner, Leader) and (stronger := inner.search.stronger()) is not None:
        results.append(stronger.solve(stage.past, None, key))
    if problem.domain.exact_oracle is not None:
        results.append(Exact().solve(stage.past, None, key))
    return [leaf for leaf in jax.tree.leaves(results) if isinstance(leaf, Array | int | float)]
