"""Self-play against known values and linear programs."""

import functools

import jax
import jax.numpy as jnp
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.optimize import linprog

import ftpl_jax as fj
from ftpl_jax.games.players import _BestCandidate

GRID = fj.oracles.Grid(1025)
PAYOFFS = {
    "corners": lambda x, y: (x - 0.2) * (y + 0.4) + y**2 - 2 * x**2,
    "half-pure": lambda x, y: 5 * x * y - 2 * y**2 - 2 * x**2 * y - x,
    "distance": lambda x, y: abs(x - y) * (1 - abs(x - y)),
}


@functools.cache
def solved(name):
    return fj.catalog.GAMES[name](rounds=1000).solve(comparator=GRID)


def matrix_value(table):
    """The value for a row player who minimises."""
    rows, columns = table.shape
    limits, total = np.c_[table.T, -np.ones(columns)], [[1] * rows + [0]]
    bounds = [(0, 1)] * rows + [(None, None)]
    return linprog(np.eye(rows + 1)[-1], limits, np.zeros(columns), total, [1], bounds).fun


@pytest.mark.parametrize("name", PAYOFFS)
def test_the_games_reach_their_values_and_the_gap_is_the_mean_regret(name):
    game, solution, payoff = fj.catalog.GAMES[name](), solved(name), PAYOFFS[name]
    line = np.linspace(game.x_domain.low[0], 1, 1025)
    assert matrix_value(payoff(line[::8, None], line[::8])) == pytest.approx(game.value, abs=2e-4)
    assert abs(solution.value - game.value) <= solution.gap + 1e-6 < 0.02
    (xs, x_weights), (ys, y_weights) = solution.x_strategy, solution.y_strategy
    assert solution.value == pytest.approx(x_weights @ payoff(xs, ys.T) @ y_weights, abs=1e-5)
    gap = (x_weights @ payoff(xs, line)).max() - (payoff(line[:, None], ys.T) @ y_weights).min()
    assert solution.gap == pytest.approx(gap, abs=1e-5)
    assert sum(solution.regrets) / 1000 == pytest.approx(gap, abs=1e-5)


def test_the_mixed_strategies_are_the_equilibria():
    def at_top(strategy):
        return strategy.weights[strategy.actions[:, 0] == 1].sum()

    assert at_top(solved("corners").x_strategy) == pytest.approx(0.6, abs=0.01)
    assert at_top(solved("corners").y_strategy) == pytest.approx(0.3, abs=0.01)
    assert at_top(solved("half-pure").x_strategy) == pytest.approx(0.78, abs=0.01)
    assert solved("half-pure").y_strategy.mean[0] == pytest.approx(0.2, abs=0.02)
    places, weights = solved("distance").x_strategy
    assert np.abs(np.cumsum(weights) - places[:, 0]).max() < 0.05


def test_the_curve_and_the_strategies_are_drawn():
    matplotlib.use("agg")
    solution = solved("corners")
    np.testing.assert_array_equal(solution.plot().lines[0].get_ydata(), solution.gaps)
    assert sum(bar.get_height() for bar in solution.plot_strategies().patches) == pytest.approx(2)
    planar = fj.games.Strategy({"a": np.eye(3)}, np.ones(3) / 3)
    other = fj.games.Solution(**vars(solution) | {"x_strategy": planar})
    assert other.plot_strategies().collections[0].get_offsets().tolist() == [[1, 0], [0, 1], [0, 0]]
    plt.close("all")


def test_each_players_regret_is_that_of_its_own_plays():
    payoff, line, game = PAYOFFS["half-pure"], np.linspace(-1, 1, 1025), fj.catalog.half_pure(rounds=40)
    plays, x, y = [], 0.0, 0.0
    for _ in range(40):
        plays.append((x, y))
        x, y = np.clip([x - 0.02 * (5 * y - 4 * x * y - 1), y + 0.05 * (5 * x - 4 * y - 2 * x**2)], -1, 1)
    xs, ys = np.transpose(plays)
    total = payoff(xs, ys).sum()
    truth = total - payoff(line[:, None], ys).sum(1).min(), payoff(xs[:, None], line).sum(0).max() - total
    solution = game.solve(x_learner=fj.OGD(0.02), y_learner=fj.OGD(0.05), comparator=GRID)
    np.testing.assert_allclose(solution.regrets, truth, atol=1e-3)


@pytest.mark.slow
def test_a_table_without_gradients_reaches_the_linear_programs_value():
    table = np.random.default_rng(0).normal(size=(5, 7))

    def payoff(row, column):
        return jnp.asarray(table)[row.astype(int), column.astype(int)]

    solution = fj.games.solve(payoff, fj.Finite(np.arange(5)), fj.Finite(np.arange(7)), rounds=500)
    assert solution.proved[0] - 1e-6 <= matrix_value(table) <= solution.proved[1] + 1e-6
    assert solution.gap < 0.03


def with_terrible_actions(rows=(), column=None):
    """Rock, paper, scissors at uneven stakes, with more rows for x and one more column for y."""
    table = np.array([[0, 1, -2], [-1, 0, 1], [2, -1, 0], *rows], float)
    return table if column is None else np.c_[table, column]


@pytest.mark.parametrize(
    ("table", "keys"),
    [
        pytest.param(
            with_terrible_actions([[1e4, 3e4, 2e3], [1e8] * 3]), 2, id="two-scales", marks=pytest.mark.slow
        ),
        pytest.param(with_terrible_actions([[1e4] * 3]), 4, id="row", marks=pytest.mark.extra),
        pytest.param(with_terrible_actions(column=[-1e4] * 3), 4, id="column", marks=pytest.mark.extra),
        pytest.param(
            with_terrible_actions([[1e4, 3e4, 2e3]], [-1e8, -3e7, -2e8, 5]),
            4,
            id="both",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_terrible_actions_do_not_spoil_the_gap(table, keys):
    rows, columns = (fj.Finite(np.eye(size)) for size in table.shape)
    game = fj.games.Game(lambda x, y: x @ table @ y, rows, columns, rounds=512)
    for key in range(keys):
        solution = game.solve(key=key)
        mu = solution.x_strategy.mean
        nu = solution.y_strategy.mean
        gap = (mu @ table).max() - (table @ nu).min()
        assert gap < 0.03  # without those actions it is about 0.01
        assert solution.gap == pytest.approx(gap, abs=1e-5)
        assert sum(solution.regrets) / 512 == pytest.approx(gap, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("end", "wall"),
    [(1.2, lambda u: 1e4 * u), (2, lambda u: 1e8 * u**2), (1.002, lambda u: 1e7 * u)],
    ids=["straight", "curved", "too-thin-to-sample"],
)
def test_a_steep_wall_does_not_spoil_the_gap(end, wall):
    def payoff(x, y):
        return PAYOFFS["distance"](x[0], y[0]) + wall(jnp.maximum(x[0] - 1, 0))

    for key in range(3):
        solution = fj.games.solve(payoff, fj.Box(0, end), fj.Box(0, 1), key=key, comparator=GRID)
        assert abs(solution.value - 1 / 6) <= solution.gap < 0.002


class Patient(fj.FTL):
    """Counts the last round three more times, and says so."""

    extra_terms = 3

    def act(self, state, past, key):
        for _ in range(3):
            past = past.plus(past.terms.latest)
        return super().act(state, past, key)


@pytest.mark.slow
def test_a_player_has_the_room_that_its_learner_asks_for():
    learner = Patient(oracle=fj.oracles.Grid(3))
    solution = fj.catalog.corners(rounds=8).solve(x_learner=learner, y_learner=learner, comparator=GRID)
    assert solution.lowers[-1] <= -1 <= solution.uppers[-1]


def test_the_default_player_has_no_action_when_its_past_is_nan():
    problem = fj.Problem(lambda x, z: x[0] * z, fj.Box(0, 1), data=[1.0])
    overfull = fj.History.empty(problem).plus(np.nan)
    assert np.isnan(_BestCandidate().solve(overfull, None, jax.random.key(0)).point).all()


class Astray(fj.Learner):
    def act(self, state, past, key):
        return jnp.full(1, 0.4 * past.rounds), None


def test_bad_input_is_named():
    game = fj.catalog.corners(rounds=8)
    with pytest.raises(ValueError, match="outside the domain in round 4"):
        game.solve(x_learner=fj.OGD(0.1), y_learner=Astray())
    with pytest.raises(ValueError, match="rounds must be at least 1"):
        game.solve(rounds=0)
    with pytest.raises(TypeError, match="y_domain must be"):
        fj.games.solve(game.payoff, game.x_domain, (-1, 1))


@pytest.mark.slow
def test_the_default_search_proves_the_value():
    solution = fj.catalog.half_pure().solve()
    assert -0.49 < solution.proved[0] <= -0.48 <= solution.proved[1] < -0.47
    assert "proved" in str(solution)


@pytest.mark.slow
def test_the_generators_mixture_fits_both_modes():
    game = fj.catalog.gan(rounds=128)
    solution = game.solve(comparator=fj.oracles.Grid(65))
    assert solution.value == pytest.approx(game.value, abs=0.02)
    generators, weights = jax.device_get(solution.x_strategy)
    assert weights[np.abs(generators[:, 0] + 0.5) < 0.25].sum() == pytest.approx(0.6, abs=0.12)
    assert weights[np.abs(generators[:, 0] - 0.5) < 0.25].sum() == pytest.approx(0.4, abs=0.12)
