"""Fingerprints the user's code in a learner."""

import jax
import numpy as np
from jax import Array

from ftpl_jax._core.components import PyTree
from ftpl_jax._jax import fingerprints
from ftpl_jax._jax.tracing import traced
from ftpl_jax.cumulative import History
from ftpl_jax.learners import FTPL, Learner
from ftpl_jax.learners.noise import Noise
from ftpl_jax.problems.problem import Problem


class LearnerCode:
    """Traces each kind of learner on each problem once, as the user's code is at that time."""

    def __init__(self) -> None:
        self._fingerprints: dict[object, str] = {}

    def fingerprint(self, problem: Problem, learner: Learner) -> str:
        """Of all that the two do together, or "" if both are the package's own."""
        if not (
            fingerprints.holds_code([learner, problem.domain]) or fingerprints.is_foreign(problem.adversary)
        ):
            return ""
        leaves, structure = jax.tree.flatten((problem, learner))
        kind = structure, *map(np.shape, leaves)
        if kind not in self._fingerprints:
            program, _ = traced("the learner", "one round", _one_round, problem, learner, jax.random.key(0))
            self._fingerprints[kind] = program.fingerprint
        return self._fingerprints[kind]


def _one_round(problem: Problem, learner: Learner, key: Array) -> PyTree:
    """Calls every method of a learner, its noise and an adversary that the engine traces."""
    setting = problem.setting._with(lipschitz=1.0)
    opening = problem.adversary.init(setting, learner.definition, key)
    later, z = problem.adversary.step(opening, problem.domain.centre, jax.random.randint(key, (), 0, 2), key)
    past = History.empty(setting).add(z)
    state = learner.init(setting, key)
    action, info = learner.act(state, past, key)
    results = [opening, later, z, learner.empty_past(setting), state, action, info]
    results.append(learner.update(state, action, setting.round_loss(z)))
    if isinstance(learner, FTPL) and vars(type(learner)).get("independent_rounds"):
        results.append(learner.followed(state, past)(action))
    if isinstance(noise := getattr(learner, "noise", None), Noise):
        level = jax.random.uniform(key, (1,))
        results += [getattr(noise, name)(level) for name in ("cdf", "quantile") if noise.gives(name)]
    return [leaf for leaf in jax.tree.leaves(results) if isinstance(leaf, Array | int | float)]
