"""Estimates, display, plots and stored results."""

import dataclasses
from pathlib import Path

import chex
import numpy as np
import pytest
import xarray
from matplotlib.figure import Figure
from scipy import stats

import ftpl_jax as fj
from ftpl_jax.results import storage
from tests.helpers import wells_problem

RESULT = fj.Result(
    name="mine",
    checkpoints=np.array([2, 4]),
    losses=np.array([[1.0, 3.0], [2.0, 5.0], [3.0, 10.0]]),
    best_losses=np.array([0.5, 2.0]),
    best_action=np.array([0.25, -1.0], np.float32),
    settings={"eta": 0.5},
)

AUDIT = fj.Audit(
    rounds=np.array([0, 1, 2, 3]),
    strides=np.array([1, 1, 1, 1]),
    gaps=np.array([[0, 0, 1.0, 0], [0, 0, 0, 3.0]]),
    shifts=np.array([[0, 0, 20.0, 0], [0, 0, 0, 20.0]]),
    sigma_norms=np.array([[1, 1, 1.0, 1], [1, 1, 1, 3.0]]),
)


def test_an_audit_summarises_its_gaps():
    assert (AUDIT.mean_gap, AUDIT.worst_gap, AUDIT.shift.mean) == (0.5, 3, 20)
    assert AUDIT.alpha_beta == pytest.approx((0, 1))


def test_only_the_default_oracles_shift_enters_the_interval():
    chosen, given = (
        dataclasses.replace(RESULT, audit=AUDIT, settings={"oracle_source": source})
        for source in ("pilot", "given")
    )
    assert given.regret == RESULT.regret
    assert chosen.regret == pytest.approx(RESULT.regret._replace(low=RESULT.regret.low - 20))
    assert chosen.total_loss.low == pytest.approx(RESULT.total_loss.low - 20)
    assert chosen.curve.low[0] == RESULT.curve.low[0]


def test_estimates_are_students_intervals_in_both_conventions():
    interval = stats.ttest_1samp([1, 3, 8], 0).confidence_interval()
    np.testing.assert_allclose(RESULT.regret, [4, stats.sem([1, 3, 8]), *interval])
    np.testing.assert_allclose(RESULT.average_regret, np.array(RESULT.regret) / 4)
    np.testing.assert_allclose(RESULT.curve.mean, [1.5, 4])
    np.testing.assert_array_equal(RESULT.quantiles([0, 0.5, 1]), [1, 3, 8])
    assert RESULT.total_loss.mean == 6


def test_one_seed_claims_no_precision():
    assert fj.Estimate.of(np.array([2.0])) == (2, np.inf, -np.inf, np.inf)


def test_print_shows_the_regret_and_what_it_rests_on():
    for part in (
        "mine: 4 rounds, 3 seeds",
        "4.0 ± 9.0",
        "total loss 2 at [0.25, -1]",
        "0.5, given",
        "not proved",
    ):
        assert part in str(RESULT)


def test_plot_draws_the_curve_and_keeps_labels_as_text():
    figure = Figure()
    ax = dataclasses.replace(RESULT, name=r"_$\oops$").plot(figure.subplots(), average=True)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[2, 0.75], [4, 1]])
    figure.draw_without_rendering()
    assert "oops" in ax.get_legend().get_texts()[0].get_text()


def test_compare_uses_common_random_numbers():
    results = fj.compare(
        wells_problem(), [fj.FTPL(2.0), fj.FTPL(2.0), fj.FTPL(2.1)], 4, progress=False, audit=False
    )
    assert list(results) == ["FTPL 1", "FTPL 2", "FTPL 3"]
    assert results.difference("FTPL 1", "FTPL 2") == (0, 0, 0, 0)
    assert 0 < results.difference("FTPL 1", "FTPL 3").stderr < results["FTPL 1"].regret.stderr
    assert str(results["FTPL 3"].regret) in str(results)
    assert len(results.plot(Figure().subplots()).lines) == 3


def test_a_saved_result_comes_back_whole_and_opens_in_xarray(tmp_path):
    per_seed = dataclasses.replace(
        RESULT,
        name="größe",
        audit=AUDIT,
        settings={"oracle": "mine", "oracle_source": "given"},
        best_losses=RESULT.losses / 3,
        best_action={"b": np.arange(3.0), "w": np.arange(12.0).reshape(3, 2, 2)},
        actions={"b": np.ones((3, 4)), "w": np.zeros((3, 4, 2, 2))},
    )
    for result in (RESULT, per_seed):
        result.save(tmp_path / "result.nc")
        np.testing.assert_equal(
            dataclasses.asdict(fj.load(tmp_path / "result.nc")), dataclasses.asdict(result)
        )
        with xarray.open_dataset(tmp_path / "result.nc") as stored:
            np.testing.assert_allclose((stored.loss - stored.best_loss).sel(round=4), result.regrets)


def test_a_stored_file_of_format_1_still_opens():
    result = fj.load(Path(__file__).parent / "data" / "format-1.nc")
    assert (result.name, result.rounds, result.seeds, result.settings["eta"]) == ("FTPL", 24, 4, 2.0)
    assert result.regret == pytest.approx((3.5526244, 0.0762511, 3.3099595, 3.7954419), abs=1e-6)
    assert result.comparator[1:] == pytest.approx((-5.7312317, -5.7313843))
    chex.assert_shape(
        [result.comparator.point, result.actions, result.audit.gaps], [(2,), (4, 24, 2), (8, 24)]
    )


def test_other_files_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "result.nc"
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", 99)
        RESULT.save(path)
    with pytest.raises(ValueError, match="format 99"):
        fj.load(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="not a whole ftpl_jax result"):
        fj.load(path)
