"""The power of the horizon that regret grows as."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from ftpl_jax.results.estimate import Estimate


def fit_exponent(horizons: Sequence[int], regrets: Sequence[Estimate]) -> Estimate:
    """The least-squares slope of log regret against log horizon.

    The interval adds two parts. The first moves every regret to whichever end of its own interval tilts the
    line most, so it holds however the runs' errors are correlated. The second, from three horizons up, is
    Student's interval for the scatter about the line, so it grows where the regrets follow no power law.

    Example:
        >>> regrets = [fj.Estimate(r, 0.01 * r, 0.98 * r, 1.02 * r) for r in (10, 20, 40)]
        >>> print(fj.fit_exponent([100, 400, 1600], regrets))
        0.500 ± 0.014
    """
    horizons = list(horizons)
    regrets = list(regrets)
    if len(horizons) != len(regrets):
        raise ValueError(f"there are {len(horizons)} horizons and {len(regrets)} regrets")
    if len(set(horizons)) < 2 or min(horizons) <= 0:
        raise ValueError(f"an exponent needs at least two different positive horizons, got {horizons}")
    if not all(isinstance(regret, Estimate) and np.ndim(regret.mean) == 0 for regret in regrets):
        raise TypeError("each regret must be one Estimate, such as result.regret")
    means, stderrs, lows, highs = np.array(regrets, float).T
    if not (means > 0).all():
        first = np.argmin(means > 0)
        raise ValueError(
            f"the regret at T = {horizons[first]} is {means[first]:.3g}, and a power is positive"
        )

    spread = np.log(horizons) - np.log(horizons).mean()
    weights = spread / (spread @ spread)
    freedom = len(means) - 2
    slope = weights @ np.log(means)
    residuals = np.log(means) - np.log(means).mean() - slope * spread
    misfit = np.sqrt(residuals @ residuals / max(freedom, 1) / (spread @ spread))
    allowance = stdtrit(max(freedom, 1), 0.975) * misfit

    def tilted(early: np.ndarray, late: np.ndarray) -> float:
        with np.errstate(divide="ignore"):  # an interval that reaches 0 leaves the slope unbounded
            return float(weights[weighty] @ np.log(np.where(weights > 0, late, early).clip(min=0))[weighty])

    weighty = np.abs(weights) > 1e-12
    stderr = np.abs(weights[weighty]) @ (stderrs / means)[weighty] + misfit
    return Estimate(
        *map(float, (slope, stderr, tilted(highs, lows) - allowance, tilted(lows, highs) + allowance))
    )
