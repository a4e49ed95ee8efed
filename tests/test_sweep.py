"""Grids of settings."""

from functools import partial

import jax
import numpy as np
import pytest

import ftpl_jax as fj

sweep = partial(fj.sweep, seeds=2, progress=False)


def tilted(x, z, context):
    return context["slope"] * (x @ z)


def constant(rounds=4):
    return fj.Problem(tilted, fj.Box(0, 1), np.ones((rounds, 1)), context={"slope": 1.0})


def descents_regret(eta, slope, rounds=4):
    return slope * np.maximum(0.5 - eta * slope * np.arange(rounds), 0).sum()


def test_each_cell_has_its_own_settings_and_new_numbers_compile_nothing(caplog):
    sweep(constant(), fj.OGD(), eta=[0.3])
    with jax.log_compiles():
        results = sweep(constant(), fj.OGD(), {"eta": np.array([0.05, 0.1]), "context.slope": [1.0, 2.0]})
    assert "XLA compilation" not in caplog.text
    table = results.to_pandas()
    assert len(table) == 4
    assert list(table["regret"]) == pytest.approx(
        list(map(descents_regret, table["eta"], table["context.slope"], strict=True))
    )
    assert results.where(**{"context.slope": 2}).best == "eta=0.1, context.slope=2"


@pytest.mark.slow
def test_functions_take_settings_by_name():
    results = sweep(constant, lambda rounds: fj.OGD(0.1 / rounds), rounds=[4, 8])
    expected = [descents_regret(0.1 / rounds, 1, rounds) for rounds in (4, 8)]
    assert [result.regret.mean for result in results.values()] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({}, "give the settings"),
        ({"eta": 0.1}, "list of values"),
        ({"rate": [0.1]}, "'rate' is not a field"),
        ({"context.tilt": [0.1]}, "no 'tilt'"),
        ({"eta": [0.1, -1]}, "eta"),
    ],
)
def test_a_wrong_setting_is_named(grid, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        sweep(constant(), fj.OGD(), grid)
