"""Plots draw the numbers that results hold, and results display and export themselves."""

import dataclasses
from xml.etree import ElementTree

import jax
import jax.numpy as jnp
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import ftpl_jax as fj
from ftpl_jax.results.stamps import Stamp
from ftpl_jax.simulation.oracle_benchmark import OracleScore
from ftpl_jax.studies import figures
from ftpl_jax.studies.records import ResultRecord

MARKUP = "<b>&$x_$</b>"
ONE = fj.Result(
    name="one",
    checkpoints=np.array([2, 4]),
    losses=np.array([[1.0, 3.0], [2.0, 5.0], [3.0, 10.0]]),
    best_losses=np.array([0.5, 2.0]),
    best_action=np.array([0.25]),
    settings={},
)
TWO = dataclasses.replace(ONE, name="two", checkpoints=np.array([1, 4]), losses=ONE.losses + 1)
BOTH = fj.Comparison({MARKUP: TWO, "one": ONE})
SWEEP = fj.Sweep(BOTH, {MARKUP: {"eta": 10.0}, "one": {"eta": 0.1}})
BENCHMARK = fj.OracleBenchmark(
    {
        MARKUP: OracleScore(1e-6, 0.5, 1.0, ONE.regret),
        "wasteful": OracleScore(1e-5, 0.7, 1.0, ONE.regret),
        "exact": OracleScore(1e-4, 0.0, 0.0, TWO.regret),
    }
)
STRATEGY = fj.games.Strategy(np.array([[0.0], [1.0]]), np.array([0.25, 0.75]))
SOLUTION = fj.games.Solution(
    0.5, STRATEGY, STRATEGY, np.array([1, 2]), np.array([0, 0.25]), np.array([1, 0.75]), np.full(2, 0.5), None
)


@pytest.fixture(autouse=True)
def _no_windows():
    matplotlib.use("agg")
    yield
    plt.close("all")


def squared(x, z):
    return jnp.sum((x - z) ** 2)


def played(problem, actions, data=None):
    """The result of these actions, `[seeds, rounds, dim]`, under the squared distance."""
    data = problem.adversary.data if data is None else data
    losses = ((actions - data) ** 2).sum(-1).cumsum(1)
    marks, settings = np.arange(1, problem.rounds + 1), {"key": 0, "precision": "float32"}
    return fj.Result("mine", marks, losses, 0.0 * marks, actions[0, 0], settings, actions=actions)


def shown(ax):
    """The dots' places and areas, and the path of the best action."""
    dots = ax.collections[1]
    return dots.get_offsets().data, dots.get_sizes(), ax.lines[0].get_xydata()


LINE = fj.Problem(squared, fj.Box(0, 1), data=np.array([[1.0], [0.0], [0.5], [0.0]]))
ON_LINE = played(LINE, np.array([[0, 0, 1, 0.5]] + 3 * [[0, 1, 1, 0.5]], float)[..., None])
PLANE = fj.Problem(squared, fj.Box([0, 0], [1, 4]), data=np.array([[1.0, 0.0], [0.0, 2.0]]))
ON_PLANE = played(PLANE, np.array([[[0, 4], [1, 3]]] + 3 * [[[0, 4], [0.5, 1]]], float))


@pytest.mark.parametrize(
    "plot",
    [
        dataclasses.replace(ONE, name=MARKUP).plot,
        BOTH.plot,
        lambda ax=None: SWEEP.plot_against("eta", ax),
        BENCHMARK.plot,
        lambda ax=None: SOLUTION.plot(ax, label=MARKUP),
        SOLUTION.plot_strategies,
        lambda ax=None: ON_LINE.plot_landscape(LINE, ax),
    ],
    ids=["result", "comparison", "sweep", "benchmark", "gap", "strategies", "landscape"],
)
def test_a_plot_takes_and_returns_labelled_axes(plot):
    ax = Figure().subplots()
    assert plot(ax) is ax
    assert not plt.get_fignums()
    assert ax.get_xlabel() and ax.get_ylabel()
    ax.figure.draw_without_rendering()  # MARKUP is not valid mathematics
    assert plot().figure is plt.gcf()


def test_curves_differ_in_more_than_colour_across_calls():
    ax = TWO.plot(ONE.plot())
    assert len({line.get_color() for line in ax.lines}) == len({line.get_marker() for line in ax.lines}) == 2
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[1, 2.5], [4, 5]])


def test_the_band_is_the_interval():
    heights = ONE.plot().collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(np.unique(heights), np.sort([*ONE.curve.low, *ONE.curve.high]))


@pytest.mark.parametrize(("shift", "scale"), [(0, "log"), (3, "symlog")])
def test_bounds_hide_no_negative_regret(shift, scale):
    settings = {"learner": "OGD", "domain": "Box", "dim": 1, "widths": 2, "lipschitz": 1, "adaptive": False}
    result = dataclasses.replace(ONE, losses=ONE.losses - shift, settings=settings)
    ax = result.plot(bounds=True)
    assert ax.get_yscale() == scale
    assert ax.get_ylim()[0] <= result.curve.mean.min()
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), [0.5, 1])  # L D T / 8


def study_figure(result):
    stamp = Stamp(0, "one", {}, [], {}, 3, None)
    record = ResultRecord(stamp, result, {})
    (figure,) = figures.bounds([record])
    return figure.axes[0]


@pytest.mark.parametrize(
    "known",
    [{"sampled_range": 1.0}, {"sampled_range": 9.0, "loss_range": 1.0}, {"l1_diameter": 1.0}],
    ids=["sampled", "stated", "old-file"],
)
@pytest.mark.parametrize(
    "plot",
    [lambda r: r.plot(bounds=True), lambda r: fj.Comparison({"one": r}).plot(bounds=True), study_figure],
    ids=["result", "comparison", "study"],
)
def test_no_bound_is_drawn_above_what_the_losses_allow(plot, known):
    ftpl = {"learner": "FTPL", "noise": "Exponential", "density": 1, "reach": 1, "oracle": "Grid"}
    line = {"domain": "Finite", "dim": 1, "widths": 1, "lipschitz": 1, "adaptive": False}
    result = dataclasses.replace(ONE, settings=ftpl | line | {"eta": 0.5, "constant_rate": True} | known)
    derived, looser = result.bounds().values()
    np.testing.assert_allclose(derived, [2.5, 3])
    assert (looser > 100).all()
    ax = plot(result)
    _, drawn = ax.lines
    np.testing.assert_allclose(drawn.get_ydata(), [np.nan, 3])
    assert ax.get_yscale() == "log"
    assert 4 < ax.get_ylim()[1] < 100


def test_a_sweep_is_drawn_in_the_order_of_its_setting():
    ax = SWEEP.plot_against("eta")
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.1, 4], [10, 5]])
    assert ax.get_xscale() == "log"


def test_the_front_leaves_out_a_slower_and_worse_oracle():
    np.testing.assert_allclose(BENCHMARK.plot().lines[0].get_xydata(), [[1e-6, 0.5], [1e-4, 0]])


def test_a_lines_landscape_follows_the_mean_and_shares_out_the_actions():
    places, areas, best = shown(ON_LINE.plot_landscape(LINE))
    np.testing.assert_allclose(best, [[1, 1], [2, 0.5], [3, 0.5], [4, 0.375]])
    np.testing.assert_allclose(places, [[1, 0], [2, 0], [2, 1], [3, 1], [4, 0.5]])
    np.testing.assert_allclose(areas / areas[0], [1, 0.25, 0.75, 1, 1])


def test_a_planes_landscape_has_a_panel_for_each_round():
    axes = Figure().subplots(1, 2)
    assert ON_PLANE.plot_landscape(PLANE, axes, at=[2, 1]) is axes
    (places, areas, best), (first_places, first_areas, first_best) = map(shown, axes)
    np.testing.assert_allclose([*best, *first_best], [[0.5, 1], [1, 0]])
    np.testing.assert_allclose([*places, *first_places], [[0.5, 1], [1, 3], [0, 4]])
    np.testing.assert_allclose(areas / first_areas, [0.75, 0.25])
    # F_2 - min F_2 is 2 |x - (0.5, 1)|^2, and F_1 - min F_1 is |x - (1, 0)|^2.
    assert [ax.collections[0].zmax for ax in axes] == pytest.approx([18.5 / 2, 17])
    legend_dot, (_, label) = axes[0].collections[2], axes[0].get_legend().get_texts()
    assert (legend_dot.get_sizes() / first_areas, label.get_text()) == (0.2, "20% of actions")
    assert [ax.get_title() for ax in ON_PLANE.plot_landscape(PLANE)] == ["round 1", "round 1", "round 2"]


def test_a_landscape_stays_inside_a_ball():
    problem = fj.Problem(squared, fj.Ball(1, dim=2), data=np.array([[2.0, 2.0]]))
    ax = played(problem, np.zeros((1, 1, 2))).plot_landscape(problem, Figure().subplots())
    np.testing.assert_allclose(shown(ax)[2], [[0.5**0.5] * 2], atol=0.03)
    corners = np.concatenate([path.vertices for path in ax.collections[0].get_paths()])
    assert np.linalg.norm(corners, axis=1).max() < 1.03


def test_a_finite_sets_best_action_is_one_of_its_members():
    problem = LINE.replace(domain=fj.Finite([[0.0], [0.5], [1.0]]))
    np.testing.assert_array_equal(shown(ON_LINE.plot_landscape(problem))[2][:, 1], [1, 0.5, 0.5, 0.5])


@pytest.mark.slow
def test_a_stored_run_with_a_sequence_for_each_seed_has_a_mean_landscape(tmp_path):
    problem = fj.Problem(
        lambda x, z: (x["a"] - z) ** 2,
        fj.Box(0, 1, like={"a": 0.0}),
        adversary=fj.adversaries.IID(jax.random.uniform),
        rounds=6,
    )
    options = {"comparator": fj.oracles.Grid(1025), "record_actions": True}
    fj.simulate(problem, fj.OGD(0.1), 4, key=2**40, **options).save(tmp_path / "result.nc")
    result = fj.load(tmp_path / "result.nc")
    best = shown(result.plot_landscape(problem))[2]
    assert best[-1, 1] == pytest.approx(result.best_action["a"].mean(), abs=2e-3)


@pytest.mark.parametrize(
    ("result", "problem", "options", "message"),
    [
        (ONE, LINE, {}, "record_actions=True"),
        (ONE, fj.Problem(squared, fj.Box(0, 1, dim=3), data=np.zeros((4, 3))), {}, "1 or 2 dimensions"),
        (ON_LINE, LINE.replace(adversary=fj.adversaries.Foreseeing()), {}, "adaptive"),
        (ON_LINE, LINE.replace(data=np.full((4, 1), 0.3)), {}, "not the problem"),
        (ON_LINE, LINE.replace(rounds=3), {}, "not the problem"),
        (ON_LINE, LINE, {"at": [1]}, "shows all rounds"),
        (ON_PLANE, PLANE, {"at": [3]}, "from 1 to 2"),
        (ON_PLANE, PLANE, {"at": [0]}, "a round in `at`"),
        (ON_PLANE, PLANE, {"at": [1, 2], "ax": Figure().subplots()}, "2 rounds, and `ax` has 1"),
    ],
)
def test_a_landscape_that_cannot_be_drawn_says_why(result, problem, options, message):
    with pytest.raises(ValueError, match=message):
        result.plot_landscape(problem, **options)
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    ("thing", "text"),
    [
        (dataclasses.replace(ONE, name=MARKUP), MARKUP),
        (BOTH, MARKUP),
        (SWEEP, MARKUP),
        (BENCHMARK, MARKUP),
        (SOLUTION, "0.25 to 0.75"),
    ],
    ids=["result", "comparison", "sweep", "benchmark", "solution"],
)
def test_a_notebook_shows_what_print_does_and_labels_stay_text(thing, text):
    table = ElementTree.fromstring(thing._repr_html_())
    assert {element.tag for element in table.iter()} <= {"table", "caption", "tr", "th", "td"}
    assert text in "".join(table.itertext())
    assert sorted(" ".join(table.itertext()).split()) == sorted(str(thing).split())


def test_a_result_exports_its_curve():
    frame, dataset = ONE.to_pandas(), ONE.to_xarray()
    assert frame["regret"].to_dict() == {2: 1.5, 4: 4}
    np.testing.assert_allclose(frame.loc[4], ONE.regret)
    np.testing.assert_allclose((dataset.loss - dataset.best_loss).mean("seed"), dataset.regret)


def test_a_comparison_exports_in_its_own_order_with_gaps_for_missing_rounds():
    frame, dataset = SWEEP.to_pandas(), BOTH.to_xarray()
    assert frame.index.tolist() == dataset.learner.values.tolist() == [MARKUP, "one"]
    assert frame[["eta", "regret", "total_loss"]].to_numpy().tolist() == [[10, 5, 7], [0.1, 4, 6]]
    np.testing.assert_array_equal(dataset.regret, [[2.5, np.nan, 5], [np.nan, 1.5, 4]])
