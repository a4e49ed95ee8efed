"""Measures from outside the package, with public names only, from the run to a study's summary."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pandas
import pytest
import xarray
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import ftpl_jax as fj
from ftpl_jax.cli import main
from tests.helpers import linear, simulate

SLOPES = np.array([[1.0], [-0.5], [1.0], [-2.0], [0.25], [1.0]])
PROBLEM = fj.Problem(linear, fj.Box(0, 1), SLOPES)
LEARNER = fj.FTPL(1.0, oracle=fj.oracles.Linear())
# FTPL plays 1 when sigma exceeds the sum of the slopes so far.
CHANCES = np.exp(-np.maximum(SLOPES.cumsum() - SLOPES[:, 0], 0))
EXPECTED_SWITCHES = np.r_[0, np.cumsum(CHANCES[1:] * (1 - CHANCES[:-1]) + CHANCES[:-1] * (1 - CHANCES[1:]))]
STUDY = """
seeds = 512
audit = false
[measures]
"=changes" = { kind = "mine.py:Switches", cost = 1.0 }
[problem]
loss = "mine.py:linear"
domain = { low = 0, high = 1 }
data = [[1.0], [-0.5], [1.0], [-2.0], [0.25], [1.0]]
[learners.perturbed]
kind = "ftpl"
eta = 1.0
oracle = "linear"
"""


class Switches(fj.measures.Measure):
    cost: float

    def init(self, setting):
        return setting.domain.centre

    def step(self, last, played):
        return played.action, self.cost * ((played.t > 0) & (played.action != last).any())


def assert_covers(curve, truth):
    assert (np.abs(curve.mean - truth) <= 4 * curve.stderr + 1e-6).all()


@pytest.fixture(scope="module")
def result():
    parts = fj.measures.Custom(lambda x, z, info: {"top": x[0], "noise": info.sigma[0]})
    measures = {"wechsel/ü": Switches(1.0), "regret": fj.measures.Movement(), "of": parts}
    return simulate(PROBLEM, LEARNER, 4096, measures=measures, audit=False)


def test_each_measure_is_a_curve_that_holds_its_closed_form(result):
    assert list(result.measures) == ["wechsel/ü", "regret", "of.top", "of.noise"]
    truths = EXPECTED_SWITCHES, EXPECTED_SWITCHES, CHANCES.cumsum(), np.arange(1, 7)
    for curve, truth in zip(result.measures.values(), truths, strict=True):
        assert_covers(curve, truth)
        assert 0 < curve.last.half_width < 0.1
    assert_array_equal(result.losses, simulate(PROBLEM, LEARNER, 4096, audit=False).losses)


def test_measures_are_stored_printed_tabled_and_drawn(result, tmp_path):
    result.save(tmp_path / "one.nc")
    fj.Comparison({"a": result}).save(tmp_path / "many.nc")
    many = fj.load(tmp_path / "many.nc")
    for loaded in (fj.load(tmp_path / "one.nc"), many["a"]):
        assert list(loaded.measures) == list(result.measures)
        assert_array_equal(list(loaded.measures.values()), list(result.measures.values()))
    top = result.measures["of.top"]
    with xarray.open_dataset(tmp_path / "one.nc") as stored:
        assert_array_equal(stored.measure_high.sel(measure="of.top"), top.high)
    assert str(top.last) in str(result)
    assert str(top.last) in str(many)
    for frame in (result.to_pandas(), many.to_pandas()):
        last = frame.iloc[-1]
        assert last["of.top_low"] == top.last.low
        assert last["regret"] == result.regret.mean
        assert last["measure_regret"] == result.measures["regret"].last.mean
    assert_array_equal(many.plot(Figure().subplots(), measure="of.top").lines[0].get_ydata(), top.mean)
    with pytest.raises(KeyError, match="'top' is not among the measures"):
        result.plot(measure="top")


def test_a_measure_reaches_a_studys_summary_and_report_and_a_change_to_it_is_seen(tmp_path, capsys):
    code = "import ftpl_jax as fj\n" + inspect.getsource(linear) + inspect.getsource(Switches)
    (tmp_path / "mine.py").write_text(code)
    (tmp_path / "study.toml").write_text(STUDY)
    run = ["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out"), "--quiet"]
    assert main(run) == 0
    curve = fj.load(tmp_path / "out")["perturbed"].measures["=changes"]
    assert_covers(curve, EXPECTED_SWITCHES)
    assert str(curve.last) in capsys.readouterr().out
    row = pandas.read_csv(tmp_path / "out" / "summary.csv").iloc[0]
    assert_allclose(row[["'=changes", "'=changes_low"]].astype(float), [curve.last.mean, curve.last.low])
    assert main(["report", str(tmp_path / "out")]) == 0
    assert "expected =changes" in (tmp_path / "out" / "report.html").read_text("utf-8")

    (tmp_path / "mine.py").write_text(code.replace("t > 0", "t > 1"))
    assert main(run) == 1
    assert "differs in its measures" in capsys.readouterr().err


def test_one_path_is_measured_and_a_changed_global_is_seen():
    unit = [1.0]
    measures = {
        "height": fj.measures.Custom(lambda x, z, info: unit[0] * x[0]),
        "path": fj.measures.Movement(),
    }
    path = np.array([0.5, 0.25, 0.375, 0.125, 0.625, 0.5625])
    for unit[0] in (1.0, 3.0):
        curves = simulate(PROBLEM, fj.OGD(0.25), 4, measures=measures).measures
        assert_allclose(curves["height"].mean, unit[0] * path.cumsum())
    assert_allclose(curves["path"].last[::2], np.abs(np.diff(path)).sum(), atol=1e-6)


def test_the_interval_leaves_room_for_what_no_seed_met():
    class RarelyHigh(fj.Learner):
        def act(self, state, past, key):
            is_high = jax.random.uniform(key, (1,)) < 1e-3
            return is_high.astype(float), is_high[0]

    overrun = fj.measures.Custom(lambda x, z, info: x[0] > 0.5)
    reported = fj.measures.Custom(lambda x, z, info: info)
    result = simulate(PROBLEM, RarelyHigh(), 16, measures={"overrun": overrun, "reported": reported})
    for total in result.totals.values():
        assert total.mean == 0
        assert 6e-3 < total.high < 0.2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*still misses minima")
def test_the_interval_allows_for_the_default_oracles_misses():
    """A needle that no search of the learner's meets, but the audit's larger pool does."""

    def needle(x, depth):
        return jnp.sum(x**2) / 100 - depth * (jnp.abs(x - 0.7).max() < 0.08)

    problem = fj.Problem(
        needle, fj.Box(-1, 1, dim=3), adversary=fj.adversaries.IID(jax.random.uniform), rounds=6
    )
    inside = fj.measures.Custom(lambda x, z, info: jnp.abs(x - 0.7).max() < 0.08)
    total = simulate(problem, fj.FTPL(1e4), 64, measures={"inside": inside}).measures["inside"].last
    assert total.low <= 5 + 1e-4
    assert total.high >= 5 - 1e-4


@pytest.mark.slow
def test_hedges_law_keeps_the_measures_of_its_seeds():
    experts = fj.Problem(linear, fj.Finite([[0.0], [1.0]]), SLOPES)
    top = fj.measures.Custom(lambda x, z, info: x[0])
    result = simulate(experts, fj.Hedge(1.0), measures={"top": top}, switches=1)
    assert result.settings["method"] == "law"
    assert_covers(result.measures["top"], np.cumsum(1 / (1 + np.exp(SLOPES.cumsum() - SLOPES[:, 0]))))
    assert fj.Comparison({"a": result}).to_pandas().dynamic_regret.item() == result.dynamic_regret.mean


def custom(function):
    return {"mine": fj.measures.Custom(function)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measures": [fj.measures.Movement()]}, "measures must be an instance of Mapping"),
        ({"measures": {"mine": fj.measures.Movement}}, "the measure 'mine' must be an instance of Measure"),
        ({"measures": {"": fj.measures.Movement()}}, "name must be printable"),
        ({"measures": {"dynamic_regret": fj.measures.Movement()}}, "another name"),
        ({"measures": custom(lambda x, z, info: x)}, "the measure 'mine' must return a scalar"),
        ({"measures": custom(lambda x, z, info: float(x[0]))}, "the measure 'mine' is not traceable"),
        ({"measures": custom(lambda x, z, info: jnp.log(z[0]))}, "'mine' is NaN or infinite by round 2"),
        ({"measures": custom(lambda *_: {"a": 0}) | {"mine.a": Switches(1.0)}}, "two measures give a curve"),
        (
            {"measures": {"mine": Switches(1.0)}, "method": "sobol"},
            'cannot take measures.*use method="seeds"',
        ),
    ],
)
def test_a_wrong_measure_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        simulate(PROBLEM, LEARNER, 2, **options)
