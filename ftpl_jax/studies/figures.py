"""A study's figures. Each shows few enough cells to be read, and says how many it left out."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ftpl_jax.results import plots
from ftpl_jax.results.bounds import Curves, worth_drawing
from ftpl_jax.results.result import plot_measure
from ftpl_jax.studies.findings import (
    grouped,
    horizon_series,
    horizon_settings,
    name_without,
    problem_name,
    regret_of,
)
from ftpl_jax.studies.records import GameRecord, Record, ResultRecord

_MOST_PANELS = 6
_MOST_LINES = 10
_MOST_BOUNDED = 6
_MOST_INSIDE = 5  # legend entries that fit among the curves
_LEGEND_CHARACTERS = 84  # in a line of a legend below the curves
_WIDTH = 6.4
_HEIGHT = 4.0


def rendered(figure: Figure, form: str) -> bytes:
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        if form == "svg":  # the browser draws the text, and has more fonts
            warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer := io.BytesIO(), format=form, dpi=150)
    return buffer.getvalue()


def overview(records: Sequence[Record]) -> Figure:
    """The study's main plot."""
    return _OVERVIEWS[type(records[0])](records)


def _gaps(records: Sequence[Record]) -> Figure:
    ax = _axes()
    shown = records[:_MOST_LINES]
    for record in shown:
        record.outcome.plot(ax, label=record.stamp.name)
    return _titled(ax, _count(len(shown), len(records)))


def _regret_panels(records: Sequence[Record]) -> Figure:
    panels = _panels(records)
    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(_WIDTH * columns, _HEIGHT * rows), layout="constrained")
    for number, (title, group) in enumerate(panels.items(), 1):
        _curves(title, group, figure.add_subplot(rows, columns, number))
    return figure


def curves(records: Sequence[Record]) -> Iterator[Figure]:
    for title, group in _panels(records).items():
        yield _curves(title, group, _axes())


def measures(records: Sequence[Record]) -> Iterator[Figure]:
    for title, group in _panels(records).items():
        results = {_own_name(record): record.outcome for record in _fewer(group)}
        for name in dict.fromkeys(name for result in results.values() for name in result.measures):
            yield _titled(plot_measure(results, name, _axes()), title, _count(len(results), len(group)))


def bounds(records: Sequence[Record]) -> Iterator[Figure]:
    """Each learner's best cell, with the bounds that apply to it."""
    for title, group in _panels(records).items():
        bests = [
            min(own, key=regret_of) for own in grouped(group, lambda record: record.stamp.label).values()
        ]
        for record in [record for record in bests if _drawn_bounds(record)][:_MOST_BOUNDED]:
            result = record.outcome
            ax = plots.regret_curves({_own_name(record): (result.checkpoints, result.curve)}, _axes(), False)
            plots.bound_curves(_drawn_bounds(record), result.checkpoints, ax, False)
            yield _titled(ax, title)


def distributions(records: Sequence[Record]) -> Iterator[Figure]:
    for title, group in _panels(records).items():
        ax = plots.axes(_axes())
        shown = _fewer(group)
        for height, record in enumerate(shown):
            levels = record.outcome.quantiles()
            colour = plots.COLOURS[height % len(plots.COLOURS)]
            ax.hlines([height, height], levels[[0, 1]], levels[[4, 3]], colour, linewidths=[1.5, 9])
            ax.plot(levels[2], height, "o", color="white", markeredgecolor="black")
        ax.set_yticks(range(len(shown)), [_wrapped(_own_name(record), 28) for record in shown])
        ax.set(xlabel="final regret of single seeds", ylim=(len(shown) - 0.5, -0.5))
        yield _titled(ax, title, _count(len(shown), len(group)))


def against_settings(records: Sequence[Record]) -> Iterator[Figure]:
    horizons = horizon_settings(records) if horizon_series(records) else []
    for setting in dict.fromkeys(name for record in records for name in record.stamp.swept):
        series, note = _series(records, setting)
        points = {
            name: [(record.stamp.swept[setting], record.outcome.regret) for record in group]
            for name, group in list(series.items())[:_MOST_LINES]
        }
        ax = plots.estimates_against(setting, points, _axes())
        if setting in horizons and all(regret_of(record) > 0 for record in records):
            ax.set(xscale="log", yscale="log")
        yield _titled(ax, note, _count(len(points), len(series)))


def strategies(records: Sequence[Record]) -> Iterator[Figure]:
    for record in records[-_MOST_PANELS:]:
        yield _titled(record.outcome.plot_strategies(_axes()), record.stamp.name)


def _series(records: Sequence[Record], setting: str) -> tuple[dict[str, list[Record]], str]:
    """A line for each value of the other settings; if those are too many, for each learner at its best."""
    having = [record for record in records if setting in record.stamp.swept]
    series = grouped(having, lambda record: name_without(record, setting))

    def line(record: Record) -> str:
        own = record.stamp.swept.keys() - record.stamp.shared
        return name_without(record, setting, *own)

    if len(series) <= _MOST_LINES or len(lines := grouped(having, line)) == len(series):
        return series, ""
    return {
        name: [min(same, key=regret_of) for same in grouped(group, lambda r: r.stamp.swept[setting]).values()]
        for name, group in lines.items()
    }, "each learner at the best of its other settings"


def _panels(records: Sequence[Record]) -> dict[str, list[Record]]:
    """The cells by problem. Of several horizons the longest stands for all."""
    if horizon_series(records):
        longest = max(record.outcome.rounds for record in records)
        records = [record for record in records if record.outcome.rounds == longest]
    groups = list(grouped(records, problem_name).items())
    chosen = np.linspace(0, len(groups) - 1, min(len(groups), _MOST_PANELS)).round().astype(int)
    return dict(groups[index] for index in chosen)


def _curves(title: str, group: list[Record], ax: Axes) -> Figure:
    shown = _fewer(group)
    plots.regret_curves({_own_name(r): (r.outcome.checkpoints, r.outcome.curve) for r in shown}, ax, False)
    return _titled(ax, title, _count(len(shown), len(group)))


def _fewer(group: list[Record]) -> list[Record]:
    """Each learner's best cell, then each one's second best, and so on."""
    learners = grouped(sorted(group, key=regret_of), lambda record: record.stamp.label).values()
    ranks = {record: rank for own in learners for rank, record in enumerate(own)}
    kept = set(sorted(group, key=ranks.__getitem__)[:_MOST_LINES])
    return [record for record in group if record in kept]


def _drawn_bounds(record: Record) -> Curves:
    result = record.outcome
    try:
        return worth_drawing(result.bounds(), result.settings, result.checkpoints)
    except ValueError:
        return {}


def _own_name(record: Record) -> str:
    return name_without(record, *record.stamp.shared)


def _count(shown: int, whole: int) -> str:
    return f"{shown} of {whole:,} shown" if shown < whole else ""


def _axes() -> Axes:
    return Figure(figsize=(_WIDTH, _HEIGHT), layout="constrained").subplots()


def _titled(ax: Axes, *parts: str) -> Figure:
    ax.set_title(_wrapped("; ".join(filter(None, parts)), 70), fontsize="medium")
    labels = ax.get_legend_handles_labels()[1]
    if len(labels) > _MOST_INSIDE and (columns := _LEGEND_CHARACTERS // (max(map(len, labels)) + 8)):
        below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.18), "ncols": columns}
        ax.legend(frameon=False, fontsize="small", **below)
    elif legend := ax.get_legend():
        legend.set_in_layout(False)  # a long label must not squeeze the axes away
    assert isinstance(ax.figure, Figure)
    return ax.figure


def _wrapped(text: str, width: int) -> str:
    return plots.literal(textwrap.fill(text, width))


_OVERVIEWS = {ResultRecord: _regret_panels, GameRecord: _gaps}
