"""Grid, Linear, Degraded, warm starts, traces and the oracle benchmark."""

import csv

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ftpl_jax as fj
from ftpl_jax.cli import main
from tests.helpers import CENTRES, history_of, linear, squared, wells_problem

KEY = jax.random.key(0)
SIGMAS = np.random.default_rng(0).exponential(2, (50, 2)).astype(np.float32)


def solve_all(oracle, past):
    return jax.vmap(oracle.solve, (None, 0, 0))(past, SIGMAS, jax.random.split(KEY, 50))


def test_grid_returns_the_best_grid_point():
    grid = np.stack(np.meshgrid(*2 * [np.linspace(-1, 1, 9)]), -1).reshape(-1, 2)
    table = -np.exp(-12.5 * ((grid[:, None] - CENTRES) ** 2).sum(-1)).sum(1) - SIGMAS @ grid.T
    np.testing.assert_allclose(
        solve_all(fj.oracles.Grid(9), history_of(wells_problem())).point, grid[table.argmin(1)]
    )
    with pytest.raises(ValueError, match="too large"):
        fj.minimize(jnp.sum, fj.Box(0, 1, dim=9), fj.oracles.Grid())


def test_linear_is_the_closed_form_on_a_ball():
    found = solve_all(fj.oracles.Linear(), history_of(fj.Problem(linear, fj.Ball(2, dim=2), CENTRES)))
    np.testing.assert_allclose(found.value, -2 * np.linalg.norm(SIGMAS - CENTRES.sum(0), axis=1), rtol=1e-5)


def test_degraded_uses_its_allowance_and_no_more():
    past = history_of(fj.Problem(linear, fj.Box(-1, 1, dim=2), 5 + CENTRES))
    found = solve_all(fj.oracles.Degraded(0.5, 0.1, fj.oracles.Linear()), past)
    slopes = (5 + CENTRES).sum(0) - SIGMAS
    gaps, allowed = (slopes * found.point).sum(1) + np.abs(slopes).sum(1), 0.5 + 0.1 * SIGMAS.sum(1)
    assert (gaps <= allowed + 1e-3).all()
    assert (gaps >= 0.98 * allowed).all()


def test_the_loss_table_has_both_oracles():
    table = fj.oracles.LossTable(lambda x, y: jnp.abs(x["at"] - y), fj.Finite({"at": [0.0, 1.0, 5.0]}))
    assert table.value({"at": 1.0}, 4.0) == 3
    assert table.optimize(jnp.array([0.0, 1.2, 6.0]), jnp.array([0.3, 0.3, 0.4])) == {"at": 1}


def test_a_warm_start_goes_on_from_the_last_action():
    problem = fj.Problem(squared, fj.Box(0, 1), np.ones(3))
    learner = fj.FTL(oracle=fj.oracles.MultiStart(1, 1, polish=0, screen=False, warm=True, step_size=0.5))
    state, past, played = learner.init(problem.setting, KEY), fj.History.empty(problem), []
    for z in np.ones(3):
        action, _ = learner.act(state, past, KEY)
        state, past = learner.update(state, action, problem.round_loss(z)), past.add(z)
        played.append(action[0])
    np.testing.assert_allclose(played, [0.5, 0.75, 0.75 + 0.25 * 2 / 3], rtol=1e-6)


def test_traces_show_each_step():
    box = fj.Box(-1, 1, dim=2)
    fixed = fj.oracles.trace(lambda x: x @ x, box, fj.oracles.textbook(3, 4, 0.5))
    np.testing.assert_allclose(fixed.points, fixed.points[0] * 0.5 ** np.arange(5)[:, None, None], atol=1e-7)
    chosen = fj.oracles.trace(lambda x: x @ x, box, fj.oracles.MultiStart(3, 6, screen=False))
    np.testing.assert_allclose(chosen.values, (chosen.points**2).sum(-1), atol=1e-6)
    assert chosen.values[-1].max() < 1e-8 < chosen.values[0].min()


@pytest.mark.slow
def test_the_command_scores_oracles_on_the_same_objectives(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'seeds = 8\nproblem.name = "facility"\n'
        'learners.coarse = { kind = "ftpl", eta = 0.3, oracle = { kind = "grid", points = 3 } }\n'
        'learners.fine = { kind = "ftpl", oracle = { kind = "grid", points = 81 } }\n'
    )
    command = ["oracles", str(tmp_path / "mine.toml"), "--out", str(tmp_path), "--quiet"]
    assert main(command) == 0
    with (tmp_path / "oracles.csv").open() as file:
        coarse, fine = csv.DictReader(file)
    # A grid of spacing h misses by at most d h^2 / 8 times the curvature, which is at most 25 a round.
    assert 0 < float(fine["worst_gap"]) < 2 * 0.025**2 / 8 * 25 * 256 < float(coarse["mean_gap"])
    assert float(fine["high"]) < float(coarse["low"])
    assert (tmp_path / "oracles-mine.png").stat().st_size > 0
    assert main(command) == 1
