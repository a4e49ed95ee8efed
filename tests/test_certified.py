"""Every bracket contains the true minimum."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ftpl_jax as fj
from ftpl_jax.cumulative.sequence import SharedSequence
from ftpl_jax.oracles import BranchAndBound
from ftpl_jax.oracles.proof import affordable_proof
from ftpl_jax.simulation.lipschitz import lipschitz_source
from tests.helpers import CENTRES, assert_near, history_of, simulate, well, wells_problem

DRAWN = fj.adversaries.IID(lambda key: jax.random.uniform(key, minval=-0.6, maxval=-0.5))
KEY = jax.random.key(0)
ANGLES = np.linspace(0, 2 * np.pi, 4000)
SQUARE = np.stack(np.meshgrid(*2 * [np.linspace(-1, 1, 301)]), -1).reshape(-1, 2)
SETS = {
    "box": (fj.Box(-1, 1, dim=2), SQUARE),
    "ball": (
        fj.Ball(1, dim=2),
        np.r_[SQUARE[(SQUARE**2).sum(1) <= 1], np.c_[np.cos(ANGLES), np.sin(ANGLES)]],
    ),
    "simplex": (fj.Simplex(2), np.linspace([0, 1], [1, 0], 4000)),
}


def rugged(x, z):
    return jnp.sin(z[:2] @ x + z[2]) + 0.3 * jnp.abs(x[0] - z[3]) + 0.2 * (x[1] > z[3])


@pytest.mark.parametrize(("domain", "grid"), SETS.values(), ids=SETS)
def test_brackets_hold_on_random_functions_whatever_the_budget(domain, grid):
    rng, widths = np.random.default_rng(0), []
    for _ in range(12):
        z, sigma = np.c_[rng.normal(0, 6, (6, 3)), rng.uniform(-1, 1, 6)], rng.normal(0, 2, 2)
        past = history_of(fj.Problem(rugged, domain, z), 64)
        table = (
            np.sin(grid @ z[:, :2].T + z[:, 2])
            + 0.3 * np.abs(grid[:, :1] - z[:, 3])
            + 0.2 * (grid[:, 1:] > z[:, 3])
        )
        least = (table.sum(1) - grid @ sigma).min()
        poor = fj.Minimum(domain.centre, past(domain.centre) - sigma @ domain.centre)
        for boxes in (1, 1000, 2**15):
            found = BranchAndBound(boxes=boxes).prove(past, jnp.asarray(sigma), poor)
            assert found.lower_bound <= least
        assert found.value <= least + 0.01
        widths.append(found.value - found.lower_bound)
    assert np.median(widths) < 0.01


@pytest.mark.parametrize("name", ["gramacy-lee-1d", "eggholder-2d", "easom-2d", "shekel-4d", "hartmann-6d"])
def test_minimize_finds_and_brackets_published_minima(name):
    fn, domain, minimum = fj.catalog.FUNCTIONS[name]
    found = fj.minimize(fn, domain)
    assert found.value == pytest.approx(minimum, rel=1e-5)
    if domain.dim > 4:
        assert found.lower_bound is None
    else:
        assert minimum * 1.001 < found.lower_bound <= minimum


def test_the_proof_finds_a_needle_that_descents_miss():
    def fn(x):
        return 0.1 * x @ x - jnp.maximum(0, 1 - 1e4 * jnp.abs(x - 0.7123).sum())

    box = fj.Box(-1, 1, dim=2)
    assert fj.minimize(fn, box, fj.oracles.MultiStart()).value > -0.01
    found = fj.minimize(fn, box)
    assert found.lower_bound <= 0.2 * 0.7123**2 - 1 <= found.value < found.lower_bound + 0.01


def sorted_waves(x):
    return jnp.sort(jnp.cos(3 * x)).sum()


def test_without_a_rule_only_a_stated_constant_proves_anything():
    box = fj.Box(0, 2, dim=2)
    with pytest.warns(UserWarning, match="nothing is proved.*'sort'"):
        assert fj.minimize(sorted_waves, box, BranchAndBound()).lower_bound is None
    assert -2.01 < fj.minimize(sorted_waves, box, BranchAndBound(), lipschitz=3).lower_bound <= -2
    assert -2.001 < fj.minimize(sorted_waves, box, BranchAndBound(smoothness=9)).lower_bound <= -2
    for oracle in (BranchAndBound(lipschitz=1), BranchAndBound(smoothness=1)):
        with pytest.raises(ValueError, match="contradicts"):
            fj.minimize(sorted_waves, box, oracle)


def step(x):
    return 1.0 * (jnp.abs(x[0] - 0.3) > 1e-6)


@pytest.mark.slow
def test_a_stated_constant_proves_nothing_false_about_a_step_too_narrow_to_be_sampled():
    found = fj.minimize(step, fj.Box(-1, 1), lipschitz=0.1)
    assert found.lower_bound <= found.value == 0
    assert fj.minimize(lambda x: step(jnp.sort(x)), fj.Box(-1, 1), lipschitz=0.1).lower_bound is None


def misclassified(x, z):
    return 1.0 * (jnp.sort(x)[0] < z)


THRESHOLDS = np.random.default_rng(0).uniform(-0.9, 0.9, 50)


@pytest.mark.parametrize(
    "oracle",
    [BranchAndBound(lipschitz=30), pytest.param(BranchAndBound(smoothness=100), marks=pytest.mark.slow)],
    ids=["lipschitz", "smoothness"],
)
def test_jumps_contradict_a_constant_that_every_gradient_respects(oracle):
    past = history_of(fj.Problem(misclassified, fj.Box(-1, 1), THRESHOLDS), 64)
    assert np.isnan(oracle.prove(past, None, fj.Minimum(jnp.ones(1), jnp.zeros(()))).lower_bound)


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (misclassified, "contradicts the stated"),
        (lambda x, z: step(jnp.sort(x)), "flat wherever"),
        (lambda x, z: 1 - jnp.cos(jnp.sort(x)[0] - z), None),
    ],
    ids=["jumps", "flat", "true"],
)
def test_a_runs_proof_uses_a_constant_only_if_single_rounds_bear_it_out(loss, words):
    problem = fj.Problem(loss, fj.Box(-1, 1), THRESHOLDS)
    sequence = SharedSequence(problem.setting, THRESHOLDS)
    proof = affordable_proof(sequence.empty_history(), 50, 1.0, lambda: sequence)
    assert (proof.prover is None) == (words is not None)
    assert (words or "the stated Lipschitz constant") in proof.method


@pytest.mark.slow
def test_a_contradicted_constant_costs_a_run_only_its_proof():
    result = simulate(fj.Problem(misclassified, fj.Box(-1, 1), THRESHOLDS, lipschitz=0.1), fj.OGD(), 2)
    assert result.comparator.lower_bound is None
    assert "contradicts the stated Lipschitz constant" in result.proof


@pytest.mark.slow
@pytest.mark.parametrize("shared", [True, False])
def test_a_contradiction_that_only_the_proof_meets_withdraws_the_bound(shared):
    def pitted(x, z):
        return jnp.abs(jnp.sort(x)[0] - z) + jnp.where(jnp.abs(x[0] - 0.3) < 5e-4, -5.0, 0.0)

    source = {"data": np.full(4, -0.5)} if shared else {"adversary": DRAWN, "rounds": 4}
    result = simulate(fj.Problem(pitted, fj.Box(-1, 1), lipschitz=1, **source), fj.OGD(), 2)
    assert result.comparator.lower_bound is None
    assert "finds no bound" in result.proof


def test_an_estimated_constant_says_when_it_read_later_rounds():
    assert "had not yet met" in lipschitz_source(wells_problem())
    assert "had not yet met" not in lipschitz_source(
        fj.Problem(well, fj.Box(-1, 1), adversary=DRAWN, rounds=4)
    )


@pytest.mark.parametrize(
    ("oracle", "lipschitz"),
    [
        (None, None),
        pytest.param(BranchAndBound(), None, marks=pytest.mark.slow),
        pytest.param(fj.oracles.Grid(2), 1, marks=pytest.mark.slow),  # the proof has all the way to go
    ],
)
def test_a_vast_domain_does_not_loosen_the_bracket(oracle, lipschitz):
    found = fj.minimize(lambda x: jnp.abs(x[0] - 3), fj.Box(-1e10, 1e10), oracle, lipschitz)
    assert -1e-5 < found.lower_bound <= 0 <= found.value < 1e-5


@pytest.mark.slow
def test_the_bracket_for_a_mix_of_large_forecasts_is_small_beside_the_regret():
    rng = np.random.default_rng(0)
    truth = (60000 + rng.normal(0, 100, 200).cumsum()).astype(np.float32)
    forecasts = (truth[:, None] + rng.normal(0, [100, 200, 300], (200, 3))).astype(np.float32)
    errors = forecasts.astype(float) - truth[:, None]
    least = 1 / np.linalg.solve(errors.T @ errors, np.ones(3)).sum()  # its weights are all positive
    problem = fj.Problem(lambda x, z: (x @ z[0] - z[1]) ** 2, fj.Simplex(3), (forecasts, truth))
    found = fj.minimize(lambda x: jnp.sum((forecasts @ x - truth) ** 2), problem.domain)
    assert 0.995 * least < found.lower_bound <= least
    result = simulate(problem, fj.OGD(1e-6), 2)
    assert result.comparator.lower_bound <= least
    assert result.bracket < 0.1 * result.regret.mean


def test_the_regrets_interval_takes_in_the_comparators_bracket():
    result = simulate(wells_problem(), fj.FTPL(2.0), 4)
    least = -np.exp(-12.5 * ((SQUARE[:, None] - CENTRES) ** 2).sum(-1)).sum(1).max()
    assert least - 0.01 < result.comparator.lower_bound < result.comparator.value <= least
    assert result.regret.high == pytest.approx(
        result.total_loss.high - result.comparator.lower_bound, abs=1e-9
    )
    assert "interval arithmetic" in str(result)


@pytest.mark.slow
def test_a_result_says_when_its_comparator_is_not_proved():
    result = simulate(
        fj.Problem(lambda x, z: well(jnp.sort(x), z), fj.Box(-1, 1, dim=2), CENTRES), fj.FTL(), 2
    )
    assert result.comparator.lower_bound is None
    assert "no rule for 'sort'): the true regret may be higher" in str(result)


@pytest.mark.slow
def test_an_audit_finds_the_gap_that_a_certified_oracle_confirms():
    problem, weak = wells_problem(), fj.FTPL(2.0, oracle=fj.oracles.textbook(1, 3, 0.2))
    audit = simulate(problem, weak, 8).audit
    state, past, gaps = weak.init(problem.setting, KEY), fj.History.empty(problem), []
    for t, z in enumerate(CENTRES):
        if t in audit.rounds:
            infos = [weak.act(state, past, fj.Streams(0, seed).learner_act(t))[1] for seed in range(8)]
            proofs = [BranchAndBound().solve(past, info.sigma, KEY) for info in infos]
            gaps.append([info.value - proof.lower_bound for info, proof in zip(infos, proofs, strict=True)])
        past = past.add(z)
    assert audit.mean_gap > 0.3
    np.testing.assert_allclose(audit.gaps, np.transpose(gaps), atol=2e-3)


def test_ftpl_on_a_finite_set_follows_the_closed_form():
    losses = np.random.default_rng(0).uniform(0, 1, (30, 2))
    lead = (np.cumsum(losses, 0) - losses) @ [1, -1]
    first = np.where(lead > 0, 0.5 * np.exp(-lead), 1 - 0.5 * np.exp(lead))  # sigma_1 - sigma_2 is Laplace
    result = simulate(fj.Problem(lambda x, z: x @ z, fj.Finite(np.eye(2)), losses), fj.FTPL(1.0), 2048)
    assert_near(result.total_loss, first @ losses[:, 0] + (1 - first) @ losses[:, 1])
    assert result.comparator[1:] == pytest.approx([losses.sum(0).min()] * 2)
