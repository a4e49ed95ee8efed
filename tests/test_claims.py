"""The field's main claims, at small size. The bundled studies show them at full size."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ftpl_jax as fj
from tests.helpers import assert_near
from tests.stepping import LINEAR, linear_regrets, played

LINE, GRID = np.linspace(-1, 1, 801), fj.oracles.Grid(65)


def tent_regrets(rounds, learner, seeds):
    actions, peaks = played(fj.catalog.tents(rounds), learner, seeds)
    losses = np.maximum(0.5 - np.abs(actions - peaks), 0).sum((1, 2))
    return losses - np.array([np.maximum(0.5 - np.abs(LINE - own), 0).sum(0).min() for own in peaks])


def well_regret(problem, learner, seeds):
    actions, centres = played(problem, learner, seeds)
    least = -np.exp(-12.5 * (LINE - centres[0]) ** 2).sum(0).max()
    return fj.Estimate.of(-np.exp(-12.5 * (actions - centres) ** 2).sum((1, 2)) - least)


@pytest.mark.parametrize(
    "learner",
    [fj.FTL(oracle=GRID), fj.OGD(), fj.FTRL(oracle=GRID), fj.FTRL(linearised=True), fj.OMD()],
    ids=["FTL", "OGD", "FTRL", "linearised FTRL", "OMD"],
)
def test_deterministic_learners_have_linear_regret_against_the_foreseeing_adversary(learner):
    assert tent_regrets(256, learner, 1)[0] >= fj.theory.deterministic_lower_bound(256, diameter=2) == 64


@pytest.mark.slow
def test_ftpls_regret_grows_as_a_square_root_against_the_foreseeing_adversary():
    horizons = [64, 128, 256, 512]
    regrets = [fj.Estimate.of(tent_regrets(rounds, fj.FTPL(oracle=GRID), 64)) for rounds in horizons]
    exponent = fj.fit_exponent(horizons, regrets)
    assert_near(exponent, 0.5, slack=0.05)
    assert exponent.high < 0.8


@pytest.mark.parametrize("optimistic", [False, True], ids=["FTPL", "OFTPL"])
def test_regret_is_below_the_bounds_on_a_sequence_that_comes_close_to_them(optimistic):
    slopes = np.resize([1.0, -1.0], (200, 1))
    problem, eta = fj.Problem(LINEAR, fj.Box(-1, 1), slopes), 0.1
    errors = np.abs(np.diff(slopes[:, 0], prepend=0)) if optimistic else None
    for alpha, beta in ((0, 0), (1.0, 0), (0.3, 0.05)):
        oracle = fj.oracles.Degraded(alpha, beta, fj.oracles.Linear())
        learner = (fj.OFTPL if optimistic else fj.FTPL)(eta, oracle=oracle)
        regret = fj.Estimate.of(linear_regrets(*played(problem, learner, 128)))
        bound = fj.theory.derived_bound(200, eta, [2], 1, gap=alpha + beta / eta, guess_errors=errors)
        assert 0 < regret.low < regret.high < bound < fj.theory.sn_bound(200, eta, 1, 2, 1, alpha, beta)
        assert alpha or regret.mean > 0.3 * bound


@pytest.mark.slow
def test_a_runs_regret_is_below_every_bound_that_it_reports():
    oracles = {"exact": GRID, "degraded": fj.oracles.Degraded(0.5, 0.05, GRID)}
    learners = {
        f"{kind.__name__} {name}": kind("theory", oracle=oracles[name])
        for kind in (fj.FTPL, fj.OFTPL)
        for name in oracles
    }
    results = fj.compare(fj.catalog.alternating(rounds=64), learners, 64, comparator=GRID, progress=False)
    for name, result in results.items():
        upper = [curve for label, curve in result.bounds().items() if not label.startswith("worst case")]
        assert len(upper) == (1 if name.startswith("OFTPL") else 2)
        assert (result.curve.high < np.min(upper, 0)).all()
    assert (
        results["FTPL degraded"].bounds()["derived bound"][-1]
        > 1.2 * results["FTPL exact"].bounds()["derived bound"][-1]
    )


def test_optimism_pays_while_the_forecast_is_good():
    def best(error, learner):
        problem = fj.catalog.alternating(rounds=96, error=error)
        regrets = [well_regret(problem, learner._with(eta=eta), 64) for eta in (0.03, 0.1, 0.3, 1.0, 10.0)]
        return min(regrets, key=lambda regret: regret.mean)

    forecast = fj.guesses.Forecast([[0.5], [-0.5]], repeat=True)
    plain, optimistic = fj.FTPL(1.0, oracle=GRID), fj.OFTPL(1.0, forecast, oracle=GRID)
    gains = [best(error, plain).low - best(error, optimistic).high for error in (0.0, 0.1, 0.3)]
    assert gains[0] > gains[1] > gains[2] > 0
    assert best(0.0, optimistic).high < -40  # it is at every well, and a fixed action at half of them
    assert (
        well_regret(fj.catalog.alternating(rounds=96), fj.FTL(oracle=GRID), 2).mean
        > 45
        > 3 * best(0.0, plain).high
    )


def test_one_sigma_is_as_good_on_a_fixed_sequence_and_fails_against_the_probing_adversary():
    fresh, once = (fj.FTPL(oracle=GRID, resample=resample) for resample in (True, False))
    problem = fj.catalog.wells(rounds=48, dim=1)
    one, other = well_regret(problem, fresh, 1024), well_regret(problem, once, 1024)
    assert abs(one.mean - other.mean) <= 4 * (one.stderr + other.stderr) < 0.2 * one.mean
    safe, unsafe = (
        fj.Estimate.of(linear_regrets(*played(fj.catalog.probing(400), learner, 32)))
        for learner in (fresh, once)
    )
    assert unsafe.low > 0.9 * 400
    assert safe.high < 2 * np.sqrt(2 * 400)


@pytest.mark.slow
@pytest.mark.parametrize(("dim", "boost"), [(1, 1), (2, 1), (8, 8)])
def test_centred_noise_beats_exponential_noise_at_their_tuned_rates(dim, boost):
    """In 8 dimensions so short a run learns nothing at the tuned rates themselves."""
    problem, totals = fj.catalog.wells(rounds=64, dim=dim), []
    for noise in (fj.noise.Exponential(), fj.noise.Gaussian()):
        eta = boost * float(
            fj.theory.tuned_rate(64, np.full(dim, 2), problem.lipschitz, noise.density, noise.reach)[0]
        )
        actions, centres = played(problem, fj.FTPL(eta, noise=noise, oracle=GRID if dim < 3 else None), 64)
        totals.append(-np.exp(-12.5 / dim * ((actions - centres) ** 2).sum(2)).sum(1))
    assert fj.Estimate.of(totals[0] - totals[1]).low > 0


class Midpoint(fj.Learner):
    def init(self, setting, key):
        return setting.domain.centre

    def act(self, state, past, key):
        return state, None

    def update(self, state, action, round_loss):
        return (action + round_loss.z) / 2


class RandomSearch(fj.oracles.Oracle):
    tries: int = fj.static(default=512)

    def solve(self, objective, sigma, key):
        points = objective.domain.sample(key, self.tries)
        values = objective.evaluate(points, "values")[0] - (0 if sigma is None else sigma @ points)
        return fj.Minimum(objective.domain.unflatten(points[:, values.argmin()]), values.min())


class FarEnd(fj.adversaries.Adversary):
    def step(self, state, last_action, t, key):
        return state, jnp.where(last_action < 0.5, 1.0, 0.0)


def test_a_learner_an_oracle_and_an_adversary_from_outside_run_in_compare():
    problem = fj.Problem(lambda x, z: jnp.sum((x - z) ** 2), fj.Box(0, 1), adversary=FarEnd(), rounds=12)
    learners = {"midpoint": Midpoint(), "leader": fj.FTL(oracle=RandomSearch())}
    results = fj.compare(
        problem, learners, 2, comparator=GRID, audit=False, record_actions=True, progress=False
    )
    for name, result in results.items():
        actions = jax.device_get(result.actions)[0, :, 0]
        data = 1.0 * (np.r_[0.5, actions[:-1]] < 0.5)
        rule = (actions + data) / 2 if name == "midpoint" else data.cumsum() / np.arange(1, 13)
        np.testing.assert_allclose(actions[1:], rule[:-1], atol=0.02)
        assert result.regrets[0] == pytest.approx(np.sum((actions - data) ** 2) - 12 * data.var(), abs=1e-3)
