"""What files of results share."""

from collections.abc import Callable
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def draw(path: Path, plot: Callable[[Axes], Axes]) -> None:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    plot(figure.subplots())
    figure.savefig(path, dpi=150)


def as_text(label: str) -> str:
    """A spreadsheet would run a label that begins like a formula."""
    return "'" + label if label.lstrip().startswith(("=", "+", "-", "@")) else label
