"""What 0.1.0 stored opens whole. `numbers.json` has the figures that 0.1.0 itself gave."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import ftpl_jax as fj
from ftpl_jax.cli import main
from ftpl_jax.studies.folder import Folder

STORED = Path(__file__).parent / "data" / "0.1.0"
NUMBERS = json.loads((STORED / "numbers.json").read_text())


def assert_has(result, numbers):
    assert result.settings["method"] == numbers["method"]
    assert_allclose(result.regret, numbers["regret"], rtol=1e-12)
    assert_allclose(result.total_loss, numbers["total_loss"], rtol=1e-12)
    assert_allclose(result.curve.mean, numbers["curve"], rtol=1e-12)
    assert_allclose(result.regrets, numbers["regrets"], rtol=1e-12)


@pytest.mark.parametrize("name", NUMBERS["results"])
def test_a_result_of_each_method_opens_and_can_be_saved_again(name, tmp_path):
    result = fj.load(STORED / f"{name}.nc")
    assert_has(result, NUMBERS["results"][name])
    result.save(tmp_path / "again.nc")
    assert_has(fj.load(tmp_path / "again.nc"), NUMBERS["results"][name])


def test_recorded_actions_and_changing_comparators_open():
    result = fj.load(STORED / "seeds.nc")
    assert_allclose([result.switching_regret(), result.dynamic_regret], NUMBERS["switching"], rtol=1e-12)
    assert result.actions[:, -1].tolist() == NUMBERS["last_actions"]
    shapes = {name: part.shape for name, part in fj.load(STORED / "own-sequences.nc").actions.items()}
    assert shapes == {"a": (8, 6, 2), "b": (8, 6)}


def test_a_study_folder_opens():
    results = fj.load(STORED / "study")
    assert list(results) == list(NUMBERS["study"])
    for name, numbers in NUMBERS["study"].items():
        assert_has(results[name], numbers)


def test_a_game_opens():
    (record,) = Folder(STORED / "game").records
    solution, numbers = record.outcome, NUMBERS["game"]
    assert solution.value == numbers["value"]
    assert list(solution.proved) == numbers["proved"]
    assert_allclose(solution.gaps, numbers["gaps"], rtol=1e-12)
    assert_allclose(solution.x_strategy.mean, numbers["x_mean"], rtol=1e-12)


@pytest.mark.parametrize(("name", "shown"), [("study", "1.94 ± 0.14"), ("game", "-0.9925")])
def test_the_commands_read_a_folder(name, shown, tmp_path, capsys):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    assert main(["show", str(folder)]) == 0
    assert shown in capsys.readouterr().out
    assert main(["report", str(folder)]) == 0
    assert shown in (folder / "report.html").read_text("utf-8")


def test_running_a_folder_again_names_the_version_and_changes_nothing(tmp_path, capsys):
    folder = shutil.copytree(STORED / "study", tmp_path / "study")
    assert main(["run", str(folder / "study.toml"), "--out", str(folder)]) == 1
    assert "another version of ftpl_jax, 0.1.0" in capsys.readouterr().err
    for path in (STORED / "study").rglob("*.*"):
        assert (folder / path.relative_to(STORED / "study")).read_bytes() == path.read_bytes()


@pytest.mark.skipif(jax.__version__ != "0.12.2", reason="a checkpoint is known by its version's programs")
def test_a_trainings_checkpoints_are_used(tmp_path):
    folder = shutil.copytree(STORED / "checkpoints", tmp_path / "checkpoints")
    before = {path: path.stat().st_ino for path in folder.iterdir()}
    training = fj.training.train(
        lambda x, y: (x - y) ** 2,
        jax.random.normal,
        [1.0, 2.0, 0.5, 1.5],
        {"sgd": optax.sgd, "adam": optax.adam},
        rates=[0.25],
        steps=4,
        seeds=2,
        held_out=[1.0],
        directory=folder,
    )
    np.testing.assert_array_equal(training.data.loss, NUMBERS["checkpoints"])
    assert {path: path.stat().st_ino for path in folder.iterdir()} == before


def test_a_training_opens():
    training = fj.training.Training.load(STORED / "training.nc")
    np.testing.assert_array_equal(training.data.loss, NUMBERS["training"]["loss"])
    assert_allclose(training.estimate("adam"), NUMBERS["training"]["adam"], rtol=1e-12)


@pytest.mark.parametrize("name", NUMBERS["results"])
def test_a_result_has_the_bounds_that_it_had(name):
    bounds = fj.load(STORED / f"{name}.nc").bounds(lipschitz=2.0)
    assert {label: curve[-1] for label, curve in bounds.items()} == pytest.approx(NUMBERS["bounds"][name])
