"""The moving average that makes a training curve readable."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ftpl_jax._core import checks


def moving_average(values: ArrayLike, half_life: float) -> np.ndarray:
    """The debiased, time-weighted moving average along the last axis, which has one entry for each step.

    A value's weight halves with every `half_life` steps since it, and the weights are scaled to sum to 1.
    A step whose value is not finite has the average NaN. It adds no weight, but counts as time.

    Example:
        >>> fj.training.moving_average([3.0, 0.0, float("nan"), 12.0], half_life=1).round(2).tolist()
        [3.0, 1.0, nan, 9.0]
    """
    values = np.asarray(values, float)
    finite = np.isfinite(values)
    columns = pd.DataFrame(np.where(finite, values, np.nan).reshape(-1, values.shape[-1]).T)
    averages = columns.ewm(halflife=checks.positive("half_life", half_life)).mean()
    return np.where(finite, averages.to_numpy().T.reshape(values.shape), np.nan)
