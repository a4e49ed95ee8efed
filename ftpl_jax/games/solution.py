"""What self-play found."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import jax
import numpy as np

from ftpl_jax._core.actions import flattened
from ftpl_jax._core.components import PyTree
from ftpl_jax.results import display, plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Strategy(NamedTuple):
    """A mixed strategy: the distinct actions played, along a leading axis, and each one's share."""

    actions: PyTree
    weights: np.ndarray

    @property
    def mean(self) -> PyTree:
        return jax.tree.map(lambda leaf: np.tensordot(self.weights, leaf, 1), self.actions)


@dataclass(frozen=True, eq=False, repr=False)
class Solution(display.Summarised):
    """The mixtures of two learners' plays, and how far they are from an equilibrium.

    Attributes:
        value: The expected payoff of the two mixed strategies against each other.
        x_strategy: The mixture of x's plays.
        y_strategy: That of y's.
        checkpoints: The numbers of rounds after which the curves were taken; the last is T.
        lowers: At each, the mean payoff of the best reply found to y's mixture so far.
        uppers: The same against x's mixture. The game's value lies between the two.
        payoffs: At each, the mean payoff of the rounds played.
        proved: Bounds on the game's value that hold even if better replies were missed, or None.
    """

    value: float
    x_strategy: Strategy
    y_strategy: Strategy
    checkpoints: np.ndarray
    lowers: np.ndarray
    uppers: np.ndarray
    payoffs: np.ndarray
    proved: tuple[float, float] | None

    @property
    def rounds(self) -> int:
        return int(self.checkpoints[-1])

    @property
    def gaps(self) -> np.ndarray:
        """The duality gap at each checkpoint."""
        return self.uppers - self.lowers

    @property
    def gap(self) -> float:
        """max_y payoff(mu, y) - min_x payoff(x, nu). `value` is off the game's value by at most this."""
        return float(self.gaps[-1])

    @property
    def regrets(self) -> tuple[float, float]:
        """R_x and R_y. Their sum over T is the gap."""
        lower = self.rounds * float(self.lowers[-1])
        mean = self.rounds * float(self.payoffs[-1])
        upper = self.rounds * float(self.uppers[-1])
        return mean - lower, upper - mean

    def plot(self, ax: "Axes | None" = None, *, label: str | None = None) -> "Axes":
        """Draw the duality gap against the round."""
        ax = plots.axes(ax)
        shown = plots.literal(label) if label else label
        ax.plot(self.checkpoints, self.gaps, label=shown, **plots.marked_style(ax))
        scale = "log" if all(np.asarray(line.get_ydata()).min() > 0 for line in ax.lines) else "linear"
        ax.set(xscale="log", yscale=scale, xlabel="round t", ylabel="duality gap")
        if label:
            ax.legend(frameon=False)
        return ax

    def plot_strategies(self, ax: "Axes | None" = None) -> "Axes":
        """Draw both mixed strategies: histograms on a line, and otherwise the first two coordinates."""
        ax = plots.axes(ax)
        both = (self.x_strategy, self.y_strategy)
        rows = [flattened(strategy.actions, batch_axes=1) for strategy in both]
        if all(points.shape[1] == 1 for points in rows):
            shares = [strategy.weights for strategy in both]
            colours = plots.COLOURS[:2]
            lines = [points[:, 0] for points in rows]
            ax.hist(
                lines,
                25,
                weights=shares,
                color=colours,
                label=["x", "y"],
                hatch=["", "////"],
                ec="white",
                lw=0,
            )
            ax.set(xlabel="action", ylabel="probability")
        else:
            for name, points, strategy, colour, marker in zip(
                "xy", rows, both, plots.COLOURS, "os", strict=False
            ):
                plane = np.c_[points, np.zeros(len(points))]
                areas = 4 + 2000 * strategy.weights
                ax.scatter(
                    plane[:, 0],
                    plane[:, 1],
                    areas,
                    colour,
                    marker=marker,
                    alpha=0.4,
                    linewidths=0,
                    label=name,
                )
            ax.set(xlabel="first coordinate", ylabel="second coordinate")
        # A legend's marks are otherwise half as large as the largest dot.
        ax.legend(frameon=False, markerscale=0.2 / max(s.weights.max() for s in both) ** 0.5)
        return ax

    def _summary(self) -> tuple[str, list[tuple[str, str]]]:
        bounds = self.proved or (self.lowers[-1], self.uppers[-1])
        rows = {
            "value": f"{self.value:.6g}",
            "gap": f"{self.gap:.3g}",
            "game's value": "{:.6g} to {:.6g}, ".format(*bounds)
            + ("proved" if self.proved else "unless the search missed a better reply"),
            "regrets": "x {:.4g}, y {:.4g}".format(*self.regrets),
        }
        return f"Self-play: {self.rounds:,} rounds", list(rows.items())
