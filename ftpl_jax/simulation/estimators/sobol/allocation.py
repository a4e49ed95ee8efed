"""Neyman allocation: shares further work out among strata by their variances and costs."""

import numpy as np
from scipy.ndimage import convolve1d

_NEIGHBOURS = [1, 1, 1, 1, 0, 1, 1, 1, 1]


def predicted(variances: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Each span's variance as the other spans predict it, in proportion to `scales`, which vary little.

    Sampling that followed a span's own variance would stop wherever that is low by chance, and so would bias
    its variance and its count of rare misses downwards.
    """
    scales = scales + scales.mean() / 100 + 1e-100
    nearby = convolve1d(variances, _NEIGHBOURS, mode="constant")
    overall = variances.sum(-1, keepdims=True) / scales.sum()
    local = nearby / (convolve1d(scales, _NEIGHBOURS, mode="constant") + 1e-200)
    return scales * (2 * local + overall) / 3


def shares(variances: np.ndarray, costs: np.ndarray, counts: np.ndarray, scale: float) -> np.ndarray:
    """New counts of units, in proportion to sqrt(variance / cost) of one unit, but never below `counts`."""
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
