"""Means over seeds, with their intervals."""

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

    def __str__(self) -> str:
        if np.ndim(self.mean):
            return repr(self)
        # Enough digits to show the interval's width, and no more.
        half = self.high - self.mean
        if not 0 < half < np.inf:
            return f"{self.mean:.6g} ± {half:g}"
        places = min(1 - int(np.floor(np.log10(half))), 7 - int(np.floor(np.log10(abs(self.mean) + half))))
        places = max(places, 0)
        return f"{self.mean:.{places}f} ± {half:.{places}f}"
