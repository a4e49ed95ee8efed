"""Tables and numbers as text, for terminals and notebooks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


class Summarised(ABC):
    """Prints as a heading over labelled lines, and shows as a table in a notebook."""

    @abstractmethod
    def _summary(self) -> tuple[str, list[tuple[str, str]]]:
        """The heading, and each line's label and text."""

    def __repr__(self) -> str:
        heading, rows = self._summary()
        return "\n".join([heading, *(f"  {label:13} {text}" for label, text in rows)])

    def _repr_html_(self) -> str:
        heading, rows = self._summary()
        return as_html(rows, caption=heading)


def as_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def as_html(rows: Sequence[Sequence[str]], caption: str = "", header: bool = False) -> str:
    def cell(text: str, is_heading: bool) -> str:
        tag = "th" if is_heading else "td"
        return f'<{tag} style="text-align:left">{escape(text)}</{tag}>'

    lines = (
        "<tr>" + "".join(cell(text, i == 0 if header else j == 0) for j, text in enumerate(row)) + "</tr>"
        for i, row in enumerate(rows)
    )
    title = f'<caption style="text-align:left">{escape(caption)}</caption>' if caption else ""
    # The classes keep a notebook from reading $...$ in a label as mathematics.
    return f'<table class="tex2jax_ignore mathjax_ignore">{title}{"".join(lines)}</table>'


def as_numbers(values: ArrayLike) -> str:
    """A number, or the first few of a vector."""
    array = np.asarray(values)
    shown = ", ".join(f"{entry:.4g}" for entry in array.flat[:6])
    if array.size > 6:
        shown += ", ..."
    return f"[{shown}]" if array.ndim else shown


def with_columns(columns: dict[str, Any], more: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """A row with `more` columns, which the user has named. A name that is taken gets the `prefix`."""
    row = dict(columns)
    for name, value in more.items():
        while name in row:
            name = prefix + name
        row[name] = value
    return row
