"""A learner that stands in for Hedge in the audit, and compares its chain with sequential Monte Carlo.

A chain lags where it cannot cross between basins. A population need not cross: it is reweighted by each
loss, a part at a time, and so follows the density from round to round.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._core.components import PyTree
from ftpl_jax.cumulative import Extended, History, Past
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.learners import Hedge, Learner
from ftpl_jax.learners.chain import Chain, stepped
from ftpl_jax.learners.proposals import Energy
from ftpl_jax.learners.rates import Rate
from ftpl_jax.oracles.descent import finite_or_worst
from ftpl_jax.problems.losses import RoundLoss
from ftpl_jax.problems.setting import Setting, checkpoints

SIZE = 64  # chains, and particles
_SCRAMBLE = 100  # unlike the learner's pool


class _State(NamedTuple):
    rate: Rate
    chains: Array  # rows
    particles: Array  # columns
    past: History  # the chains'
    wider_past: History  # the particles', with a larger pool of candidates
    key: Array
    marks: Array
    shifts: RunningSum  # the chains' mean loss less the particles', up to each checkpoint


class Population(Learner):
    """Runs many chains and as many particles, and plays the first chain. Its state sums how they differ."""

    learner: Hedge

    @property
    def definition(self) -> Learner:
        return self.learner

    @property
    def _stronger(self) -> Chain:
        return self.learner.chain._replace(effort=self.learner.chain.effort + 1)

    def init(self, setting: Setting, key: Array) -> _State:
        chain_key, particle_key, key = jax.random.split(key, 3)
        domain = setting.domain
        marks = jnp.asarray(checkpoints(setting.rounds))
        return _State(
            self.learner.first_rate(setting),
            domain.sample(chain_key, SIZE).T,
            domain.sample(particle_key, SIZE),
            self.learner.empty_past(setting),
            History.empty(setting, self._stronger.pool_size, _SCRAMBLE),
            key,
            marks,
            RunningSum.zeros(marks.shape),
        )

    def act(self, state: _State, past: Past, key: Array) -> tuple[PyTree, None]:
        return past.domain.unflatten(state.chains[0]), None

    def update(self, state: _State, action: PyTree, round_loss: RoundLoss) -> _State:
        losses = one_round(round_loss.loss, jnp.hstack([state.chains.T, state.particles]), round_loss.z)
        shift = jnp.where(state.rate.t < state.marks, jnp.mean(losses[:SIZE] - losses[SIZE:]), 0)
        key, chain_key, particle_key = jax.random.split(state.key, 3)
        rate = self.learner.next_rate(state.rate)
        past = state.past.add(round_loss.z)
        wider_past = state.wider_past.add(round_loss.z)
        draw = partial(self.learner.chain.draw, past, rate.eta)
        chains = jax.vmap(draw)(state.chains, jax.random.split(chain_key, SIZE))
        particles = self._bridged(
            state.particles, wider_past, round_loss, state.rate.eta, rate.eta, particle_key
        )
        return _State(rate, chains, particles, past, wider_past, key, state.marks, state.shifts.add(shift))

    def _bridged(
        self, particles: Array, past: History, latest: RoundLoss, old_eta: Array, eta: Array, key: Array
    ) -> Array:
        """Move the particles from the last round's density to the next. `past` already includes `latest`."""
        steps = self.learner.chain.steps
        energy, basins, lines = self._stronger.fitted(past, eta)

        def part_way(share: Array) -> Energy:
            rate = old_eta + share * (eta - old_eta)
            held_back = Extended(past, _weighted, latest, (share - 1) * old_eta / rate)
            return energy._with(losses=held_back, eta=rate)

        def step(number: Array, free: Array) -> Array:
            resample_key, move_key = jax.random.split(jax.random.fold_in(key, number))
            points = energy.chart.points(free)
            rises = (eta - old_eta) * past.evaluate(points, "values")[0]
            rises += old_eta * one_round(latest.loss, points, latest.z)
            free = free[:, _systematic(-finite_or_worst(rises) / steps, resample_key)]
            move = partial(stepped, part_way((number + 1) / steps), basins, lines, number)
            return jax.vmap(move, (1, 0), 1)(free[..., None], jax.random.split(move_key, SIZE))[..., 0]

        free = lax.fori_loop(0, steps, step, energy.chart.free(particles))
        return past.domain.project(energy.chart.points(free))


def _weighted(round_loss: RoundLoss, weight: Array, action: PyTree) -> Array:
    return weight * round_loss(action)


def _systematic(log_weights: Array, key: Array) -> Array:
    """The particles that survive systematic resampling. Nearly all do if the weights are nearly equal."""
    places = (jnp.arange(SIZE) + jax.random.uniform(key)) / SIZE
    return jnp.sum(places[:, None] > jnp.cumsum(jax.nn.softmax(log_weights))[:-1], 1)
