"""The HTML report: one file, with no script and nothing to fetch."""

import base64
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from ftpl_jax._core.files import refuse_to_replace, write_bytes
from ftpl_jax.studies import figures, findings
from ftpl_jax.studies.folder import REPORT, Folder
from ftpl_jax.studies.records import GameRecord, Record, ResultRecord, Table


class Section(NamedTuple):
    title: str
    explanation: str
    table: Table | None = None
    figures: Iterable[Figure] = ()


def write_report(folder: Folder) -> Path:
    if not folder.has_report:
        refuse_to_replace([folder.path / REPORT], "is not a study's report", "move or rename it")
    sections = [Section("Missing cells", "Run the study again to go on.", findings.gaps_in(folder))]
    records = folder.records
    if records:
        sections += _SECTIONS[type(records[0])](records)
        explanation = "Of the run that finished each cell, with compilation and the shared comparator."
        sections.append(Section("Timings", explanation, findings.timings(records)))
    drawn = [(section, list(map(_embedded, section.figures))) for section in sections]
    filled = [(section, images) for section, images in drawn if images or len(section.table or ()) > 1]
    source = (Path(__file__).parent / "report.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    write_bytes(folder.path / REPORT, template.render(study=folder.manifest, sections=filled).encode())
    return folder.path / REPORT


def _of_results(records: Sequence[Record]) -> list[Section]:
    return [
        Section(
            "Regret", "Expected cumulative regret against the best fixed action.", records[0].table(records)
        ),
        Section("Curves", "The bands are 95% intervals of the mean.", figures=figures.curves(records)),
        Section(
            "Measures", "Each one's expected sum over the rounds so far.", figures=figures.measures(records)
        ),
        Section(
            "Bounds",
            "Each learner's best cell beside the bounds that apply to it, on logarithmic axes.",
            figures=figures.bounds(records),
        ),
        Section(
            "Exponents",
            "The power of T that the final regret grows as, fitted over the swept horizons.",
            findings.exponents(records),
        ),
        Section(
            "Slopes",
            "Of log regret against log t, from T / 8 to T. A rate tuned for T does not suit earlier rounds, "
            "so sweep rounds to measure an exponent.",
            findings.slopes(records),
        ),
        Section(
            "Settings",
            "The final regret against each swept setting.",
            figures=figures.against_settings(records),
        ),
        Section(
            "Distribution",
            "The median, the middle half and the middle 90% of the sampled seeds.",
            figures=figures.distributions(records),
        ),
        Section(
            "Paired differences",
            "Each cell against the least regret on its problem, paired wherever they share random numbers. "
            "The intervals do not allow for the least having been picked afterwards.",
            findings.differences(records),
        ),
        Section(
            "Oracle audit", "What a stronger search found in a sample of solves.", findings.audits(records)
        ),
    ]


def _of_games(records: Sequence[Record]) -> list[Section]:
    return [
        Section("Value", "The value found is off the game's by at most the gap.", records[0].table(records)),
        Section("Duality gap", "Of the mixtures of the plays so far.", figures=[figures.overview(records)]),
        Section("Strategies", "x minimises, and y maximises.", figures=figures.strategies(records)),
    ]


_SECTIONS = {ResultRecord: _of_results, GameRecord: _of_games}


def _embedded(figure: Figure) -> tuple[str, str]:
    """The picture's address, and words for those who cannot see it."""
    ax = figure.axes[0]
    words = f"{ax.get_ylabel() or 'cells'} against {ax.get_xlabel()}. {ax.get_title()}"
    return "data:image/svg+xml;base64," + base64.b64encode(figures.rendered(figure, "svg")).decode(), words
