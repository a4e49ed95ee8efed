"""`ftpl-jax oracles`: the oracle benchmark on a study's problem, or on the catalogue."""

import csv
from collections.abc import Iterator
from pathlib import Path

import jax

from ftpl_jax import catalog
from ftpl_jax.oracles import Grid, MultiStart, Oracle
from ftpl_jax.problem import Problem
from ftpl_jax.results.oracle_benchmark import OracleBenchmark, benchmark_oracles
from ftpl_jax.studies import output
from ftpl_jax.studies.build import build_oracle, build_problem
from ftpl_jax.studies.schema import locate, read_study

_TABLE = "oracles.csv"
_SUITE_RATE = 0.3


def run_oracle_study(
    name: str | None, folder: Path, overwrite: bool, progress: bool
) -> Iterator[tuple[str, OracleBenchmark]]:
    """Yield each problem's benchmark once its rows and its plot are written."""
    if (folder / _TABLE).exists() and not overwrite:
        raise FileExistsError(f"{folder / _TABLE} exists; choose another --out, or pass --overwrite")
    rows = []
    for title, benchmark in _on_catalogue(progress) if name is None else [_on_study(locate(name), progress)]:
        for oracle, (seconds, mean_gap, worst_gap, regret) in benchmark.scores.items():
            rows.append([*map(output.as_text, (title, oracle)), seconds, mean_gap, worst_gap, *regret])
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / _TABLE).open("w", newline="", encoding="utf-8") as file:
            header = "problem oracle seconds_per_solve mean_gap worst_gap regret stderr low high"
            csv.writer(file).writerows([header.split(), *rows])
        output.draw(folder / f"oracles-{title}.png", benchmark.plot)
        yield title, benchmark


def _on_catalogue(progress: bool) -> Iterator[tuple[str, OracleBenchmark]]:
    for title, build in catalog.PROBLEMS.items():
        problem = build()
        yield title, benchmark_oracles(problem, _standard_oracles(problem), _SUITE_RATE, progress=progress)


def _on_study(path: Path, progress: bool) -> tuple[str, OracleBenchmark]:
    """The study's own oracles, if it names any, at the first rate that it gives."""
    study = read_study(path)
    rates = [eta for spec in study.learners.values() for eta in spec.eta if eta != "theory"]
    with jax.enable_x64(study.precision == "float64"):
        problem = build_problem(study.problem, path.parent)
        named = {label: build_oracle(spec.oracle) for label, spec in study.learners.items() if spec.oracle}
        oracles, eta = named or _standard_oracles(problem), rates[0] if rates else None
        return path.stem, benchmark_oracles(
            problem, oracles, eta, seeds=study.seeds, key=study.key, progress=progress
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
