"""The cumulative loss over a line or a plane, with the actions that were played on it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax.cumulative.landscape import excess_on_grid, grid_lines, replayed
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.problem import Problem
from ftpl_jax.problems.setting import checkpoints
from ftpl_jax.results import plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ftpl_jax.results.result import Result

_CELLS = {1: 40, 2: 24}  # a side, for counting actions
_LARGEST_DOT = {1: 90, 2: 250}  # in square points
_PANELS = 3
_MOST_SEQUENCES = 16


def plot_landscape(result: "Result", problem: Problem, ax: Any, at: Sequence[int] | None) -> Any:
    """See `Result.plot_landscape`."""
    checks.instance("problem", problem, Problem, "the fj.Problem that was simulated")
    if problem.domain.dim > 2:
        raise ValueError(f"a landscape needs 1 or 2 dimensions, and the action has {problem.domain.dim}")
    if result.actions is None:
        raise ValueError("this result has no actions to draw; pass record_actions=True to simulate")
    if problem.adversary.adaptive:
        raise ValueError("an adaptive adversary builds another landscape for each seed, so none is drawn")
    if problem.domain.dim == 1 and (at is not None or np.ndim(ax)):
        raise ValueError("in 1 dimension one pair of axes shows all rounds; give one `ax`, and no `at`")
    with jax.enable_x64(result.settings["precision"] == "float64"):  # a key's draws depend on precision
        actions = result.to_xarray()["action"].to_numpy()
        sequences = _sequences(result, problem, actions)
        if problem.domain.dim == 1:
            return _over_time(problem, sequences, actions, plots.axes(ax))
        return _snapshots(problem, sequences, actions, ax, at)


def _sequences(result: "Result", problem: Problem, actions: np.ndarray) -> PyTree:
    """The data that the first seeds met. A result holds no problem, so seed 0's loss is checked again."""
    if actions.shape[1:] == (problem.rounds, problem.domain.dim):
        seeds = 1 if problem.adversary.one_sequence else min(result.seeds, _MOST_SEQUENCES)
        sequences, losses = replayed(problem, result.settings["key"], seeds, actions[0])
        errors = losses.cumsum()[result.checkpoints - 1] - result.losses[0]
        if np.abs(errors).max() <= 1e-4 * np.abs(losses).sum():
            return sequences
    raise ValueError("this is not the problem that the result came from: it gives its actions other losses")


def _over_time(problem: Problem, sequences: PyTree, actions: np.ndarray, ax: "Axes") -> "Axes":
    rounds = problem.rounds
    (line,) = grid_lines(problem.domain)
    marks = np.unique(np.linspace(0, rounds, 257).round().astype(int))
    excess, best = excess_on_grid(problem, sequences, marks)
    shading = _shade(ax, marks, line, excess.T, excess.max())
    ends = checkpoints(rounds)
    dots = []
    for start, end in zip(np.r_[0, ends[:-1]], ends, strict=True):
        places, shares = _gathered(actions[:, start:end].reshape(-1, 1), problem.domain)
        dots.append((np.full(len(shares), (start + 1 + end) / 2), places[0], shares))
    times, places, shares = map(np.concatenate, zip(*dots, strict=True))
    scale = _dot_scale(1, shares.max())
    _dots(ax, times, places, scale * shares)
    ax.plot(marks[1:], best[1:, 0], "k.", markersize=2, zorder=4, label="best so far")
    ax.set(xlabel="round t", ylabel="action x")
    _explain([ax], shading, "cumulative loss above the best", sequences, shares.max(), scale)
    return ax


def _snapshots(
    problem: Problem, sequences: PyTree, actions: np.ndarray, ax: Any, at: Sequence[int] | None
) -> Any:
    if at is None:  # learning is fastest at the start
        count = _PANELS if ax is None else np.size(ax)
        at = [-(-problem.rounds // 4**power) for power in reversed(range(count))]
    wanted = [checks.whole("a round in `at`", t) for t in np.ravel(at)]
    if not wanted or max(wanted) > problem.rounds:
        raise ValueError(f"`at` must list rounds from 1 to {problem.rounds}, got {wanted}")
    ax = plots.row_of_axes(len(wanted)) if ax is None else ax
    panels = [plots.axes(panel) for panel in np.ravel(ax)]
    if len(panels) != len(wanted):
        raise ValueError(f"`at` lists {len(wanted)} rounds, and `ax` has {len(panels)} axes")
    across, up = grid_lines(problem.domain)
    marks, order = np.unique(wanted, return_inverse=True)
    excess, best = excess_on_grid(problem, sequences, marks)
    # Divided by t, so that one scale suits early and late rounds.
    excess = (excess / marks[:, None])[order].reshape(-1, len(up), len(across))
    dots = [_gathered(actions[:, t - 1], problem.domain) for t in wanted]
    largest = max(shares.max() for _, shares in dots)
    scale = _dot_scale(2, largest)
    for panel, t, surface, point, (places, shares) in zip(
        panels, wanted, excess, best[order], dots, strict=True
    ):
        shading = _shade(panel, across, up, surface, excess.max())
        _dots(panel, places[0], places[1], scale * shares)
        panel.plot(*point, "k+", clip_on=False, zorder=4, label="best so far")
        panel.set(title=f"round {t:,}", xlabel="first coordinate", box_aspect=1)
    panels[0].set(ylabel="second coordinate")
    _explain(panels, shading, "mean loss above the best", sequences, largest, scale)
    return ax


def _gathered(points: np.ndarray, domain: Domain) -> tuple[np.ndarray, np.ndarray]:
    """For each cell that holds any of these rows: their mean, as a column, and their share."""
    edges = [np.linspace(line[0], line[-1], _CELLS[domain.dim] + 1)[1:-1] for line in grid_lines(domain)]
    cells = np.ravel_multi_index(
        tuple(map(np.digitize, points.T, edges, strict=True)), [_CELLS[domain.dim]] * domain.dim
    )
    counts = np.bincount(cells)
    sums = np.array([np.bincount(cells, coordinate) for coordinate in points.T])
    return sums[:, counts > 0] / counts[counts > 0], counts[counts > 0] / len(points)


def _shade(ax: "Axes", across: np.ndarray, up: np.ndarray, heights: np.ndarray, highest: float) -> Any:
    from matplotlib.ticker import MaxNLocator  # slow to import

    levels = MaxNLocator(12).tick_values(0, highest or 1)
    greys = np.linspace(0.97, 0.4, len(levels) - 1).astype(str)
    return ax.contourf(across, up, heights, levels, colors=greys)


def _dot_scale(dim: int, largest: float) -> float:
    """The area for a share of 1. Thinly spread actions stay small, or they would hide the loss."""
    return _LARGEST_DOT[dim] / max(largest, 0.25)


def _dots(ax: "Axes", across: np.ndarray, up: np.ndarray, areas: np.ndarray) -> None:
    ax.scatter(across, up, areas, plots.COLOURS[1], linewidths=0, clip_on=False, zorder=3)


def _explain(
    panels: list["Axes"], shading: Any, label: str, sequences: PyTree, largest: float, scale: float
) -> None:
    count = len(jax.tree.leaves(sequences)[0])
    if count > 1:
        label += f"\nmean of {count} sequences"
    bar = panels[-1].inset_axes((1.04, 0, 0.03 * len(panels) ** 0.5, 1))
    panels[-1].figure.colorbar(shading, bar, label=label)
    share = float(f"{largest / 4:.1g}")
    style: dict[str, Any] = {"color": plots.COLOURS[1], "linewidths": 0}
    panels[0].scatter([], [], scale * share, label=f"{100 * share:g}% of actions", **style)
    above = 1.1 if panels[0].get_title() else 1.01
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, above), "borderaxespad": 0}
    panels[0].legend(frameon=False, fontsize="small", ncols=2, handletextpad=0.2, columnspacing=0.6, **place)
