"""Warns of an interval that more draws would not narrow."""

import warnings

from ftpl_jax.results.result import Result
from ftpl_jax.simulation.auditing import NEGLIGIBLE
from ftpl_jax.simulation.sampler_audit import lag


def warn_of_width(result: Result, tolerance: float | None) -> None:
    """Say so if what more draws do not shrink is most of the interval, or keeps it above the tolerance."""
    half_width, message = result.total_loss.half_width, None
    if result.strata is None:
        bias = result.oracle_bias()
        misses = max(-bias.low, bias.high)
    else:
        misses = 0.0 if result.audit is None else result.strata.allowance.sum()
    if tolerance is not None and result.strata is not None and half_width > 1.001 * tolerance:
        message = (
            f"the half-width is {half_width:.2g}, above the tolerance. "
            "What is left is rounding or the search's misses"
        )
    elif result.sampler_shifts is not None:
        if (behind := lag(result.sampler_shifts)[-1]) > NEGLIGIBLE * abs(result.regret.mean):
            message = f"the sampler still lags the density. The interval allows {behind:.2g} more for that"
    elif misses > max(half_width / 2, 2 * NEGLIGIBLE * abs(result.regret.mean), tolerance or 0):
        message = (
            "the search still misses minima at its greatest effort. "
            f"The interval allows {misses:.2g} for those misses"
        )
    if message:
        warnings.warn(f"{result.name}: {message}, which more draws do not shrink", stacklevel=7)
