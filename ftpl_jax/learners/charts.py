"""Coordinates without bounds for the inside of a convex domain. Points are columns."""

import math
from abc import ABC, abstractmethod

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from ftpl_jax._core.components import Component
from ftpl_jax._core.shapes import Points, Values
from ftpl_jax.oracles.descent import safe_widths
from ftpl_jax.problems.domains import Ball, Box, Domain, Simplex

_MARGIN = 1e-6  # keeps the edge at a finite place


class Chart(Component, ABC):
    """A smooth one-to-one map from free coordinates to the domain."""

    domain: Domain

    @abstractmethod
    def points(self, free: Float[Array, "free n"]) -> Points:
        """The points of the domain that these free coordinates stand for."""

    @abstractmethod
    def free(self, points: Points) -> Float[Array, "free n"]:
        """The inverse of `points`. A simplex has one free coordinate fewer than `dim`."""

    @abstractmethod
    def log_uniform(self, free: Float[Array, "free n"]) -> Values:
        """The log density, in free coordinates, of the uniform law on the domain."""


class _BoxChart(Chart):
    def points(self, free: Float[Array, "free n"]) -> Points:
        return self.domain.from_cube(jax.nn.sigmoid(free))

    def free(self, points: Points) -> Float[Array, "free n"]:
        offsets = (points - self.domain.middle[:, None]) / safe_widths(self.domain)
        return 2 * jnp.arctanh(jnp.clip(2 * offsets, _MARGIN - 1, 1 - _MARGIN))

    def log_uniform(self, free: Float[Array, "free n"]) -> Values:
        return jnp.sum(free - 2 * jax.nn.softplus(free), 0)


class _BallChart(Chart):
    def points(self, free: Float[Array, "free n"]) -> Points:
        length = _lengths(free)
        return self.domain.middle[:, None] + self.domain.reach * jnp.tanh(length) / length * free

    def free(self, points: Points) -> Float[Array, "free n"]:
        offsets = (points - self.domain.middle[:, None]) / self.domain.reach
        length = _lengths(offsets)
        return jnp.arctanh(jnp.minimum(length, 1 - _MARGIN)) / length * offsets

    def log_uniform(self, free: Float[Array, "free n"]) -> Values:
        dim = len(free)
        length = _lengths(free)
        log_volume = dim / 2 * math.log(math.pi) - math.lgamma(dim / 2 + 1)
        along_radius = 2 * (math.log(2) - jnp.logaddexp(length, -length))
        return along_radius + (dim - 1) * jnp.log(jnp.tanh(length) / length) - log_volume


class _SimplexChart(Chart):
    """Each coordinate takes a share of what the earlier ones left."""

    def points(self, free: Float[Array, "free n"]) -> Points:
        return jnp.exp(self._logs(free))

    def free(self, points: Points) -> Float[Array, "free n"]:
        points = jnp.maximum(points, 1e-12)
        return jnp.log(points[:-1] / jnp.cumsum(points[:0:-1], 0)[::-1])

    def log_uniform(self, free: Float[Array, "free n"]) -> Values:
        return self._logs(free).sum(0) + math.lgamma(len(free) + 1)

    def _logs(self, free: Float[Array, "free n"]) -> Points:
        left = jnp.pad(jnp.cumsum(jax.nn.log_sigmoid(-free), 0), ((1, 0), (0, 0)))
        return left + jnp.pad(jax.nn.log_sigmoid(free), ((0, 1), (0, 0)))


def chart_of(domain: Domain) -> Chart:
    for kind, chart in ((Box, _BoxChart), (Ball, _BallChart), (Simplex, _SimplexChart)):
        if isinstance(domain, kind) and domain.is_convex:
            return chart(domain)
    raise ValueError(f"Hedge's sampler does not know a {type(domain).__name__}; give it points= for a grid")


def _lengths(columns: Points) -> Values:
    return jnp.sqrt(jnp.sum(columns**2, 0) + 1e-12)  # with a gradient at 0
