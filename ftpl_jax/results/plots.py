"""Regret against rounds and settings, and oracles' gaps against their times."""

from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ftpl_jax.results.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^vP"  # so that lines can be told apart in grey too
DASHES = ("-", "--", ":", "-.")


def regret_curves(
    curves: Mapping[str, tuple[np.ndarray, Estimate]],
    ax: "Axes | None",
    average: bool,
    spread: np.ndarray | None = None,
    quantity: str = "regret",
) -> "Axes":
    """Draw each curve with its interval. `spread` holds a lone curve's 5% and 95% quantiles over seeds."""
    ax = axes(ax)
    for name, (checkpoints, curve) in curves.items():
        scale = 1 / checkpoints if average else 1
        style = marked_style(ax)
        band = partial(ax.fill_between, checkpoints, color=style["color"], linewidth=0)
        ax.plot(checkpoints, scale * curve.mean, label=literal(name), **style)
        band(scale * curve.low, scale * curve.high, alpha=0.35)
        if spread is not None:
            band(*scale * spread, alpha=0.12, label="middle 90% of seeds")
    ax.set(
        xlabel="round t", ylabel=f"expected {literal(quantity)}{' / t' if average else ''}, with 95% interval"
    )
    if ax.get_xscale() == "linear":
        ax.set_xlim(0, max(np.asarray(line.get_xdata()).max() for line in ax.lines))
    return _with_legend(ax)


def bound_curves(
    bounds: Mapping[str, np.ndarray], checkpoints: np.ndarray, ax: "Axes", average: bool
) -> "Axes":
    """Add bounds to regret curves. They are often many times the regret, so the axes turn logarithmic."""
    for label, bound in bounds.items():
        if literal(label) not in ax.get_legend_handles_labels()[1]:
            dashes = ":" if label.startswith("worst case") else ("-.", "--")[len(ax.lines) % 2]
            ax.plot(
                checkpoints,
                bound / checkpoints if average else bound,
                label=literal(label),
                linewidth=1,
                color=_next_style(ax)["color"],
                linestyle=dashes,
                marker="_" if np.isfinite(bound).sum() == 1 else "",  # one point makes no line
            )
    ax.set(xscale="log", xlim=(checkpoints[0], max(checkpoints[-1], 2)))
    heights = np.concatenate([np.asarray(line.get_ydata()) for line in ax.lines])
    heights = heights[~np.isnan(heights)]  # the parts of bounds that are left out
    if heights.min() > 0:
        ax.set_yscale("log")
    else:  # a regret can be negative, and a logarithmic axis would hide that
        ax.set_yscale("symlog", linthresh=-heights.min() or np.min(heights, initial=1, where=heights > 0))
    ax.autoscale(axis="y")
    # The curves span the whole width, so the legend needs room above them.
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(ax.get_ylim())
    ax.set_ylim(
        scale.inverted().transform([low, high + 0.08 * min(len(ax.lines), 8) * (high - low)]).tolist()
    )
    return _with_legend(ax)


def estimates_against(
    setting: str, series: Mapping[str, Sequence[tuple[Any, Estimate]]], ax: "Axes | None"
) -> "Axes":
    """Draw final regrets with their intervals against a setting's values."""
    ax = axes(ax)
    every = [value for points in series.values() for value, _ in points]
    numeric = all(isinstance(value, Real) and not isinstance(value, bool) for value in every)
    for index, (name, points) in enumerate(series.items()):
        ordered = sorted(points, key=lambda point: point[0]) if numeric else points
        values = [value if numeric else literal(str(value)) for value, _ in ordered]
        mean, _, low, high = np.transpose([estimate for _, estimate in ordered])
        ax.errorbar(
            values,
            mean,
            [mean - low, high - mean],
            label=literal(name),
            linestyle="-" if numeric else "",
            color=COLOURS[index % len(COLOURS)],
            marker=_MARKERS[index % len(_MARKERS)],
        )
    if numeric and 0 < 8 * min(every) <= max(every):
        ax.set_xscale("log")
    ax.set(xlabel=literal(setting), ylabel="expected regret, with 95% interval")
    return _with_legend(ax) if any(series) else ax


def marked_style(ax: "Axes") -> dict[str, Any]:
    """The next line's style, with a few markers, staggered so that lines that coincide all show."""
    count = len(ax.lines)
    marks = {"marker": _MARKERS[count % len(_MARKERS)], "markevery": ((0.05 * count) % 0.18, 0.18)}
    return _next_style(ax) | marks | {"markersize": 4.5}


def _next_style(ax: "Axes") -> dict[str, Any]:
    cycle, colour = divmod(len(ax.lines), len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": DASHES[cycle % len(DASHES)]}


def _with_legend(ax: "Axes") -> "Axes":
    ax.legend(frameon=False, fontsize="small" if len(ax.lines) > 4 else None)
    return ax


def pareto(
    points: Mapping[str, tuple[float, float]], front: Sequence[tuple[float, float]], ax: "Axes | None"
) -> "Axes":
    """Draw labelled (seconds, gap) points, and steps through those on the front."""
    ax = axes(ax)
    ax.step(*zip(*front, strict=True), where="post", color="0.7", linewidth=1)
    for index, (label, point) in enumerate(points.items()):
        marker = _MARKERS[index % len(_MARKERS)]
        colour = COLOURS[index % len(COLOURS)]
        ax.plot(*point, marker, color=colour, label=literal(label), clip_on=False)
    ax.set_yscale("symlog", linthresh=min((gap for _, gap in points.values() if gap > 0), default=1))
    ax.set(xscale="log", xlabel="seconds per solve", ylabel="mean gap")
    decades = np.log10([seconds for seconds, _ in points.values()])
    # Within one decade matplotlib labels the minor ticks, and they collide.
    ax.set_xlim(10 ** np.floor(decades.min()) / 1.1, 10 ** np.ceil(decades.max()) * 1.1)
    ax.set_ylim(bottom=0)
    ax.legend(frameon=False, fontsize="small", loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def axes(ax: "Axes | None") -> "Axes":
    if ax is None:
        import matplotlib.pyplot as plt  # slow to import, and only plots need it

        ax = plt.subplots(figsize=(6.4, 4), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def row_of_axes(count: int) -> np.ndarray:
    """So many square panels, side by side on one scale."""
    import matplotlib.pyplot as plt

    size = (1.2 + 2.4 * count, 3.2)
    return plt.subplots(1, count, sharey=True, squeeze=False, figsize=size, layout="constrained")[1][0]


def literal(label: str) -> str:
    """Matplotlib reads $...$ as mathematics, and hides labels that begin with an underscore."""
    return (" " if label.startswith("_") else "") + label.replace("$", r"\$")
