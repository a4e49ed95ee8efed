"""`ftpl-jax oracles`: the oracle benchmark on a study's problem, or on the catalogue."""

from collections.abc import Iterator
from pathlib import Path

from ftpl_jax import catalog
from ftpl_jax._core.files import refuse_to_replace, remove_abandoned_drafts
from ftpl_jax.learners import FTPL
from ftpl_jax.oracles import Grid, MultiStart, Oracle
from ftpl_jax.problems.problem import Problem
from ftpl_jax.results.export import draw, write_csv
from ftpl_jax.results.stamps import cell_name
from ftpl_jax.simulation.oracle_benchmark import OracleBenchmark, benchmark_oracles
from ftpl_jax.studies.cells import SimulationCell
from ftpl_jax.studies.library import locate
from ftpl_jax.studies.plan import load_plan

_TABLE = "oracles.csv"
_COLUMNS = (
    "problem",
    "oracle",
    "seconds_per_solve",
    "mean_gap",
    "worst_gap",
    "regret",
    "stderr",
    "low",
    "high",
)
_SUITE = ("engel", "facility", "ripples")
_SUITE_RATE = 0.3


def run_oracle_study(
    name: str | None, folder: Path, overwrite: bool, progress: bool
) -> Iterator[tuple[str, OracleBenchmark]]:
    """Yield each problem's benchmark once its rows and its plot are written."""
    plots = {
        title: folder / f"oracles-{title}.png" for title in (_SUITE if name is None else [locate(name).stem])
    }
    if not overwrite:
        refuse_to_replace([folder / _TABLE, *plots.values()])
    remove_abandoned_drafts(folder)
    rows = []
    for title, benchmark in _on_catalogue(progress) if name is None else [_on_study(locate(name), progress)]:
        for oracle, (seconds, mean_gap, worst_gap, regret) in benchmark.scores.items():
            rows.append(
                dict(zip(_COLUMNS, (title, oracle, seconds, mean_gap, worst_gap, *regret), strict=True))
            )
        folder.mkdir(parents=True, exist_ok=True)
        write_csv(folder / _TABLE, rows)
        draw(plots[title], benchmark.plot)
        yield title, benchmark


def _on_catalogue(progress: bool) -> Iterator[tuple[str, OracleBenchmark]]:
    for title in _SUITE:
        problem = catalog.PROBLEMS[title]()
        yield title, benchmark_oracles(problem, _standard_oracles(problem), _SUITE_RATE, progress=progress)


def _on_study(path: Path, progress: bool) -> tuple[str, OracleBenchmark]:
    """The study's own oracles, if it names any, on its first problem and at the first rate that it gives."""
    plan = load_plan(path)
    cells = [cell for cell in plan.cells if isinstance(cell, SimulationCell)]
    if not cells:
        raise ValueError(f"{path} is a game, and oracles are benchmarked on a [problem]")
    first = cells[0]
    named = {}
    for cell in cells:
        if oracle := getattr(cell.learner, "oracle", None):
            own = {name: value for name, value in cell.swept.items() if name.split(".")[0] == "oracle"}
            named[cell_name(cell.label, own)] = oracle
    rates = [cell.learner.eta for cell in cells if isinstance(cell.learner, FTPL)]
    eta = next((rate for rate in rates if isinstance(rate, float)), None)
    oracles = named or _standard_oracles(first.problem)
    seeds = first.options.least_seeds
    with first.in_precision():
        return path.stem, benchmark_oracles(
            first.problem, oracles, eta, seeds=seeds, key=first.options.key, progress=progress
        )


def _standard_oracles(problem: Problem) -> dict[str, Oracle]:
    oracles: dict[str, Oracle] = {
        "2 random starts, 4 steps": MultiStart(2, 4, polish=0, screen=False),
        "2 random starts, 20 steps": MultiStart(2, 20, polish=0, screen=False),
        "8 screened starts, 2 steps": MultiStart(steps=2, polish=2),
        "default, least effort": MultiStart(),
        "default, 4 passes": MultiStart(passes=4),
    }
    if problem.domain.dim <= 3:
        points = round(2 ** (12 / problem.domain.dim))
        oracles[f"grid of {points} a side"] = Grid(points)
    return oracles
