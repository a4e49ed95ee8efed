"""Means over seeds, with their intervals."""

from math import floor, log10
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit


class Estimate(NamedTuple):
    """A mean over seeds, its standard error and its 95% interval: floats, or arrays along a curve."""

    mean: Any
    stderr: Any
    low: Any
    high: Any

    @classmethod
    def of(cls, samples: np.ndarray) -> Estimate:
        """Student's interval along the first axis. With one sample it is infinite."""
        count = len(samples)
        mean = samples.mean(0)
        stderr = samples.std(0, ddof=1) / np.sqrt(count) if count > 1 else np.full_like(mean, np.inf)
        half = stdtrit(max(count - 1, 1), 0.975) * stderr
        parts = (mean, stderr, mean - half, mean + half)
        return cls(*(map(float, parts) if samples.ndim == 1 else parts))

    @property
    def half_width(self) -> Any:
        return (self.high - self.low) / 2

    @property
    def last(self) -> Estimate:
        """The end of a curve."""
        return Estimate(*(float(part[-1]) for part in self))

    def less(self, amount: Any) -> Estimate:
        """The estimate of this quantity less a known amount."""
        return Estimate(self.mean - amount, self.stderr, self.low - amount, self.high - amount)

    def widened(self, below: Any, above: Any) -> Estimate:
        """The same mean, with more room on each side."""
        return self._replace(low=self.low - below, high=self.high + above)

    def allowing_for(self, bias: Estimate) -> Estimate:
        """The same mean, with an interval that also covers it less an independently estimated `bias`."""
        half = np.hypot(self.high - self.mean, bias.high - bias.mean)
        low = np.minimum(self.low, self.mean - bias.mean - half)
        high = np.maximum(self.high, self.mean - bias.mean + half)
        return (
            self._replace(low=low, high=high)
            if np.ndim(low)
            else self._replace(low=float(low), high=float(high))
        )

    def __str__(self) -> str:
        if np.ndim(self.mean):
            return repr(self)
        below = self.mean - self.low
        above = self.high - self.mean
        half = max(below, above)
        size = abs(self.mean)
        if not 0 < half < np.inf or not 1e-4 < size + half < 1e9:
            style = ".6g"
        else:  # enough digits to show the interval's width, and no more
            style = f".{max(min(1 - floor(log10(half)), 6 - floor(log10(size + half))), 0)}f"
        if min(below, above) >= 0.9 * half:
            return f"{self.mean:{style}} ± {half:{style}}"
        return f"{self.mean:{style}} ({self.low:{style}} to {self.high:{style}})"


class Measured(NamedTuple):
    """One of a run's measures.

    Attributes:
        sums: Each seed's sum, `[seeds, checkpoints]`.
        margins: How much further than Student's the interval goes below and above, `[2, checkpoints]`.
    """

    sums: np.ndarray
    margins: np.ndarray

    @property
    def curve(self) -> Estimate:
        return Estimate.of(self.sums).widened(*self.margins)
