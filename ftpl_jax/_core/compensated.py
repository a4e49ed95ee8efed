"""Running sums that do not lose digits as they grow."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax._core import checks


class RunningSum(NamedTuple):
    """A sum held as two floats: the rounded total, and what rounding left out."""

    total: Array
    residue: Array

    @classmethod
    def zeros(cls, shape: tuple[int, ...] = ()) -> RunningSum:
        return cls(jnp.zeros(shape, checks.float_type()), jnp.zeros(shape, checks.float_type()))

    def add(self, term: Array) -> RunningSum:
        rounded = self.total + term
        absorbed = rounded - self.total
        residue = self.residue + ((self.total - (rounded - absorbed)) + (term - absorbed))  # Knuth's two-sum
        # Folding the residue back keeps it small, so that it does not need compensating in turn.
        total = rounded + residue
        return RunningSum(total, residue - (total - rounded))

    def scaled(self, factor: Array | float) -> RunningSum:
        return RunningSum(factor * self.total, factor * self.residue)

    def on_host(self) -> np.ndarray:
        """The sum in float64, with the digits of both parts."""
        return np.asarray(self.total, np.float64) + np.asarray(self.residue, np.float64)
