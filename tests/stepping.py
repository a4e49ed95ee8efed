"""Plays seeds with no comparator, pilot or audit, which take far longer to compile than the play."""

import jax
import jax.numpy as jnp
import numpy as np

import ftpl_jax as fj
from ftpl_jax.simulation.play import play

LINEAR = fj.Features(jnp.asarray, jnp.asarray)


@jax.jit
def _seeds(problem, learner, past, seeds):
    def one(seed):
        run = play(problem, learner, problem.setting, past, jax.random.key(0), seed)
        return run.actions, run.sequence

    return jax.vmap(one)(seeds)


def played(problem, learner, seeds=1):
    """Each seed's actions and the data that it met, in float64, with axes `[seeds, rounds, ...]`."""
    found = _seeds(problem, learner, fj.History.empty(problem), np.arange(seeds, dtype=np.uint32))
    return jax.tree.map(lambda part: np.asarray(part, np.float64), found)


def linear_regrets(actions, slopes, half_width=1):
    """Each seed's regret for linear losses on a cube around 0."""
    return (actions * slopes).sum((1, 2)) + half_width * np.abs(slopes.sum(1)).sum(1)
