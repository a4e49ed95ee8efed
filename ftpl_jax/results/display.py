"""Tables and numbers as text, for terminals and notebooks."""

from collections.abc import Sequence
from html import escape

import numpy as np
from numpy.typing import ArrayLike


def as_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def as_fields(heading: str, rows: Sequence[tuple[str, str]]) -> str:
    return "\n".join([heading, *(f"  {label:14}{text}" for label, text in rows)])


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
    shown = ", ".join(f"{entry:.4g}" for entry in array.flat[:6]) + ", ..." * (array.size > 6)
    return f"[{shown}]" if array.ndim else shown
