"""Exponential weights, on a finite set or a continuum."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ftpl_jax import theory
from ftpl_jax._core import checks
from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._core.components import PyTree, overridden, static
from ftpl_jax._core.shapes import Key, Scalar, Vector
from ftpl_jax.cumulative import Past
from ftpl_jax.cumulative.pool import grid_points
from ftpl_jax.cumulative.summation import one_round
from ftpl_jax.learners.chain import Chain
from ftpl_jax.learners.rates import Rate, Rated
from ftpl_jax.oracles.descent import finite_or_worst
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.losses import RoundLoss
from ftpl_jax.problems.setting import Setting

_SIDES = {1: 4096, 2: 256}


class Cells(NamedTuple):
    """Points as columns, and the logarithm of the volume that each stands for."""

    points: Any
    log_volumes: Any = 0.0


class _Weights(NamedTuple):
    """The cumulative loss at fixed points."""

    cells: Cells
    sums: RunningSum

    def draw(self, eta: Scalar, key: Key) -> Vector:
        excess = finite_or_worst(self.sums.total - jnp.nanmin(self.sums.total) + self.sums.residue)
        logs = self.cells.log_volumes - eta * excess
        # A row and then a place in it: two short running sums in place of a long one.
        columns = math.gcd(len(excess), 1 << (len(excess).bit_length() // 2))
        weights = jnp.exp(logs - logs.max()).reshape(-1, columns)
        row_key, column_key = jax.random.split(key)
        row = jax.random.choice(row_key, len(weights), p=weights.sum(1))
        return self.cells.points[:, row * columns + jax.random.choice(column_key, columns, p=weights[row])]


class Hedge(Rated):
    """Draws x_t from the density proportional to exp(-eta F_{t-1}) (Krichene et al. 2015).

    On a `Finite` set it is exact. On a continuum `simulate` integrates the density where it can. Elsewhere it
    draws from a grid or a Markov chain, checks that against an independent sampler, and counts the shift.

    Args:
        eta: A number; "theory", the default, which minimises Hedge's bound; "anytime"; or a function of the
            round.
        loss_range: M, the most that one loss varies over the domain, for the tuned rate. The default is L
            times the domain's l1 diameter.
        points: Play the centres of a grid with so many cells a side, in place of the continuum.
        moves: The least steps that the chain takes in each round.

    Example:
        >>> experts = fj.Problem(lambda x, z: x @ z, fj.Finite(jnp.eye(2)), data=[[0.0, 1.0]] * 50)
        >>> 0.9 < fj.simulate(experts, fj.Hedge(1.0)).regret.mean < 1.05
        True
    """

    loss_range: float | None = dataclasses.field(default=None, kw_only=True)
    points: int | None = static(default=None, kw_only=True)
    moves: int = dataclasses.field(default=8, kw_only=True)
    # What a run puts in place of the first choice of sampler.
    _cells: Cells | None = dataclasses.field(default=None, init=False, repr=False)
    _effort: int | None = static(default=None, init=False)
    _analysis = "Hedge"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(moves=checks.whole("moves", self.moves))
        if self.loss_range is not None:
            self._set(loss_range=checks.positive("loss_range", self.loss_range))
        if self.points is not None:
            self._set(points=checks.whole("points", self.points))

    @property
    def needs_lipschitz(self) -> bool:
        return super().needs_lipschitz and self.loss_range is None

    def tuned_rate(self, setting: Setting, rounds: int) -> Any:
        domain = setting.domain
        listed = domain.listed_actions
        size = domain.dim * math.log(rounds) if listed is None else math.log(listed.shape[1])
        if self.loss_range is not None:
            return theory.hedge_rate(rounds, self.loss_range, size)
        return theory.hedge_rate(rounds, domain.l1_diameter * setting.lipschitz, size)  # type: ignore[operator]

    @property
    def keeps_density(self) -> bool:
        """Whether it plays as `Hedge` does, which a subclass need not."""
        return overridden(self).isdisjoint(("init", "act", "update", "observe"))

    @property
    def chain(self) -> Chain:
        return Chain(self.moves, self._effort or 0)

    def is_discrete(self, domain: Domain) -> bool:
        """Whether a set of points is what it is meant to play, and no approximation."""
        return domain.listed_actions is not None or self.points is not None

    def has_grid(self, domain: Domain) -> bool:
        return self._side(domain) is not None

    def cells(self, domain: Domain) -> Cells | None:
        """The points that it draws from, or None if it runs the chain."""
        if self._cells is not None:
            return self._cells
        if (listed := domain.listed_actions) is not None:
            return Cells(jnp.asarray(listed, float))
        if side := self._side(domain):
            centres = (jnp.arange(side) + 0.5) / side
            return Cells(domain.from_cube(grid_points(jnp.tile(centres, (domain.cube_dim, 1)))))
        return None

    @property
    def _candidates(self) -> int:
        return self.chain.pool_size

    def init(self, setting: Setting, key: Key) -> tuple[Rate, _Weights | Vector]:
        """The rate, and the weights of fixed points or else the chain's point."""
        rate = self.first_rate(setting)
        cells = self.cells(setting.domain)
        if cells is None:
            return rate, setting.domain.sample(key, 1)[:, 0]
        return rate, _Weights(cells, RunningSum.zeros(cells.points.shape[1:]))

    def act(self, state: Any, past: Past, key: Key) -> tuple[PyTree, None]:
        rate, kept = state
        if isinstance(kept, _Weights):
            return past.domain.unflatten(kept.draw(rate.eta, key)), None
        return past.domain.unflatten(self.chain.draw(past, rate.eta, kept, key)), None

    def update(self, state: Any, action: PyTree, round_loss: RoundLoss) -> tuple[Rate, _Weights | Vector]:
        rate, kept = state
        loss = round_loss.loss
        if isinstance(kept, _Weights):
            sums = kept.sums.add(one_round(loss, kept.cells.points, round_loss.z))
            return self.next_rate(rate), kept._replace(sums=sums)
        return self.next_rate(rate), loss.domain.flatten(action)

    def describe(self, setting: Setting) -> dict[str, Any]:
        described = super().describe(setting)
        if self.loss_range is not None:
            described["loss_range"] = self.loss_range
        if setting.domain.listed_actions is not None:
            return described | {"sampler": "exact"}
        if self.points:
            return described | {
                "sampler": f"exact on a grid of {self.points} cells a side",
                "grid_side": self.points,
            }
        if self._cells is not None:
            return described | {"sampler": "cells that are finest where the weight gathers"}
        if side := self._side(setting.domain):
            return described | {"sampler": f"approximate: a grid of {side} cells a side"}
        return described | {"sampler": f"approximate: a Markov chain of {self.chain.steps} steps a round"}

    def _side(self, domain: Domain) -> int | None:
        return self.points or (_SIDES.get(domain.cube_dim) if self._effort is None else None)
