"""Laws of the perturbation sigma."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy import special
from jaxtyping import Float

from ftpl_jax._core import checks
from ftpl_jax._core.components import Component
from ftpl_jax._core.shapes import Key, Scalar, Vector

__all__ = ["CentredUniform", "Exponential", "Gaussian", "Gumbel", "Laplace", "Logistic", "Noise", "Uniform"]


class Noise(Component):
    """A law with independent coordinates, given at rate 1. A learner divides each draw by its eta.

    A law of your own defines `quantile`, or else `sample`. Sobol points need `quantile`, the exact law in one
    dimension needs `cdf` too, and a rate from theory needs `density` and `reach`. With `mean` and
    `upper_tail`, the rate on a `Finite` set follows that set's geometry.

    Attributes:
        density: The law's largest density.
        reach: The larger of the means of its positive and negative parts.
        mean: Its mean, which only `upper_tail` needs beside it.
    """

    density: ClassVar[float]
    reach: ClassVar[float]
    mean: ClassVar[float]

    def quantile(self, levels: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """The inverse of `cdf`, for levels strictly between 0 and 1."""
        raise TypeError(f"the noise {type(self).__name__} must define quantile or sample")

    def cdf(self, sigma: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        """The probability that one coordinate is at most `sigma`."""
        raise TypeError(f"the noise {type(self).__name__} defines no cdf")

    def sample(self, key: Key, dim: int) -> Vector:
        """One draw, a vector of length `dim`."""
        least = jnp.finfo(checks.float_type()).eps / 2
        return self.quantile(jnp.maximum(jax.random.uniform(key, (dim,)), least))

    def upper_tail(self, share: Scalar) -> tuple[Scalar | float, Scalar]:
        """The largest density in the top `share` of the draws, and their part of the mean of max(sigma, 0).

        Define it only for a log-concave law: the bound on a finite set is proved for those.
        """
        raise TypeError(f"the noise {type(self).__name__} defines no upper_tail")

    def gives(self, name: str) -> bool:
        """Whether `name` belongs to this law, and not to a parent whose draws it has changed."""
        for kind in type(self).__mro__:
            if vars(kind).keys() & {name, "quantile", "sample"}:
                return kind is not Noise and name in vars(kind)
        return False


class Exponential(Noise):
    """At rate eta, P(sigma >= s) = exp(-eta s): the noise of Suggala and Netrapalli (2020)."""

    density = 1.0
    reach = 1.0
    mean = 1.0

    def quantile(self, levels: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return -jnp.log1p(-levels)

    def cdf(self, sigma: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return -jnp.expm1(-jnp.maximum(sigma, 0))

    def upper_tail(self, share: Scalar) -> tuple[Scalar | float, Scalar]:
        return share, share * (1 - jnp.log(share))


class Uniform(Noise):
    """Uniform on [0, 1 / eta]: the noise of Kalai and Vempala (2005)."""

    density = 1.0
    reach = 1 / 2
    mean = 1 / 2

    def quantile(self, levels: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return levels

    def cdf(self, sigma: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return jnp.clip(sigma, 0, 1)

    def upper_tail(self, share: Scalar) -> tuple[Scalar | float, Scalar]:
        return 1.0, share * (1 - share / 2)


class CentredUniform(Noise):
    """Uniform on an interval of length 1 / eta around 0. No law has a smaller bound."""

    density = 1.0
    reach = 1 / 8
    mean = 0.0

    def quantile(self, levels: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return levels - 0.5

    def cdf(self, sigma: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return jnp.clip(sigma + 0.5, 0, 1)

    def upper_tail(self, share: Scalar) -> tuple[Scalar | float, Scalar]:
        share = jnp.minimum(share, 1 / 2)
        return 1.0, share * (1 - share) / 2


class Laplace(Noise):
    """The density is proportional to exp(-eta |s|)."""

    density = 1 / 2
    reach = 1 / 2
    mean = 0.0

    def quantile(self, levels: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return jnp.sign(0.5 - levels) * jnp.log(2 * jnp.minimum(levels, 1 - levels))

    def cdf(self, sigma: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return 0.5 - jnp.sign(sigma) * jnp.expm1(-jnp.abs(sigma)) / 2

    def upper_tail(self, share: Scalar) -> tuple[Scalar | float, Scalar]:
        share = jnp.minimum(share, 1 / 2)
        return share, share * (1 - jnp.log(2 * share))


class Logistic(Noise):
    """P(sigma <= s) = 1 / (1 + exp(-eta s))."""

    density = 1 / 4
    reach = math.log(2)
    mean = 0.0

    def quantile(self, levels: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return special.logit(levels)

    def cdf(self, sigma: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return special.expit(sigma)

    def upper_tail(self, share: Scalar) -> tuple[Scalar | float, Scalar]:
        share = jnp.minimum(share, 1 / 2)
        return share * (1 - share), -share * jnp.log(share) - (1 - share) * jnp.log1p(-share)


class Gaussian(Noise):
    """Normal, with mean 0 and standard deviation 1 / eta."""

    density = 1 / math.sqrt(2 * math.pi)
    reach = 1 / math.sqrt(2 * math.pi)
    mean = 0.0

    def quantile(self, levels: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return special.ndtri(levels)

    def cdf(self, sigma: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
        return special.ndtr(sigma)

    def upper_tail(self, share: Scalar) -> tuple[Scalar | float, Scalar]:
        edge = special.ndtri(jnp.minimum(share, 1 / 2))
        density = jnp.exp(-(edge**2) / 2) / math.sqrt(2 * math.pi)
        return density, density


class Gumbel(Noise):
    """One draw for each action of a `Finite` set, not for each coordinate. FTPL is then exactly Hedge."""

    def sample(self, key: Key, dim: int) -> Vector:
        return jax.random.gumbel(key, (dim,))
