"""Hedge's density in free coordinates, and approximations of it from which a chain proposes its moves.

They do not depend on the key, so seeds that share a sequence share the work of making them. In this file,
`dim` counts the free coordinates.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from ftpl_jax._core.components import static
from ftpl_jax._core.shapes import IntScalar, Key, Points, Scalar, Values, Vector
from ftpl_jax.cumulative import Objective
from ftpl_jax.cumulative.objective import Wanted
from ftpl_jax.learners.charts import Chart
from ftpl_jax.oracles.descent import descend, finite_or_worst
from ftpl_jax.oracles.starts import cell_winners, most_promising
from ftpl_jax.oracles.steps import Spectral
from ftpl_jax.problems.domains import Box, Domain

_DESCENT_STEPS = 24
_WIDTH_STEPS = 4
_CELLS = 256  # so many that a basin which has lost the lead still wins one; else the chain sticks in it
_STRETCHES = np.array([1, 1.4, 2.2])  # of a basin's widths, for tails heavier than a Gaussian's
_FREE_BOUND = 16
_MOST_AXES = 32  # in one round
# A line's density is raised to each of these, since a cell's centre can miss most of a narrow basin's depth.
_TEMPERS = np.array([1, 1, 1 / 2, 1 / 4, 1 / 16, 1 / 128])
_FLAT_SHARE = 0.05


class Energy(Objective):
    """Minus the log density in free coordinates, up to a constant."""

    losses: Objective
    eta: Scalar
    chart: Chart
    starts: int = static()  # how many candidates it offers

    @property
    def domain(self) -> Domain:
        dim = jax.eval_shape(self.chart.free, self.chart.domain.middle[:, None]).shape[0]
        return Box(-_FREE_BOUND, _FREE_BOUND, dim)

    def evaluate(self, points: Points, wanted: Wanted = "both") -> tuple[Values, Points]:
        (actions, log_uniform), pull_back = jax.vjp(
            lambda free: (self.chart.points(free), self.chart.log_uniform(free)), points
        )
        values, gradients = self.losses.evaluate(actions, wanted)
        (gradients,) = pull_back((self.eta * gradients, -jnp.ones_like(values)))
        return finite_or_worst(self.eta * values - log_uniform), gradients

    def candidates(self) -> tuple[Points, Values]:
        """The most promising of the losses' candidates, moved off the edge."""
        domain = self.chart.domain
        pool, values = self.losses.candidates()
        starts = most_promising(domain, *cell_winners(pool, values, None, _CELLS), self.starts)
        free = self.chart.free(0.98 * starts + 0.02 * domain.middle[:, None])
        return free, self.evaluate(free, "values")[0]


class Basins(NamedTuple):
    """Gaussians with independent coordinates, one around each local minimum of the energy."""

    centres: Float[Array, "dim basins"]
    widths: Float[Array, "dim basins"]
    log_shares: Float[Array, " basins"]

    @classmethod
    def of(cls, energy: Energy) -> Basins:
        centres, depths = descend(Spectral(), energy, None, energy.candidates()[0], _DESCENT_STEPS)
        dim = len(centres)
        both_ways = jnp.stack([jnp.eye(dim), -jnp.eye(dim)], 1)[..., None]

        def refit(_: int, widths: Array) -> Array:
            # The rise over one width, unlike a second derivative, is also right at a kink.
            probes = centres[:, None, None] + both_ways * widths
            rises = energy.evaluate(probes.reshape(dim, -1), "values")[0].reshape(2, dim, -1) - depths
            return jnp.minimum(widths * jnp.nan_to_num(rises.sum(0), nan=1).clip(1 / 16, 1024) ** -0.5, 2)

        widths = lax.fori_loop(0, _WIDTH_STEPS, refit, jnp.full_like(centres, 0.1))
        masses = jnp.nan_to_num(jax.nn.softmax(jnp.log(widths).sum(0) - depths))
        return cls(centres, widths, jax.nn.log_softmax(jnp.log(masses + 0.5 / len(masses))))

    def sample(self, key: Key, count: int) -> Points:
        which_key, stretch_key, normal_key = jax.random.split(key, 3)
        which = jax.random.choice(which_key, len(self.log_shares), (count,), p=jnp.exp(self.log_shares))
        stretches = jax.random.choice(stretch_key, jnp.asarray(_STRETCHES), (count,))
        normals = jax.random.normal(normal_key, (len(self.centres), count))
        return self.centres[:, which] + stretches * self.widths[:, which] * normals

    def log_density(self, free: Points) -> Values:
        squares = jnp.sum(((free[:, None] - self.centres[..., None]) / self.widths[..., None]) ** 2, 0)
        stretches = _STRETCHES[:, None, None]
        peaks = self.log_shares - jnp.log(self.widths).sum(0)
        logs = peaks[:, None] - squares / (2 * stretches**2) - len(free) * np.log(stretches * math.tau**0.5)
        return jax.nn.logsumexp(logs, (0, 1)) - math.log(len(_STRETCHES))


class Lines(NamedTuple):
    """For some coordinates, the density on the line through one point, in cells of equal logistic measure."""

    axes: Int[Array, " lines"]
    shares: Float[Array, "lines cells"]  # [axes, cells]

    @classmethod
    def through(cls, point: Vector, energy: Energy, cells: int) -> Lines:
        dim = len(point)
        count = min(dim, _MOST_AXES)
        axes = (count * energy.rounds + jnp.arange(count)) % dim
        places = jax.scipy.special.logit((jnp.arange(cells) + 0.5) / cells)
        on_axis = (jnp.arange(dim)[:, None] == axes)[..., None]
        probes = jnp.where(on_axis, places, point[:, None, None]).reshape(dim, -1)
        logs = -energy.evaluate(probes, "values")[0].reshape(count, cells) - _log_logistic(places)
        shares = jnp.nan_to_num(jax.nn.softmax(_TEMPERS[:, None, None] * logs)).mean(0) + _FLAT_SHARE / cells
        return cls(axes, shares / shares.sum(1, keepdims=True))

    def sample(self, line: IntScalar, key: Key, count: int) -> Values:
        cell_key, place_key = jax.random.split(key)
        cells = self.shares.shape[1]
        chosen = jax.random.choice(cell_key, cells, (count,), p=self.shares[line])
        return jax.scipy.special.logit((chosen + jax.random.uniform(place_key, (count,))) / cells)

    def log_density(self, line: IntScalar, places: Values) -> Values:
        """Up to a constant."""
        cells = self.shares.shape[1]
        chosen = jnp.minimum((jax.nn.sigmoid(places) * cells).astype(int), cells - 1)
        return jnp.log(self.shares[line])[chosen] + _log_logistic(places)


def _log_logistic(places: Array) -> Array:
    return places - 2 * jax.nn.softplus(places)
