"""Shares further work out among strata, after Neyman."""

import numpy as np
from scipy.ndimage import uniform_filter1d


def smoothed(variances: np.ndarray) -> np.ndarray:
    """Variances along the spans, pulled towards their neighbours', lest one be low by chance."""
    return (variances + uniform_filter1d(variances, 5, axis=-1, mode="nearest").clip(min=0)) / 2


def shares(variances: np.ndarray, costs: np.ndarray, counts: np.ndarray, scale: float) -> np.ndarray:
    """Counts in proportion to sqrt(variance / cost), and no lower than they are. Both are for one unit."""
    return np.maximum(counts, np.round(scale * np.sqrt(variances / costs)))


def cheapest_counts(
    variances: np.ndarray, costs: np.ndarray, counts: np.ndarray, fraction: float
) -> np.ndarray:
    """The counts that bring the variance of the total down to `fraction` of what it is, at the least cost."""
    target = fraction * np.sum(variances / counts)
    scale = np.sqrt(variances * costs).sum() / target / 8
    while np.sum(variances / shares(variances, costs, counts, scale)) > target:
        scale *= 1.01
    return shares(variances, costs, counts, scale)
