"""Regret curves, and oracles' gaps against their times."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ftpl_jax.results.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vP"
DASHES = ("-", "--", ":", "-.")


def regret_curves(
    curves: Mapping[str, Estimate],
    checkpoints: np.ndarray,
    ax: "Axes | None",
    average: bool,
    spread: np.ndarray | None = None,
) -> "Axes":
    """Draw each curve with its interval. `spread` holds a lone curve's 5% and 95% quantiles over seeds."""
    ax = axes(ax)
    scale = 1 / checkpoints if average else 1
    for name, curve in curves.items():
        cycle, colour = divmod(len(ax.lines), len(COLOURS))
        band = partial(ax.fill_between, checkpoints, color=COLOURS[colour], linewidth=0)
        dashes = DASHES[cycle % len(DASHES)]
        ax.plot(checkpoints, scale * curve.mean, dashes, color=COLOURS[colour], label=literal(name))
        band(scale * curve.low, scale * curve.high, alpha=0.35)
        if spread is not None:
            band(*scale * spread, alpha=0.12, label="middle 90% of seeds")
    ax.set(xlabel="round t", ylabel=f"expected regret{' / t' if average else ''}, with 95% interval")
    ax.set_xlim(left=0)
    ax.legend(frameon=False)
    return ax


def pareto(
    points: Mapping[str, tuple[float, float]], front: Sequence[tuple[float, float]], ax: "Axes | None"
) -> "Axes":
    """Draw labelled (seconds, gap) points, and steps through those on the front."""
    ax = axes(ax)
    ax.step(*zip(*front, strict=True), where="post", color="0.7", linewidth=1)
    for index, (label, point) in enumerate(points.items()):
        marker, colour = _MARKERS[index % len(_MARKERS)], COLOURS[index % len(COLOURS)]
        ax.plot(*point, marker, color=colour, label=literal(label), clip_on=False)
    ax.set_yscale("symlog", linthresh=min((gap for _, gap in points.values() if gap > 0), default=1))
    ax.set(xscale="log", xlabel="seconds per solve", ylabel="mean gap")
    ax.set_ylim(bottom=0)
    ax.legend(frameon=False, fontsize="small", loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def axes(ax: "Axes | None") -> "Axes":
    if ax is None:
        import matplotlib.pyplot as plt  # slow to import, and only plots need it

        ax = plt.subplots(figsize=(6.4, 4), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(label: str) -> str:
    """Matplotlib reads $...$ as mathematics, and hides labels that begin with an underscore."""
    return (" " if label.startswith("_") else "") + label.replace("$", r"\$")
