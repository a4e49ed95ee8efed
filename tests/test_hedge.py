"""Hedge's draws against its density, integrated in NumPy."""

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp, softmax

import ftpl_jax as fj
from bench import learner_families as families
from ftpl_jax.catalog.places import well_problem
from tests.helpers import assert_near, simulate
from tests.stepping import LINEAR, played

RNG = np.random.default_rng(0)
EXPERTS = RNG.uniform(size=(20, 5))
JITTER = RNG.normal(0, 0.03, (32, 3))


def before_each_round(losses):
    return np.cumsum(losses, 0) - losses


def hedge_loss(losses, eta, log_volumes=0):
    """The expected total loss, given every round's loss at weighted points."""
    return np.sum(softmax(log_volumes - eta * before_each_round(losses), 1) * losses)


def wells_at(points, centres, width):
    return -np.exp(-0.5 * ((points - centres) ** 2).sum(-1) / width**2)


def assert_total(losses, truth):
    assert_near(fj.Estimate.of(losses.sum(1)), truth, slack=2e-3 * abs(truth))


@pytest.mark.parametrize(
    "learner", [fj.Hedge(1.5), fj.FTPL(1.5, noise=fj.noise.Gumbel())], ids=["Hedge", "Gumbel"]
)
def test_on_a_finite_set_each_action_has_its_exponential_weight(learner):
    actions, _ = played(fj.Problem(LINEAR, fj.Finite(np.eye(5)), EXPERTS), learner, 4096)
    chances = softmax(-1.5 * before_each_round(EXPERTS), 1)
    assert (np.abs(actions.mean(0) - chances) <= 4 * np.sqrt(chances * (1 - chances) / 4096) + 3e-4).all()


@pytest.mark.parametrize(
    ("dim", "seeds"),
    [(2, 1024), pytest.param(1, 256, marks=pytest.mark.slow), pytest.param(32, 256, marks=pytest.mark.extra)],
)
def test_linear_losses_on_a_box_follow_the_closed_form(dim, seeds):
    slopes = np.random.default_rng(dim).normal(0.2, 1, (32, dim))
    for eta in (0.2, 1.0):
        actions, _ = played(fj.Problem(LINEAR, fj.Box(-1, 1, dim), slopes), fj.Hedge(eta), seeds)
        pulls = eta * before_each_round(slopes)[1:]
        assert_total((actions * slopes).sum(2), np.sum((1 / pulls - 1 / np.tanh(pulls)) * slopes[1:]))


@pytest.mark.slow
def test_the_chain_follows_a_change_of_the_leading_basin_in_three_dimensions():
    centres = np.repeat([[-0.5, -0.5, 0.4], [0.5, 0.4, -0.5]], [11, 21], 0) + JITTER
    line = (np.arange(48) + 0.5) / 24 - 1
    across, along, up = np.exp(-12.5 * (line - centres.T[..., None]) ** 2)
    losses = -np.einsum("ti,tj,tk->tijk", across, along, up).reshape(32, -1)
    for eta in (0.5, 2.0):
        actions, _ = played(well_problem(centres, 0.2), fj.Hedge(eta), 256)
        assert_total(wells_at(actions, centres, 0.2), hedge_loss(losses, eta))


@pytest.mark.extra
def test_the_chain_finds_narrow_wells_in_eight_dimensions():
    second, width, eta = np.arange(48) >= 18, 0.1, 2.0
    centres = np.where(second[:, None], 0.4, -0.4) * np.ones(8)
    # The wells lie apart and inside the box, so space splits into thin shells around each, and a flat rest.
    radii = (np.arange(600) + 0.5) / 1000
    shells = np.log(2e-3) + 4 * np.log(np.pi) - gammaln(4) + 7 * np.log(radii)
    rest = np.log(2**8 - 2 * np.exp(logsumexp(shells)))
    depths = -np.exp(-0.5 * (radii / width) ** 2)
    losses = np.c_[np.outer(~second, depths), np.outer(second, depths), np.zeros(48)]
    actions, _ = played(well_problem(centres, width), fj.Hedge(eta), 256)
    assert_total(wells_at(actions, centres, width), hedge_loss(losses, eta, np.r_[shells, shells, rest]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "domain",
    [pytest.param(fj.Ball(1.0, dim=6), marks=pytest.mark.extra), fj.Simplex(6)],
    ids=["ball", "simplex"],
)
def test_the_chain_keeps_the_density_on_a_ball_and_a_simplex(domain):
    slopes, line = -np.outer(np.ones(32), np.eye(6)[2]), (np.arange(4000) + 0.5) / 4000
    if isinstance(domain, fj.Ball):
        line, volumes = 2 * line - 1, (1 - (2 * line - 1) ** 2) ** 2.5
    else:
        volumes = (1 - line) ** 4
    actions, _ = played(fj.Problem(LINEAR, domain, slopes), fj.Hedge(0.7), 256)
    assert_total((actions * slopes).sum(2), hedge_loss(np.outer(slopes[:, 2], line), 0.7, np.log(volumes)))


@pytest.mark.slow
def test_the_chain_mixes_along_a_narrow_slanted_valley():
    def squared_error(x, row):
        return (row @ x) ** 2

    # The first rounds fix a Gaussian well inside the box, 10 times longer than wide.
    slant = np.linalg.qr(np.random.default_rng(0).normal(size=(4, 4)))[0]
    rows = np.vstack([np.diag([40, 40, 40, 4]) @ slant, np.random.default_rng(1).normal(size=(28, 4))])
    actions, _ = played(fj.Problem(squared_error, fj.Box(-1, 1, dim=4), rows), fj.Hedge(1.0), 256)
    truth = sum(rows[t] @ np.linalg.solve(2 * rows[:t].T @ rows[:t], rows[t]) for t in range(4, 32))
    assert_total(((actions * rows).sum(2) ** 2)[:, 4:], truth)


def assert_holds(result, truth, share):
    assert result.regret.low <= truth <= result.regret.high
    assert result.regret.half_width < share * truth


def test_the_sum_follows_a_density_narrower_than_any_grids_cell():
    case = families.hedge_slopes(np.random.default_rng(0), rounds=300)
    result = simulate(case.problem, fj.Hedge(30.0), 256)
    assert_holds(result, case.truth(30.0), 0.002)
    assert_near(fj.Estimate.of(result.regrets), case.truth(30.0))


@pytest.mark.slow
def test_the_sum_meets_a_tolerance_between_jumps():
    case = families.hedge_prices(np.random.default_rng(0))
    result = simulate(case.problem, fj.Hedge(20.0), tolerance=1e-3)
    assert_holds(result, case.truth(20.0), 0.002)
    assert result.total_loss.half_width <= 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("number", [0, *(pytest.param(number, marks=pytest.mark.extra) for number in (1, 2))])
def test_cells_on_the_edge_of_a_jump_do_not_bias_the_sum(number):
    case = families.hedge_windows(np.random.default_rng(number))
    assert_holds(simulate(case.problem, fj.Hedge(40.0), 2), case.truth(40.0), 0.005)


def test_given_points_are_summed_exactly_at_any_rate():
    slopes, rates = EXPERTS[:, :1], 2 / np.sqrt(np.arange(1, 21))[:, None]
    learner = fj.Hedge(lambda t: 2 / t**0.5, points=5)
    total = simulate(fj.Problem(LINEAR, fj.Box(0, 1), slopes), learner, 2).total_loss
    assert total.low <= hedge_loss(slopes * np.linspace(0.1, 0.9, 5), rates) <= total.high
    assert total.half_width < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(("eta", "sampler"), [(0.5, "grid"), (300.0, "chain")])
def test_with_own_sequences_a_grid_serves_only_while_it_is_fine_enough(eta, sampler):
    case = families.hedge_own_slopes(np.random.default_rng(0))
    result = simulate(case.problem, fj.Hedge(eta), 256)
    assert sampler in result.settings["sampler"]
    assert_near(result.regret, case.truth(eta))


@pytest.mark.slow
def test_the_chain_crosses_between_a_thousand_basins(tmp_path):
    case = families.hedge_wells(np.random.default_rng(0), dim=10)
    result = simulate(case.problem, fj.Hedge(3.0), 256)
    assert_holds(result, case.truth(3.0), 0.05)
    result.save(tmp_path / "hedge.nc")
    assert fj.load(tmp_path / "hedge.nc").regret == result.regret


def test_bad_settings_are_named():
    setting = fj.Problem(LINEAR, fj.Box(-1, 1, dim=8), np.ones((2, 8))).setting
    with pytest.raises(ValueError, match="too large"):
        fj.Hedge(1.0, points=64).init(setting, None)
    with pytest.raises(ValueError, match="needs a Finite set"):
        fj.FTPL(1.0, noise=fj.noise.Gumbel(), resample=False).init(setting, None)
