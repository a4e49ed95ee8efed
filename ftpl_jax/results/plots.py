"""Regret curves."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ftpl_jax.results.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", ":", "-.")


def regret_curves(
    regrets: Mapping[str, np.ndarray], checkpoints: np.ndarray, ax: "Axes | None", average: bool
) -> "Axes":
    """Draw each `[seeds, checkpoints]` array's mean and interval. A lone curve gets the seeds' spread too."""
    if ax is None:
        import matplotlib.pyplot as plt  # slow to import, and only plots need it

        ax = plt.subplots(figsize=(6.4, 4), layout="constrained")[1]
    for name, cumulative in regrets.items():
        samples, index = cumulative / checkpoints if average else cumulative, len(ax.lines)
        estimate, colour = Estimate.of(samples), _COLOURS[index % len(_COLOURS)]
        dashes = _DASHES[index // len(_COLOURS) % len(_DASHES)]
        ax.plot(checkpoints, estimate.mean, dashes, color=colour, label=_literal(name))
        ax.fill_between(checkpoints, estimate.low, estimate.high, color=colour, alpha=0.35, linewidth=0)
        if len(regrets) == 1:
            low, high = np.quantile(samples, (0.05, 0.95), axis=0)
            ax.fill_between(
                checkpoints, low, high, color=colour, alpha=0.12, linewidth=0, label="middle 90% of seeds"
            )
    ax.set(xlabel="round t", ylabel=f"expected regret{' / t' if average else ''}, with 95% interval")
    ax.set_xlim(left=0)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax


def _literal(label: str) -> str:
    """Matplotlib reads $...$ as mathematics, and hides labels that begin with an underscore."""
    return (" " if label.startswith("_") else "") + label.replace("$", r"\$")
