"""Results, comparisons and sweeps, saved and opened again."""

import dataclasses

import jax.numpy as jnp
import numpy as np
import pytest
import xarray

import ftpl_jax as fj
from tests.helpers import linear, simulate
from tests.test_released_files import STORED

PROBLEM = fj.Problem(linear, fj.Box(-1, 1, dim=2), np.random.default_rng(0).normal(size=(6, 2)))
EXACT = fj.oracles.Linear()


@pytest.mark.parametrize("method", ["law", "sobol", "seeds"])
def test_plain_xarray_finds_the_regret_and_its_interval(method, tmp_path):
    result = fj.load(STORED / f"{method}.nc")
    result.save(tmp_path / "a.nc")
    final = xarray.load_dataset(tmp_path / "a.nc").isel(round=-1)
    assert [float(final[name]) for name in ("regret", "stderr", "low", "high")] == list(result.regret)


def test_a_comparison_comes_back_whole(tmp_path):
    stored = {"größe/2": "sobol", "=law": "law", "own": "own-sequences"}
    results = fj.Comparison({name: fj.load(STORED / f"{file}.nc") for name, file in stored.items()})
    results.save(tmp_path / "a.nc")
    loaded = fj.load(tmp_path / "a.nc")
    assert (type(loaded), list(loaded)) == (fj.Comparison, list(stored))
    for name in stored:
        assert loaded[name].to_xarray().identical(results[name].to_xarray())
    assert xarray.load_dataset(tmp_path / "a.nc").regret.sel(learner="=law") == results["=law"].regret.mean


def test_a_sweep_comes_back_with_its_settings(tmp_path):
    grid = {"eta": np.array([0.5, 2]), "noise": [fj.noise.Gaussian()]}
    swept = fj.sweep(PROBLEM, fj.FTPL(oracle=EXACT), grid, 4, comparator=EXACT, audit=False)
    swept.save(tmp_path / "a.nc")
    loaded = fj.load(tmp_path / "a.nc")
    assert list(loaded.to_pandas().eta) == [0.5, 2]
    (chosen,) = loaded.where(eta=2, noise=fj.noise.Gaussian()).values()
    assert chosen.regret == swept["eta=2, noise=Gaussian"].regret


def test_a_learner_may_describe_itself_with_jax_numbers(tmp_path):
    class Described(fj.OGD):
        def describe(self, setting):
            return {"step": jnp.float32(0.5), "more": {"steps": jnp.arange(2), "kind": range(2)}}

    simulate(PROBLEM, Described(0.1), 2, comparator=EXACT).save(tmp_path / "a.nc")
    settings = fj.load(tmp_path / "a.nc").settings
    assert (settings["step"], settings["more"]) == (0.5, {"steps": [0, 1], "kind": "range(0, 2)"})


def test_saving_touches_no_other_file(tmp_path):
    (tmp_path / "a.nc.part").write_text("mine")
    fj.load(STORED / "law.nc").save(tmp_path / "a.nc")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.nc", "a.nc.part"]
    assert (tmp_path / "a.nc.part").read_text() == "mine"


@pytest.mark.slow
def test_an_array_of_over_2_gib_is_saved(tmp_path):
    actions = np.zeros((8, 2**25 + 1, 2), np.float32)
    actions[:, -1] = np.arange(16).reshape(8, 2)
    result = dataclasses.replace(fj.load(STORED / "seeds.nc"), actions=actions)
    result.save(tmp_path / "a.nc")
    loaded = fj.load(tmp_path / "a.nc")
    (tmp_path / "a.nc").unlink()
    assert loaded.regret == result.regret
    assert np.array_equal(loaded.actions, actions)
