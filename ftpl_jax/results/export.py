"""What files of results share."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ftpl_jax._core.files import replacing, write_bytes


def draw(path: Path, plot: Callable[[Axes], Axes]) -> None:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    plot(figure.subplots())
    with replacing(path) as draft:
        figure.savefig(draft, format="png", dpi=150)


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """The columns are all that any row has. No text reaches a spreadsheet as a formula."""
    safe = [
        {as_text(name): as_text(cell) if isinstance(cell, str) else cell for name, cell in row.items()}
        for row in rows
    ]
    writer = csv.DictWriter(text := io.StringIO(), dict.fromkeys(name for row in safe for name in row))
    writer.writeheader()
    writer.writerows(safe)
    write_bytes(path, text.getvalue().encode())


def as_text(label: str) -> str:
    """A spreadsheet would run a label that begins like a formula."""
    return "'" + label if label.lstrip().startswith(("=", "+", "-", "@")) else label
