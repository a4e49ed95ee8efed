"""What a stronger search says about a run's oracle."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ftpl_jax.results.estimate import Estimate


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """A sample of seeds and rounds, solved again by a much stronger search.

    That search proves nothing either, so the true gaps are at least these.

    Attributes:
        rounds: The rounds sampled, counting from 0: one at random from each stretch of the horizon.
        strides: The length of each one's stretch.
        gaps: By how much the oracle missed the stronger search's perturbed value, `[seeds, rounds]`.
        shifts: The round's loss at the oracle's point, minus that at the stronger search's.
        sigma_norms: The l1 norms of the perturbations.
        unseen: For each stretch, a variance for shifts that its gaps imply and the sample may not show.
    """

    rounds: np.ndarray
    strides: np.ndarray
    gaps: np.ndarray
    shifts: np.ndarray
    sigma_norms: np.ndarray
    unseen: np.ndarray | None = None

    @property
    def mean_gap(self) -> float:
        return float(np.average(self.gaps.mean(0), weights=self.strides))

    @property
    def worst_gap(self) -> float:
        return float(self.gaps.max())

    def quantiles(self, levels: float | tuple[float, ...] = (0.5, 0.9, 0.99)) -> np.ndarray:
        """Quantiles of the gaps."""
        return np.quantile(self.gaps, levels)

    @property
    def alpha_beta(self) -> tuple[float, float]:
        """The (alpha, beta) that covers every measured gap: gap <= alpha + beta |sigma|_1.

        Many pairs do; this one allows the least gap on average.
        """
        from scipy.optimize import linprog  # slow to import

        missed = self.gaps > 0
        unit = self.sigma_norms.mean()
        if not missed.any() or unit == 0:
            return self.worst_gap, 0.0
        rows = np.c_[np.ones(missed.sum()), self.sigma_norms[missed] / unit]
        beta = linprog([1, 1], -rows, -self.gaps[missed] / self.worst_gap).x[1] * self.worst_gap / unit
        return max(float((self.gaps - beta * self.sigma_norms).max()), 0.0), float(beta)

    @property
    def shift(self) -> Estimate:
        """The estimated total loss with this oracle, minus that with the stronger search."""
        return self.shift_within(np.inf)

    def shift_within(self, rounds: float) -> Estimate:
        """The part of `shift` that arises in the stretches that begin within the first so many rounds."""
        chosen = np.cumsum(self.strides) - self.strides < rounds
        shifts = self.shifts[:, chosen]
        strides = self.strides[chosen].astype(float)
        seeds = len(shifts)
        means = shifts.mean(0)
        between_seeds = (shifts @ strides).var(ddof=1) / seeds
        # One round stands for its stretch. The square of its true mean bounds the variance that this adds.
        squared_means = (means**2 - shifts.var(0, ddof=1) / seeds).clip(min=0)
        between_rounds = (strides * (strides - 1)) @ squared_means
        unseen = 0 if self.unseen is None else self.unseen[chosen].sum()
        mean = float(means @ strides)
        stderr = float(np.sqrt(between_seeds + between_rounds + unseen))
        half = float(stdtrit(seeds - 1, 0.975)) * stderr
        return Estimate(mean, stderr, mean - half, mean + half)

    def __repr__(self) -> str:
        if not self.worst_gap:
            return f"a stronger search did no better in any of {self.gaps.size:,} solves"
        return (
            f"a stronger search did better in {np.count_nonzero(self.gaps):,} of {self.gaps.size:,} solves; "
            f"mean gap {self.mean_gap:.2g}, worst {self.worst_gap:.2g}; total loss shifted by {self.shift}"
        )
