"""A total that is estimated in independent parts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from ftpl_jax.results.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Strata:
    """The expected loss in each span between checkpoints, as a sum over levels of means of replicates.

    Attributes:
        replicates: Independent estimates, `[levels, spans, replicates]`, NaN-padded. A lone one is exact.
        unseen: For each span, a variance for errors too rare to have been sampled.
        allowance: For each span, a bound on what is not random: discretisation, rounding, oracle misses.
    """

    replicates: np.ndarray
    unseen: np.ndarray
    allowance: np.ndarray

    @classmethod
    def of(cls, levels: Sequence[Sequence[np.ndarray]], unseen: np.ndarray, allowance: np.ndarray) -> Strata:
        most = max(len(part) for level in levels for part in level)
        replicates = np.full((len(levels), len(allowance), most), np.nan)
        for level, parts in zip(replicates, levels, strict=True):
            for row, part in zip(level, parts, strict=True):
                row[: len(part)] = part
        return cls(replicates, unseen, allowance)

    @property
    def counts(self) -> np.ndarray:
        return np.sum(~np.isnan(self.replicates), -1)

    @property
    def variances(self) -> np.ndarray:
        """The variance of each stratum's mean."""
        return _variances(self.replicates) / self.counts

    @property
    def curve(self) -> Estimate:
        """The cumulative loss at the end of each span."""
        means = np.nanmean(self.replicates, -1).sum(0)
        return _cumulated(means, self.variances, self.counts, self.unseen, self.allowance)

    def minus(self, other: Strata) -> Estimate:
        """The difference of the totals. Replicates with one number share their noise, and are paired."""
        shape = np.maximum(self.replicates.shape, other.replicates.shape)
        a, b = (_padded(side.replicates, shape) for side in (self, other))
        counts = [np.sum(~np.isnan(side), -1) for side in (a, b)]
        pairs = np.minimum(*counts)
        per_a, per_b = (1 / np.maximum(count, 1) for count in counts)
        variances = pairs * _variances(a * per_a[..., None] - b * per_b[..., None])
        unpaired_a = (counts[0] - pairs) * per_a**2 * _variances(a)
        unpaired_b = (counts[1] - pairs) * per_b**2 * _variances(b)
        variances += unpaired_a + unpaired_b
        means = (np.nansum(a, -1) * per_a - np.nansum(b, -1) * per_b).sum(0)
        sampled = np.where(pairs > 0, pairs, np.maximum(*counts))
        return _cumulated(
            means, variances, sampled, self.unseen + other.unseen, self.allowance + other.allowance
        ).last


def _padded(replicates: np.ndarray, shape: np.ndarray) -> np.ndarray:
    return np.pad(replicates, [(0, more) for more in shape - replicates.shape], constant_values=np.nan)


def _variances(replicates: np.ndarray) -> np.ndarray:
    return np.ma.masked_invalid(replicates).var(-1, ddof=1).filled(0)


def _cumulated(
    means: np.ndarray, variances: np.ndarray, counts: np.ndarray, unseen: np.ndarray, allowance: np.ndarray
) -> Estimate:
    """Student's interval with Welch and Satterthwaite's degrees of freedom, widened by the allowance."""
    variance = np.cumsum(variances.sum(0) + unseen)
    scale = max(variances.max(), unseen.max()) or 1
    doubt = np.cumsum(((variances / scale) ** 2 / np.maximum(counts - 1, 1)).sum(0))
    freedom = np.clip((variance / scale) ** 2 / np.maximum(doubt, 1e-300), 1, 1e6)
    mean = np.cumsum(means)
    stderr = np.sqrt(variance)
    allowed = np.cumsum(allowance)
    half = stdtrit(freedom, 0.975) * stderr + allowed
    return Estimate(mean, stderr + allowed / ndtri(0.975), mean - half, mean + half)
