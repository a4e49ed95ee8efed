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
    def of(cls, samples: np.ndarray) -> "Estimate":
        """Student's interval along the first axis. One sample says nothing of the spread, so it is infinite."""
        count, mean = len(samples), samples.mean(0)
        stderr = samples.std(0, ddof=1) / np.sqrt(count) if count > 1 else np.full_like(mean, np.inf)
        half = stdtrit(max(count - 1, 1), 0.975) * stderr
        parts = (mean, stderr, mean - half, mean + half)
        return cls(*(map(float, parts) if samples.ndim == 1 else parts))

    def widened(self, below: Any, above: Any) -> "Estimate":
        """The same mean, with room in its interval for errors that more seeds would not shrink."""
        return self._replace(low=self.low - below, high=self.high + above)

    def __str__(self) -> str:
        if np.ndim(self.mean):
            return repr(self)
        below, above = self.mean - self.low, self.high - self.mean
        half, size = max(below, above), abs(self.mean)
        if not 0 < half < np.inf or not 1e-4 < size + half < 1e9:
            style = ".6g"
        else:  # enough digits to show the interval's width, and no more
            style = f".{max(min(1 - floor(log10(half)), 6 - floor(log10(size + half))), 0)}f"
        if f"{below:{style}}" == f"{above:{style}}":
            return f"{self.mean:{style}} ± {half:{style}}"
        return f"{self.mean:{style}} ({self.low:{style}} to {self.high:{style}})"
