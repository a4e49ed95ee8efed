"""The exact law, Sobol noise and the stopping rule, against independent float64 envelopes."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import ftpl_jax as fj
from bench import known
from ftpl_jax.runtime.chunk_store import ChunkStore
from ftpl_jax.simulation.experiment import Experiment
from ftpl_jax.simulation.options import Options
from tests.helpers import assert_near

ROUNDS, ETA = 12, 1.5
run = partial(fj.simulate, progress=False)
separable = partial(known.separable, rounds=ROUNDS, eta=ETA)


def test_the_law_is_the_default_on_a_line_and_holds_the_truth_at_every_checkpoint():
    problem, truth = separable(known.wells, 1)
    result = run(problem, fj.FTPL(ETA))
    losses = result.strata.curve
    assert result.settings["method"] == "law"
    assert "exact law" in str(result)
    assert np.all(np.abs(losses.mean - truth.cumsum()) <= losses.half_width + 1e-5)
    assert result.total_loss.half_width < 0.01


def test_the_law_refines_to_a_tolerance_and_samples_true_seeds():
    problem, truth = separable(known.wells, 1)
    result = run(problem, fj.FTPL(ETA), 4096, tolerance=1e-4)
    assert abs(result.total_loss.mean - truth.sum()) <= result.total_loss.half_width <= 1e-4
    plain = run(problem, fj.FTPL(ETA), 4096, method="seeds", audit=False)
    assert stats.ks_2samp(result.regrets, plain.regrets).pvalue > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("seed", [133, 192, 195])
def test_the_law_finds_a_basin_that_wins_only_between_two_levels_of_the_noise(seed):
    problem, truth = known.separable(known.wells, 1, 8, 1.0, seed)
    total = run(problem, fj.FTPL(1.0), comparator=fj.oracles.Linear()).total_loss
    assert total.low <= truth.sum() <= total.high


@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (fj.OFTPL(ETA), {"guess": 1.0}),
        pytest.param(
            fj.FTPL(ETA, noise=fj.noise.Gaussian()), {"cdf": stats.norm.cdf}, marks=pytest.mark.slow
        ),
    ],
)
def test_the_law_follows_guesses_and_other_noise(learner, options):
    problem, truth = separable(known.wells, 1, **options)
    total = run(problem, learner, tolerance=1e-3, method="law").total_loss
    assert abs(total.mean - truth.sum()) <= total.half_width <= 1e-3


@pytest.mark.slow
def test_the_law_follows_restarts():
    problem, _ = separable(known.wells, 1)
    blocks = np.asarray(problem.adversary.data, float).reshape(-1, 4)
    truth = sum(
        known.loss_by_envelope([partial(known.wells, centres=z, xp=np) for z in block], ETA).sum()
        for block in blocks
    )
    result = run(problem, fj.FTPL(ETA, restart=4), tolerance=1e-3)
    assert result.total_loss.mean == pytest.approx(truth, abs=1e-3)


@pytest.mark.slow
def test_the_law_in_float64_goes_below_float32s_rounding():
    with jax.enable_x64(True):
        problem, truth = separable(known.wells, 1, points=2**18 + 1)
        total = run(problem, fj.FTPL(ETA), tolerance=1e-5).total_loss
    assert abs(total.mean - truth.sum()) <= total.half_width <= 1e-5


def test_sobol_meets_the_tolerance_where_basins_multiply():
    problem, truth = separable(known.wells, 2)
    result = run(problem, fj.FTPL(ETA), tolerance=0.005)
    assert result.settings["method"] == "sobol"
    assert result.total_loss.half_width <= 0.005
    assert_near(result.total_loss, truth.sum())
    assert result.audit.gaps.size > 100


def test_sobol_is_tighter_than_its_own_seeds_and_they_have_the_plain_spread():
    problem, truth = separable(known.wells, 2)
    result = run(problem, fj.FTPL(ETA), 4096)
    seeds = fj.Estimate.of(result.losses[:, -1])
    assert result.total_loss.stderr < seeds.stderr / 2
    assert_near(result.total_loss, truth.sum())
    plain = run(problem, fj.FTPL(ETA), 4096, method="seeds", audit=False)
    assert stats.ks_2samp(result.regrets, plain.regrets).pvalue > 1e-3


@pytest.mark.slow
def test_sobol_intervals_have_the_spread_of_their_means():
    problem, truth = separable(known.wells, 2)
    totals = [run(problem, fj.FTPL(ETA), key=key, audit=False).total_loss for key in range(40)]
    errors = np.array([(total.mean - truth.sum()) / total.stderr for total in totals])
    assert abs(errors.mean()) < 4 / 40**0.5
    assert 0.4 < errors.std() < 1.45


def test_a_paired_difference_holds_the_truth_and_gains_from_pairing():
    problem, truth = separable(known.wells, 2)
    other = known.separable(known.wells, 2, ROUNDS, 1.001 * ETA)[1]
    results = fj.compare(problem, {"a": fj.FTPL(ETA), "b": fj.FTPL(1.001 * ETA)}, 2048, progress=False)
    difference = results.difference("a", "b")
    assert_near(difference, truth.sum() - other.sum())
    a, b = (results[name].strata for name in "ab")
    sampled = difference.stderr**2 - a.unseen.sum() - b.unseen.sum()  # what was never seen has no pairs
    assert sampled < a.variances.sum()


@pytest.mark.parametrize("shape", [known.tents, pytest.param(known.needles, marks=pytest.mark.slow)])
def test_a_kinked_or_narrow_loss_gets_no_table_and_the_right_answer(shape):
    problem, truth = separable(shape, 1, points=2**18 + 1)
    result = run(problem, fj.FTPL(ETA), tolerance=0.005)
    assert result.settings["method"] == "sobol"
    assert "table" not in result.settings["method_detail"]
    assert_near(result.total_loss, truth.sum(), slack=2e-4)
    with pytest.raises(ValueError, match="no kink"):
        run(problem, fj.FTPL(ETA), method="law")


@pytest.mark.slow
def test_a_long_run_in_two_dimensions_uses_a_table():
    problem, truth = known.separable(known.wells, 2, 512, 0.15)
    result = run(problem, fj.FTPL(0.15), tolerance=0.05)
    assert "table" in result.settings["method_detail"]
    assert_near(result.total_loss, truth.sum())


@pytest.mark.slow
def test_sobol_in_four_dimensions_and_with_a_guess():
    problem, truth = separable(known.wells, 4, guess=1.0)
    assert_near(run(problem, fj.OFTPL(ETA), tolerance=0.02).total_loss, truth.sum())


@pytest.mark.slow
def test_features_give_the_plain_losss_answer():
    problem, truth = separable(known.slopes, 3)
    linear = problem.replace(loss=fj.Features(jnp.asarray, jnp.asarray))
    assert_near(run(linear, fj.FTPL(ETA), tolerance=0.005).total_loss, truth.sum())
    assert_near(run(linear, fj.FTPL(ETA), 512).total_loss, truth.sum())


@pytest.mark.slow
def test_sobol_on_two_actions_matches_the_closed_form():
    slopes = np.random.default_rng(0).normal(0.3, 1, ROUNDS)
    chances = np.exp(-ETA * np.maximum(slopes.cumsum() - slopes, 0))
    problem = fj.Problem(lambda x, z: x[0] * z, fj.Finite([[0.0], [1.0]]), slopes)
    result = run(problem, fj.FTPL(ETA), tolerance=0.002)
    assert result.settings["method"] == "sobol"
    assert_near(result.total_loss, chances @ slopes)


@pytest.mark.slow
def test_sobol_with_a_given_oracle_estimates_the_regret_with_that_oracle():
    problem, truth = separable(known.wells, 2)
    learner = fj.FTPL(ETA, oracle=fj.oracles.textbook(1, 2, 0.2))
    total = run(problem, learner, tolerance=0.01).total_loss
    plain = run(problem, learner, 16384, method="seeds").total_loss
    assert_near(total, plain.mean, slack=4 * plain.stderr)
    assert abs(total.mean - truth.sum()) > 0.5


def test_plain_seeds_stop_near_the_count_that_the_tolerance_needs():
    problem, truth = separable(known.wells, 1)
    result = run(problem, fj.FTPL(ETA), tolerance=0.03, method="seeds", audit=False)
    needed = (1.96 * result.regrets.std() / 0.03) ** 2
    assert 512 < needed <= result.seeds < 1.5 * needed
    assert_near(result.total_loss, truth.sum())
    with pytest.raises(ValueError, match="choose a larger one"):
        run(problem, fj.FTPL(ETA), tolerance=1e-6, method="seeds", audit=False)


@pytest.mark.parametrize(
    ("learner", "options", "cause"),
    [
        (fj.FTPL(ETA, resample=False), {}, "fresh noise"),
        (fj.FTPL(ETA, oracle=fj.oracles.MultiStart(warm=True)), {}, "start warm"),
        (type("Mine", (fj.FTPL,), {"update": lambda self, state, *_: state})(ETA), {}, "independent_rounds"),
        (fj.FTPL(ETA), {"record_actions": True}, "record actions"),
        (fj.FTPL(ETA, oracle=fj.oracles.textbook(1, 2, 0.2)), {}, "the default oracle"),
    ],
)
def test_a_shortcut_that_would_be_wrong_is_refused_with_its_cause(learner, options, cause):
    with pytest.raises(ValueError, match=cause):
        run(separable(known.wells, 1)[0], learner, method="law", **options)


def test_a_second_run_on_new_data_and_a_new_horizon_compiles_nothing(caplog):
    for dim in (1, 2):
        run(separable(known.wells, dim)[0], fj.FTPL(), tolerance=0.01)
    with jax.log_compiles():
        jax.jit(lambda x: x + 1)(0)
        for dim in (1, 2):
            run(separable(known.wells, dim, rounds=40, seed=5)[0], fj.FTPL(), tolerance=0.05, key=3)
    assert re.findall(r"XLA compilation of (\S+)", caplog.text) == ["jit(<lambda>)"]


def test_a_chunk_store_extends_a_run_without_repeating_work():
    class Counting(ChunkStore):
        def computed(self, pieces):
            done.extend((piece.stream, piece.first) for piece in pieces)
            return super().computed(pieces)

    done, store, learner = [], Counting(), fj.FTPL(ETA)
    problem, truth = separable(known.wells, 2)
    attempt = partial(
        Experiment(problem, [learner], Options()).run, "FTPL", learner, progress=False, store=store
    )
    first, count = attempt(Options(tolerance=0.02)), len(done)
    assert attempt(Options(tolerance=0.02)).regret == first.regret
    assert len(done) == count
    assert_near(attempt(Options(tolerance=0.004)).total_loss, truth.sum())
    assert len(set(done)) == len(done) > count


@pytest.mark.parametrize("dim", [1, 2])
def test_strata_are_stored_whole(dim, tmp_path):
    result = run(separable(known.wells, dim)[0], fj.FTPL(ETA), tolerance=0.01)
    result.save(tmp_path / "result.nc")
    loaded = fj.load(tmp_path / "result.nc")
    assert (loaded.regret, str(loaded)) == (result.regret, str(result))
