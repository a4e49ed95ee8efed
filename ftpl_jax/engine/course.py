"""A shared sequence, met by a learner whose rounds are independent given the noise.

Any span of rounds can then be played on its own, by any number of *lanes*. A lane is one draw of the noise
in each round, and is known by its number.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from ftpl_jax.components import Component, PyTree
from ftpl_jax.cumulative import Objective, Past
from ftpl_jax.cumulative.compensated import RunningSum
from ftpl_jax.engine.rounds import first_time
from ftpl_jax.learners import FTPL
from ftpl_jax.learners.perturbed import PerturbedState
from ftpl_jax.losses import RoundLoss
from ftpl_jax.setting import Setting

Carry = TypeVar("Carry")

TILES = 64  # the most tiles of lanes in one call


class Stage(NamedTuple):
    """The learner's state and the cumulative loss before a round."""

    state: PerturbedState
    past: Past

    def sigmas(self, draws: Array) -> Array:
        """Columns of noise at rate 1, at this round's rate."""
        return draws / self.state.pace.eta.reshape(-1, 1)


class Course(Component):
    learner: FTPL
    setting: Setting
    sequence: PyTree
    key: Array

    def followed(self, stage: Stage) -> Objective:
        return self.learner.followed(*stage)

    def round_loss(self, t: Array) -> RoundLoss:
        return self.setting.round_loss(jax.tree.map(lambda leaf: leaf[t], self.sequence))

    def along(
        self, stage: Stage, end: Array, visit: Callable[[Carry, Stage, RoundLoss], Carry], carry: Carry
    ) -> tuple[Stage, Carry]:
        """Visit each round from `stage` up to `end`, before its loss is added."""

        def step(t: Array, both: tuple[Stage, Carry]) -> tuple[Stage, Carry]:
            (stage, carry), round_loss = both, self.round_loss(t)
            carry = visit(carry, stage, round_loss)
            state = self.learner.update(stage.state, self.setting.domain.centre, round_loss)
            return Stage(state, stage.past.add(round_loss.z)), carry

        return lax.fori_loop(stage.past.rounds, end, step, (stage, carry))

    def first_stage(self, past: Past) -> Stage:
        return Stage(self.learner.init(self.setting, self.key), past)

    def advanced(self, stage: Stage, end: Array) -> Stage:
        return self.along(stage, end, lambda *_: None, None)[0]


class Tally(NamedTuple):
    """Running sums of some quantities for each lane, and the first round in which one was not finite."""

    sums: RunningSum  # [groups, quantities, lanes of a group]
    bad_loss: Array

    @classmethod
    def blank(cls, quantities: int, tile: int, rounds: int) -> "Tally":
        # A CPU does best with a tile that fits its caches, and an accelerator with all lanes at once.
        groups, width = (TILES, tile) if jax.default_backend() == "cpu" else (1, TILES * tile)
        return cls(
            RunningSum.zeros((groups, quantities, width)), jnp.full((groups, width), rounds, jnp.int32)
        )

    @property
    def width(self) -> int:
        return self.bad_loss.shape[1]

    def plus(self, t: Array, first: Array, count: Array, play: Callable[[Array], Array]) -> "Tally":
        """Add `play(lane numbers)`, of shape `[quantities, lanes]`, for `count` lanes from number `first`."""

        def add(group: Array, tally: Tally) -> Tally:
            terms = play(first + group * self.width + jnp.arange(self.width, dtype=jnp.int32))
            sums = RunningSum(*(part[group] for part in tally.sums)).add(terms)
            bad = first_time(tally.bad_loss[group], t, ~jnp.isfinite(terms).all(0))
            return jax.tree.map(lambda whole, part: whole.at[group].set(part), tally, Tally(sums, bad))

        return lax.fori_loop(jnp.int32(0), -(-count // self.width), add, self)

    def by_tile(self, tile: int) -> dict[str, Array]:
        totals = self.sums.total.swapaxes(0, 1).reshape(-1, TILES, tile).swapaxes(0, 1)
        return {"sums": totals, "bad_loss": self.bad_loss.reshape(TILES, tile)}
