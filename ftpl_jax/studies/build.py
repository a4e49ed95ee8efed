"""Turns a study's description into a problem and learners."""

import contextlib
import runpy
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ftpl_jax import catalog
from ftpl_jax.domains import Ball, Box, Simplex
from ftpl_jax.learners import FTL, FTPL, OFTPL, Learner
from ftpl_jax.oracles import BranchAndBound, Degraded, Grid, Linear, MultiStart, Oracle, textbook
from ftpl_jax.problem import Problem
from ftpl_jax.studies.schema import LearnerSpec, OracleSpec, ProblemSpec
from ftpl_jax.studies.tables import read_columns

_DOMAINS: dict[str, Callable[..., Any]] = {"box": Box, "ball": Ball, "simplex": Simplex}
_ORACLES: dict[str, Callable[..., Oracle]] = {
    "multistart": MultiStart,
    "textbook": textbook,
    "grid": Grid,
    "linear": Linear,
    "branch-and-bound": BranchAndBound,
    "degraded": Degraded,
}
_PERTURBED: dict[str, Callable[..., Learner]] = {"ftpl": FTPL, "oftpl": OFTPL}


def build_problem(spec: ProblemSpec, folder: Path) -> Problem:
    """`folder` is the study file's, which its paths are relative to."""
    if spec.name is not None:
        if spec.name not in catalog.PROBLEMS:
            raise ValueError(
                f"problem.name: {spec.name!r} is not in the catalogue ({', '.join(catalog.PROBLEMS)})"
            )
        return catalog.PROBLEMS[spec.name]()
    assert spec.loss is not None and spec.domain is not None and spec.data is not None
    with _blame("problem.domain"):
        domain = _DOMAINS[spec.domain.kind](**spec.domain.model_dump(exclude={"kind"}))
    data = read_columns(folder / spec.data.file, spec.data.columns, spec.data.decimal, spec.data.encoding)
    with _blame("problem.loss"):
        loss = _load_function(spec.loss, folder)
    return Problem(loss, domain, data, rounds=spec.rounds, lipschitz=spec.lipschitz)


def build_learners(label: str, spec: LearnerSpec) -> dict[str, Learner]:
    """One learner per value of the sweep, by the name that its result gets."""
    with _blame(f"learners.{label}"):
        options = {} if spec.oracle is None else {"oracle": build_oracle(spec.oracle)}
        if spec.kind == "ftl":
            return {label: FTL(**options)}
        return {
            label if len(spec.eta) == 1 else f"{label}, eta={eta}": _PERTURBED[spec.kind](
                None if eta == "theory" else eta, resample=spec.resample, **options
            )
            for eta in spec.eta
        }


def build_oracle(spec: OracleSpec) -> Oracle:
    return _ORACLES[spec.kind](**spec.model_dump(exclude={"kind"}))


def _load_function(reference: str, folder: Path) -> Any:
    file, _, name = reference.rpartition(":")
    if not file:
        raise ValueError(f'write it as "file.py:function", not {reference!r}')
    path = (folder / file).resolve()
    if not path.is_file():
        raise ValueError(f"{path} does not exist")
    sys.path.append(str(path.parent))  # so that it can import the files beside it
    try:
        names = runpy.run_path(str(path))
    except Exception as error:
        raise ValueError(f"{file} failed when run: {type(error).__name__}: {error}") from error
    if name not in names:
        raise ValueError(f"{file} defines no {name!r}")
    return names[name]


@contextlib.contextmanager
def _blame(place: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{place}: {error}") from error
