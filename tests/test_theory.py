"""The bounds' formulas, the choice of those that apply, and the fit of an exponent."""

import itertools

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize

import ftpl_jax as fj
from ftpl_jax import theory
from ftpl_jax.results.bounds import bounds

MARKS = np.array([10, 40, 100])
SQUARE = {"dim": 2, "geometry": "Box", "widths": 2.0, "slopes": 1.0, "l1_diameter": 4.0, "adaptive": False}
SETTING = fj.Problem(lambda x, z: x @ z, fj.Box(-1, 1, dim=2), np.ones((100, 2)), lipschitz=3).setting
DERIVED, SN = "derived bound", "Suggala and Netrapalli's bound"
EXACT = fj.Audit(np.array([9, 70]), np.array([50, 50]), *np.zeros((2, 4, 2)), np.ones((4, 2)))
FINITE = "bound for a finite set"
LAWS = {
    "Exponential": stats.expon(),
    "Uniform": stats.uniform(),
    "CentredUniform": stats.uniform(-0.5),
    "Laplace": stats.laplace(),
    "Logistic": stats.logistic(),
    "Gaussian": stats.norm(),
}
PAIRS = np.array([a + b for a, b in itertools.combinations(np.eye(8), 2)])


def bounds_of(learner, audit=EXACT, lipschitz=None, **changes):
    settings = {"analysed_as": learner.analysed_as, "lipschitz": 3.0} | SQUARE | learner.describe(SETTING)
    return bounds(settings | changes, MARKS, audit, lipschitz)


def upper(curves):
    return [label for label in curves if not label.startswith("worst case")]


def test_the_tuned_rate_minimises_the_derived_bound_on_a_box_with_unequal_sides():
    widths, slopes, noise = np.array([1, 30, 0.2]), np.array([2, 0.5, 1]), {"density": 0.5, "reach": 0.7}
    best = minimize(
        lambda logs: theory.derived_bound(500, np.exp(logs), widths, slopes, **noise), np.zeros(3)
    )
    np.testing.assert_allclose(theory.tuned_rate(500, widths, slopes, **noise), np.exp(best.x), rtol=1e-3)


def test_on_a_cube_the_tuned_bounds_have_their_closed_forms():
    tuned = theory.derived_bound(200, theory.tuned_rate(200, [2.0] * 4, 3.0), [2] * 4, 3)
    assert tuned == pytest.approx(3 * 2 * 4**1.5 * np.sqrt(400), rel=1e-5)
    assert theory.sn_bound(200, theory.sn_rate(200, 4, 3), 4, 2, 3) / tuned == pytest.approx(
        np.sqrt(250), rel=1e-5
    )


def test_the_per_coordinate_bound_holds_for_the_worst_linear_sequences():
    widths, slopes, cdf = np.array([1, 30]), np.array([2, 0.5]), fj.noise.CentredUniform().cdf
    for eta in ([0.01, 0.3], [0.2, 0.02], theory.tuned_rate(100, widths, slopes, reach=1 / 8)):
        # Linear losses on a box split into a game for each coordinate.
        worst = (widths * slopes) @ [theory.worst_linear_regret(100, rate, cdf) for rate in slopes * eta]
        assert worst <= theory.derived_bound(100, eta, widths, slopes, reach=1 / 8) <= 2.5 * worst


def test_the_worst_linear_regret_is_the_worst_of_all_sequences():
    signs = np.array(list(itertools.product([-1, 1], repeat=9)))
    at_top = np.minimum(1, np.exp(-0.4 * (signs.cumsum(1) - signs)))
    worst = np.max((signs * at_top).sum(1) - np.minimum(signs.sum(1), 0))
    assert theory.worst_linear_regret(9, 0.4, fj.noise.Exponential().cdf) == pytest.approx(worst, rel=1e-6)


@pytest.mark.parametrize("rounds", [1, 2, 7, 100])
def test_the_regret_against_random_signs_is_the_binomial_sum(rounds):
    heads = np.arange(rounds + 1)
    walk = stats.binom.pmf(heads, rounds, 0.5) @ np.abs(2 * heads - rounds)
    assert theory.random_signs_regret(rounds, 3, 2, 5) == pytest.approx(15 * walk)


def test_ftpls_bounds_take_in_the_audit():
    exact = bounds_of(fj.FTPL(0.1))
    curvature = 0.1 * 2**2 * 2 * 3**2
    np.testing.assert_allclose(exact[DERIVED], MARKS * curvature / 2 + 40)
    np.testing.assert_allclose(exact[SN], MARKS * 125 * curvature + 40)
    early_gaps = fj.Audit(**vars(EXACT) | {"gaps": np.tile([0.5, 0], (4, 1))})
    rough = bounds_of(fj.FTPL(0.1), early_gaps)
    np.testing.assert_allclose(
        rough[DERIVED] - exact[DERIVED], MARKS * np.sqrt(curvature * np.array([1, 1, 0.5]))
    )
    alpha, beta = early_gaps.alpha_beta
    np.testing.assert_allclose(rough[SN] - exact[SN], MARKS * (1.05 * (alpha + 20 * beta) + 12 * beta))
    np.testing.assert_allclose(bounds_of(fj.OFTPL(0.1))[DERIVED], MARKS * 4 * curvature / 2 + 40)
    np.testing.assert_allclose(bounds_of(fj.FTPL(0.1, restart=30))[DERIVED] - exact[DERIVED], [0, 40, 120])


def test_hedges_bound_allows_for_its_grid():
    expected = 12**2 * 0.1 * MARKS / 8 + 12 + 20 * np.log(MARKS) + 12 * MARKS / 512
    np.testing.assert_allclose(bounds_of(fj.Hedge(0.1, points=256), None)["Hedge's bound"], expected)
    experts = bounds_of(fj.Hedge(0.1, loss_range=1), None, geometry="Finite", actions=5)
    np.testing.assert_allclose(experts.pop("Hedge's bound"), 0.1 * MARKS / 8 + 10 * np.log(5))
    assert not experts


def test_hedges_bound_needs_no_caveat_where_its_law_was_summed():
    settings = {"analysed_as": "Hedge", "lipschitz": 3.0, "eta": 0.1, "constant_rate": True} | SQUARE
    assert upper(bounds(settings | {"method": "law"}, MARKS, None)) == ["Hedge's bound"]
    assert upper(bounds(settings, MARKS, None)) == ["Hedge's bound, if the sampler is exact"]


def on_members(learner, members, rounds=100):
    """The settings of a run with linear losses on a finite set, with L = 1."""
    domain = fj.Finite(members)
    setting = fj.Problem(lambda x, z: x @ z, domain, np.ones((rounds, domain.dim)), lipschitz=1).setting
    shape = {"geometry": "Finite", "dim": domain.dim, "widths": np.ptp(members, axis=0), "adaptive": False}
    return {"analysed_as": learner.analysed_as, "lipschitz": 1.0} | shape | learner.describe(setting)


def test_experts_get_kalai_and_vempalas_rate_and_its_bound():
    settings = on_members(fj.FTPL(), np.eye(100))
    assert settings["eta"] == pytest.approx(np.sqrt(np.log(100) / 100))
    exact = bounds(settings, MARKS, EXACT)[FINITE]
    assert exact[-1] == pytest.approx(2 * np.sqrt(100 * np.log(100)))
    rough = bounds(settings, MARKS, fj.Audit(**vars(EXACT) | {"gaps": np.full((4, 2), 0.5)}))[FINITE]
    np.testing.assert_allclose(rough - exact, MARKS * np.sqrt(2 * settings["eta"]), rtol=1e-6)
    assert on_members(fj.OFTPL(), np.eye(100))["eta"] == pytest.approx(np.sqrt(np.log(100)))
    optimistic = bounds(on_members(fj.OFTPL(1.0), np.eye(100)), MARKS, EXACT)[FINITE]
    np.testing.assert_allclose(optimistic, 4 * MARKS + np.log(100), rtol=1e-6)


def test_a_result_stored_without_the_geometry_keeps_its_other_bounds():
    settings = on_members(fj.FTPL(), np.eye(100))
    del settings["curvature"], settings["noise_cost"]
    assert upper(bounds(settings, MARKS, EXACT)) == [DERIVED, SN]


def test_a_finite_set_keeps_the_derived_rate_where_that_is_no_worse():
    corners = np.array(list(itertools.product([0, 1], repeat=3)))
    curves = bounds(on_members(fj.FTPL(0.1), corners), MARKS, EXACT)
    np.testing.assert_allclose(curves[FINITE], curves[DERIVED], rtol=1e-6)
    widths = np.array([1, 1000, 1])
    rates = on_members(fj.FTPL(), corners * widths)["eta"]
    np.testing.assert_allclose(rates, theory.tuned_rate(100, widths, 1), rtol=1e-6)


def test_a_law_that_changes_its_draws_does_not_inherit_the_finite_bound():
    class Doubled(fj.noise.Exponential):
        density, reach = 0.5, 2.0

        def quantile(self, levels):
            return 2 * super().quantile(levels)

    assert upper(bounds(on_members(fj.FTPL(noise=Doubled()), np.eye(100)), MARKS, EXACT)) == [DERIVED]


@pytest.mark.parametrize("name", LAWS)
def test_each_upper_tail_matches_quadrature(name):
    noise = getattr(fj.noise, name)()
    law = LAWS[name]
    assert noise.mean == law.mean()
    for share in (0.01, 0.3, 0.7, 1.0):
        draws = law.isf(share * (np.arange(100_000) + 0.5) / 100_000)
        truth = law.pdf(draws).max(), share * np.maximum(draws, 0).mean()
        np.testing.assert_allclose(noise.upper_tail(share), truth, rtol=1e-4)


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("members", [np.eye(8), 3 * PAIRS - 5], ids=["experts", "pairs"])
def test_the_finite_bound_holds_on_hard_sequences_and_is_near_them(members, name):
    rounds = 1000
    settings = on_members(fj.FTPL(noise=getattr(fj.noise, name)()), members, rounds)
    sigmas = LAWS[name].rvs((20_000, 8), random_state=0) / settings["eta"]

    def mean_play(total):
        return members[((total - sigmas) @ members.T).argmin(1)].mean(0)

    # Two halves take turns to lose, so the leader is always wrong. Then one action pulls away.
    turn = np.repeat([1.0, -1.0], 4)
    two_turns = (mean_play(0 * turn) - mean_play(turn)) @ turn
    away = np.where(members[0] > members.min(), -1.0, 1.0)
    stride = 4  # each round's loss stands for the next three, which are a little lower
    falls = stride * np.array([(mean_play(t * away) - members[0]) @ away for t in range(0, 60, stride)])
    regret = (rounds - 60) / 2 * two_turns + falls.sum()
    bound = bounds(settings, np.array([rounds]), EXACT)[FINITE][0]
    assert bound / 2 < regret < bound


def test_gumbel_noise_gives_no_action_when_the_past_is_nan():
    problem = fj.Problem(lambda x, z: x @ z, fj.Finite(np.eye(2)), np.ones((2, 2)))
    learner = fj.FTPL(1.0, noise=fj.noise.Gumbel())
    key = jax.random.key(0)
    past = fj.History.empty(problem).plus(np.full(2, np.nan))
    assert np.isnan(learner.act(learner.init(problem.setting, key), past, key)[0]).all()


def test_no_bound_is_given_whose_conditions_fail():
    assert upper(bounds_of(fj.FTPL(0.1, resample=False))) == [DERIVED, SN]
    assert upper(bounds_of(fj.FTPL(0.1, noise=fj.noise.Gaussian()))) == [DERIVED]
    assert upper(bounds_of(fj.FTPL(0.1), None))[0] == "derived bound, if the oracle is exact"
    assert upper(bounds_of(fj.FTPL(0.1), lipschitz_source="estimated"))[0] == "derived bound, L estimated"
    assert not upper(bounds_of(fj.FTPL(0.1, resample=False), adaptive=True))
    assert not upper(bounds_of(fj.FTPL(0.1, oracle=fj.oracles.Degraded(1.0)), None))
    forecast = fj.guesses.Forecast([[50.0, 50.0]], repeat=True)
    for learner in (fj.FTPL("anytime"), fj.OFTPL(), fj.OFTPL(0.1, forecast), fj.OGD(), fj.FTL()):
        assert not upper(bounds_of(learner))


def test_only_deterministic_learners_get_the_linear_lower_bound():
    np.testing.assert_allclose(bounds_of(fj.OGD())["worst case for a deterministic learner"], 3 * MARKS / 4)
    assert "worst case for a deterministic learner" not in bounds_of(fj.FTPL(0.1))


def test_an_unknown_constant_is_asked_for():
    settings = {"analysed_as": "FTPL"} | SQUARE | fj.FTPL(0.1).describe(SETTING)
    with pytest.raises(ValueError, match="Lipschitz constant"):
        bounds(settings, MARKS, EXACT)
    np.testing.assert_array_equal(
        bounds(settings, MARKS, EXACT, 3)[DERIVED], bounds_of(fj.FTPL(0.1))[DERIVED]
    )


@pytest.mark.parametrize(
    "signs", [[-1, -1, 1, 1], [1, 1, 1, 1], None], ids=["opposed", "alike", "independent"]
)
def test_the_exponents_interval_covers_however_the_errors_are_correlated(signs):
    rng, horizons, fits = np.random.default_rng(0), np.array([100, 400, 1600, 6400]), []
    for _ in range(300):
        errors = rng.normal(size=(30, 4)) if signs is None else rng.normal(size=(30, 1)) * signs
        regrets = [fj.Estimate.of(column) for column in (np.sqrt(horizons) * (1 + 0.3 * errors)).T]
        fits.append(fj.fit_exponent(horizons, regrets))
    assert np.mean([fit.high - fit.low for fit in fits]) < 0.35
    assert sum(fit.low <= 0.5 <= fit.high for fit in fits) >= 300 * 0.95 - 4 * np.sqrt(300 * 0.95 * 0.05)


def test_the_exponents_interval_widens_where_there_is_no_power_law():
    horizons = np.array([100, 400, 1600, 6400])
    regrets = np.sqrt(horizons) + 20
    fit = fj.fit_exponent(horizons, [fj.Estimate(regret, 0, regret, regret) for regret in regrets])
    assert fit.mean == pytest.approx(np.polyfit(np.log(horizons), np.log(regrets), 1)[0])
    local_slopes = np.diff(np.log(regrets)) / np.log(4)
    assert fit.low < local_slopes.min() < local_slopes.max() < fit.high
    assert fj.fit_exponent([1, 2], [fj.Estimate(1, 1, -1, 3), fj.Estimate(2, 0, 2, 2)]).high == np.inf
    with pytest.raises(ValueError, match="regret at T = 2 is -1"):
        fj.fit_exponent([1, 2], [fj.Estimate(1, 0, 1, 1), fj.Estimate(-1, 0, -1, -1)])
