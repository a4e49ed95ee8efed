"""`ftpl-jax run`, from a study file to its folder."""

import csv

import numpy as np
import pytest

import ftpl_jax as fj
from ftpl_jax.cli import main
from ftpl_jax.studies.build import build_learners, build_problem
from ftpl_jax.studies.schema import bundled_studies, read_study
from tests.helpers import CENTRES, simulate, wells_problem

STUDY = """
seeds = 4

[problem]
loss = "losses.py:well"
domain = { low = -1, high = 1, dim = 2 }
data = { file = "customers.csv", columns = ["x", "y"] }

[learners."=perturbed/.."]
kind = "ftpl"
eta = [2, 0.5]
"""


@pytest.fixture
def run(tmp_path, capsys):
    (tmp_path / "losses.py").write_text("from tests.helpers import well\n")
    np.savetxt(tmp_path / "customers.csv", CENTRES, delimiter=",", header="x,y", comments="")

    def run(study, *flags):
        (tmp_path / "study.toml").write_text(study)
        status = main(
            ["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out"), "--quiet", *flags]
        )
        return status, capsys.readouterr().err

    return run


def summary(folder):
    with (folder / "summary.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_study_gives_the_numbers_of_the_python_api_and_overwrites_no_other(run, tmp_path):
    assert run(STUDY) == (0, "")
    rows = summary(tmp_path / "out")
    assert [(row["learner"], row["eta"]) for row in rows] == [
        ("'=perturbed/..", "2.0"),
        ("'=perturbed/..", "0.5"),
    ]
    for row in rows:
        expected = simulate(wells_problem(), fj.FTPL(float(row["eta"])), 4, audit=True).regret
        np.testing.assert_allclose(
            [float(row[name]) for name in ("regret", "stderr", "low", "high")], expected
        )
        assert fj.load(tmp_path / "out" / row["file"]).regret == expected
    assert (tmp_path / "out" / "regret.png").read_bytes().startswith(b"\x89PNG")

    assert run(STUDY) == (0, "")
    np.savetxt(tmp_path / "customers.csv", -CENTRES, delimiter=",", header="x,y", comments="")
    status, error = run(STUDY)
    assert status == 1
    assert "--overwrite" in error
    assert summary(tmp_path / "out") == rows
    assert run(STUDY, "--overwrite") == (0, "")
    assert summary(tmp_path / "out") != rows


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seed", "seed: unknown key"),
        ("seeds = 4", "seeds = ", "not valid TOML"),
        ("[2, 0.5]", "[2, -1]", "eta must be positive"),
        ('"ftpl"', '"ftl"', "takes no eta"),
        ("low = -1", "low = 3", "problem.domain: the box is empty"),
        ("low = -1", "lo = -1", "problem.domain"),
        (":well", ":wall", "defines no 'wall'"),
        ("losses.py", "gone.py", "gone.py does not exist"),
        ("customers.csv", "gone.csv", "gone.csv does not exist"),
        ("dim = 2", "dim = 3", "x = float32[3], z = float32[2]"),
    ],
)
def test_a_faulty_study_is_explained_and_writes_nothing(run, tmp_path, old, new, message):
    status, error = run(STUDY.replace(old, new))
    assert status == 1
    assert message in error
    assert not (tmp_path / "out").exists()


def test_an_unknown_study_lists_the_bundled_ones(capsys):
    assert main(["run", "nothing"]) == 1
    assert "engel, facility" in capsys.readouterr().err


@pytest.mark.parametrize("path", bundled_studies().values(), ids=bundled_studies())
def test_bundled_studies_have_the_comparator_of_a_fine_grid(path):
    study = read_study(path)
    problem = build_problem(study.problem, path.parent)
    learners = [
        learner for label, spec in study.learners.items() for learner in build_learners(label, spec).values()
    ]
    result = simulate(problem, learners[-1], 4)
    x, y = np.meshgrid(*np.linspace(problem.domain.low, problem.domain.high, 401).T)
    table = 0
    for a, b in problem.adversary.data:
        if path.stem == "engel":
            table += 1 - np.maximum(1 - 25 * (b - x - y * a) ** 2, 0) ** 3
        else:
            table -= np.exp(-12.5 * ((x - a) ** 2 + (y - b) ** 2))
    assert table.min() - 0.02 < result.comparator.value < table.min() + 1e-4
