"""Losses and checks that several test files use. Sharing a loss and its shapes also shares compiled code."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import ftpl_jax as fj

simulate = partial(fj.simulate, progress=False)
CENTRES = np.random.default_rng(0).uniform(-0.8, 0.8, (24, 2))


def linear(x, z):
    return x @ z


def squared(x, y):
    return (x[0] - y) ** 2


def well(x, centre):
    return -jnp.exp(-12.5 * jnp.sum((x - centre) ** 2))


def wells_problem(centres=CENTRES):
    return fj.Problem(well, fj.Box(-1, 1, dim=2), centres)


def assert_near(estimate, truth, slack=0.0):
    """Within 4 standard errors, plus the truth's own uncertainty."""
    assert abs(estimate.mean - truth) <= 4 * estimate.stderr + slack, f"{estimate} against {truth}"


def sigmas_of(seed, rounds, dim, eta, key=0):
    """The perturbations that the engine gives FTPL in one seed."""
    streams = fj.Streams(key, seed)
    draws = jax.vmap(lambda t: jax.random.exponential(jax.random.split(streams.learner_act(t))[0], (dim,)))
    return np.asarray(draws(jnp.arange(rounds)), np.float64) / eta


def history_of(problem, candidates=1024):
    past = fj.History.empty(problem, candidates)
    for t in range(problem.rounds):
        past = past.add(jax.tree.map(lambda leaf, t=t: leaf[t], problem.adversary.data))
    return past
