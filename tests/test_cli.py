"""The commands, from a study file to its folder."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import xarray

import ftpl_jax as fj
from ftpl_jax.cli import main
from ftpl_jax.runtime import trial_store
from ftpl_jax.runtime.chunk_store import Work
from ftpl_jax.studies.plan import load_plan
from tests.helpers import linear, simulate
from tests.studies import SLOPES, STUDY, Workplace


def test_a_study_gives_the_numbers_of_the_python_api(tmp_path, capsys):
    place = Workplace(tmp_path, STUDY.replace("learners.perturbed", 'learners."=perturbed/.."'))
    assert place.run() == 0
    rows, exact = place.rows(), fj.oracles.Linear()
    assert [(row["learner"], row["eta"]) for row in rows] == [
        ("'=perturbed/..", eta) for eta in ("2.0", "0.5")
    ]
    problem = fj.Problem(linear, fj.Box(-1, 1, dim=2), SLOPES, lipschitz=1)
    for row in rows:
        expected = simulate(problem, fj.FTPL(float(row["eta"]), oracle=exact), 1000, comparator=exact).regret
        np.testing.assert_allclose(
            [float(row[name]) for name in ("regret", "stderr", "low", "high")], expected
        )
        stored = fj.load(place.out / row["file"])
        assert stored.regret == expected
        assert stored.settings["study"]["text"] == place.file.read_text()
        assert xarray.load_dataset(place.out / row["file"])["loss"].sizes["seed"] == 1000
    assert fj.load(place.out).to_pandas()["regret"].tolist() == [float(row["regret"]) for row in rows]
    assert (place.out / "regret.png").read_bytes().startswith(b"\x89PNG")

    capsys.readouterr()
    for shown in (place.out, place.out / row["file"]):
        assert main(["show", str(shown)]) == 0
        assert str(expected) in capsys.readouterr().out


def test_a_faulty_study_writes_nothing(tmp_path, capsys):
    place = Workplace(tmp_path, STUDY.replace("[2, 0.5]", "[2, -1]"))
    assert place.run() == 1
    assert (
        capsys.readouterr().err == "ftpl-jax: learners.perturbed: eta must be positive and finite, got -1\n"
    )
    assert not place.out.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run nothing", "facility"),
        ("run facility --process 0", "give all of --coordinator"),
        ("show nothing", "not the output of a study"),
        ("report nothing", "not the output of a study"),
    ],
)
def test_a_wrong_command_is_explained(capsys, arguments, message):
    assert main(arguments.split()) == 1
    assert message in capsys.readouterr().err


def test_a_missing_library_is_one_line(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ftpl_jax.training.table", None)
    assert main(["hints"]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_init_writes_a_study_and_replaces_none(tmp_path):
    assert main(["init", str(tmp_path)]) == 0
    study = tmp_path / "study.toml"
    assert len(load_plan(study).cells) == 3
    study.write_text(
        re.sub(r"(?m)^# (?=tolerance|noise|oracle|\[learners|kind|guess)", "", study.read_text())
    )
    assert main(["init", str(tmp_path)]) == 1
    assert len(load_plan(study).cells) == 7


def test_list_shows_names_with_their_keys(capsys):
    assert main(["list"]) == 0
    listed = capsys.readouterr().out
    assert all(f"  {name} " in listed for name in [*fj.catalog.PROBLEMS, *fj.catalog.GAMES, "optimistic-ogd"])
    assert re.search(r"grid +points=65", listed)


def test_a_dry_run_counts_cells_and_writes_nothing(tmp_path, capsys):
    place = Workplace(tmp_path, STUDY.replace("1000", "1_000_000"))
    assert place.run("--dry-run") == 0
    printed = capsys.readouterr().out
    assert re.search(r"perturbed, eta=0.5 +12 +1,000,000 +to do", printed)
    assert re.search(r"2 to do\nmemory +about [\d.]+ [MG]B.*\ntime +about \d+:\d\d:\d\d", printed)
    assert not place.out.exists()


def test_a_trial_scales_its_sample_up_to_the_whole(monkeypatch):
    clock = [0]

    def compute(first, count, device):
        clock[0] += count
        return {"rows": np.arange(count)}

    monkeypatch.setattr(trial_store.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr("ftpl_jax.runtime.chunk_store.in_parallel", lambda jobs: (job(None) for job in jobs))
    store = trial_store.TrialStore()
    (rows,) = store.gather([Work("seeds", 100_005, 10, compute)])
    assert (len(rows["rows"]), clock[0] < 10_000) == (100_005, True)
    assert clock[0] + store.skipped == pytest.approx(100_005)


@pytest.mark.parametrize("own", [False, True])
def test_the_command_starts_without_jax_and_sets_its_cache(tmp_path, own):
    script = (
        "import os, sys; from ftpl_jax.cli import main; main();"
        "print(os.environ['JAX_COMPILATION_CACHE_DIR'], {'jax', 'numpy', 'pydantic'} & set(sys.modules))"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "XDG_"))}
    environment |= {"HOME": str(tmp_path)} | ({"JAX_COMPILATION_CACHE_DIR": "own"} if own else {})
    printed = subprocess.check_output(
        [sys.executable, "-c", script, "init", tmp_path], env=environment, text=True
    )
    cache, imported = printed.splitlines()[-1].rsplit(" ", 1)
    assert imported == "set()"
    assert cache == "own" if own else cache.startswith(str(tmp_path))


@pytest.mark.slow
def test_a_game_gives_its_value_and_strategies(tmp_path, capsys):
    place = Workplace(tmp_path, 'key = [3]\ncomparator = "grid"\ngame = { name = "corners", rounds = 512 }')
    assert place.run() == 0
    (row,), solution = place.rows(), fj.catalog.corners(512).solve(key=3, comparator=fj.oracles.Grid())
    assert (float(row["value"]), float(row["gap"])) == (solution.value, solution.gap)
    assert abs(solution.value + 1) <= solution.gap < 0.2
    assert [float(row["gap"]) for row in place.rows("gap.csv")] == solution.gaps.tolist()
    x = [(row["weight"], row["coordinate_1"]) for row in place.rows("strategies.csv") if row["player"] == "x"]
    assert np.array(x, float).prod(1).sum() == pytest.approx(solution.x_strategy.mean[0], abs=1e-6)

    stored = (place.out / row["file"]).stat().st_mtime_ns
    assert main(["report", str(place.out)]) == 0
    place.edit("[3]", "[3, 4]")
    assert place.run() == 0
    assert (place.rows()[0], (place.out / row["file"]).stat().st_mtime_ns) == (row, stored)
    assert "game, key=4" in (place.out / "report.html").read_text()
    place.edit("corners", "half-pure")
    assert place.run() == 1
    assert "differs in its loss" in capsys.readouterr().err
