"""Keys, chunks, precision, adversaries and rates."""

import os
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ftpl_jax as fj
from ftpl_jax.runtime import workers
from ftpl_jax.simulation.lipschitz import setting_for
from ftpl_jax.simulation.play import play
from tests.helpers import CENTRES, linear, sigmas_of, simulate, squared, well, wells_problem


def test_the_same_key_gives_the_same_answer_and_another_key_does_not():
    first, again, other, long = (
        simulate(wells_problem(), fj.FTPL(2.0), 4, key=key).losses
        for key in (3, jax.random.key(3), 4, 3 + 2**32)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert not np.array_equal(first, long)


def test_a_seed_does_not_depend_on_its_chunk():
    few, many = (simulate(wells_problem(), fj.FTPL(2.0), seeds).regrets for seeds in (4, 777))
    np.testing.assert_allclose(many[:4], few, atol=2e-3)
    assert len(many) == 777
    assert not np.allclose(many[:256], many[256:512])


@pytest.mark.extra
def test_several_devices_give_the_answer_of_one():
    program = (
        "import jax, ftpl_jax as fj; from tests.helpers import *; assert len(jax.devices()) == 3;"
        "print(*simulate(wells_problem(), fj.FTPL(2.0), 6).regrets)"
    )
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    printed = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, check=True
    ).stdout
    alone = simulate(wells_problem(), fj.FTPL(2.0), 6).regrets
    np.testing.assert_allclose(np.array(printed.split(), float), alone, atol=2e-3)


def test_memory_does_not_grow_as_seeds_times_rounds():
    def working_bytes(rounds, seeds):
        problem = wells_problem(np.zeros((rounds, 2)))
        learner = fj.FTPL(1.0, oracle=fj.oracles.textbook(2, 2, 0.1))
        run = jax.vmap(
            lambda seed: play(problem, learner, problem.setting, fj.History.empty(problem), 0, seed).losses
        )
        return jax.jit(run).lower(jnp.arange(seeds)).compile().memory_analysis().temp_size_in_bytes

    assert working_bytes(50_000, 256) - working_bytes(50_000, 128) < 128 * 50_000 / 10


def test_chunks_shrink_to_fit_the_memory_budget(monkeypatch):
    monkeypatch.setattr(workers, "_CPU_BYTES", 100_000)
    batched = workers.Batched(lambda seed: jnp.full(5000, seed), (), 256)
    assert 0 < batched.width * 5000 * 4 <= 100_000
    np.testing.assert_array_equal(batched(np.arange(50, dtype=np.uint32))[:, 0], np.arange(50))


def test_new_data_and_rates_compile_no_learner_again(caplog):
    class Counted(fj.FTPL):
        def act(self, state, past, key):
            traces.append(None)
            return super().act(state, past, key)

    traces = []
    simulate(wells_problem(), Counted(2.0), 4)
    first = len(traces)
    with jax.log_compiles():
        simulate(wells_problem(-CENTRES), Counted(0.5), 4, key=9)
    assert len(traces) == first + 1  # for its fingerprint
    assert "XLA compilation" not in caplog.text


@pytest.mark.slow
def test_a_global_that_the_loss_reads_is_never_stale():
    scale = [1.0]
    problem = fj.Problem(lambda x, y: scale[0] * squared(x, y), fj.Box(0, 1), [0.0, 1.0])
    assert simulate(problem, fj.FTL(), 2).regret.mean == pytest.approx(0.75)
    scale[0] = 3.0
    assert simulate(problem, fj.FTL(), 2).regret.mean == pytest.approx(2.25)


@pytest.mark.slow
def test_float64_resolves_what_float32_cannot():
    numbers = 1e6 + np.random.default_rng(0).random(24)
    with jax.enable_x64(True):
        result = simulate(
            fj.Problem(squared, fj.Box(1e6, 1e6 + 1), numbers), fj.FTPL(5.0), 4, record_actions=True
        )
        sigmas = sigmas_of(3, 24, 1, 5.0)[1:, 0]
    leaders = (np.cumsum(numbers)[:-1] + sigmas / 2) / np.arange(1, 24)
    np.testing.assert_allclose(result.actions[3, 1:, 0], leaders.clip(1e6, 1e6 + 1), atol=1e-7, rtol=0)
    assert result.comparator.value == pytest.approx(24 * numbers.var(), abs=1e-8)
    assert result.settings["precision"] == "float64"


@pytest.mark.slow
def test_a_networks_weights_are_an_action_and_the_context_is_passed():
    inputs = np.random.default_rng(0).normal(size=(10, 2))
    context = {"inputs": inputs, "targets": inputs @ [0.5, -0.25] + 0.1}

    def loss(weights, row, context):
        return (context["inputs"][row] @ weights["w"] + weights["b"] - context["targets"][row]) ** 2

    domain = fj.Ball(2.0, like={"w": jnp.zeros(2), "b": jnp.zeros(())})
    result = simulate(
        fj.Problem(loss, domain, np.arange(10), context=context), fj.FTPL(), 4, record_actions=True
    )
    chex.assert_trees_all_close(result.comparator.point, {"w": np.array([0.5, -0.25]), "b": 0.1}, atol=1e-3)
    chex.assert_shape(result.actions["w"], (4, 10, 2))


@pytest.mark.parametrize("shared", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_an_oblivious_sequence_is_shared_only_on_request(shared):
    def sample(key, t):
        return t / 10 + 0.1 * jax.random.normal(key)

    problem = fj.Problem(
        squared, fj.Box(-1, 2), adversary=fj.adversaries.Oblivious(sample, shared=shared), rounds=11
    )
    result = simulate(problem, fj.FTL(), 3, key=2)
    for seed in range(3):
        streams = fj.Streams(2, 0 if shared else seed)
        numbers = np.array([sample(streams.adversary_step(t), t) for t in range(11)])
        leaders = np.r_[0.5, np.cumsum(numbers)[:-1] / np.arange(1, 11)]
        assert result.regrets[seed] == pytest.approx(
            ((leaders - numbers) ** 2).sum() - 11 * numbers.var(), abs=1e-3
        )
    assert np.ndim(result.comparator.value) == (0 if shared else 1)


@pytest.mark.slow
def test_an_adaptive_adversary_sees_the_centre_and_then_the_last_action():
    adversary = fj.adversaries.Adaptive(None, lambda state, last_action, key: (state, last_action))
    problem = fj.Problem(linear, fj.Box(-1, 2), adversary=adversary, rounds=12)
    result = simulate(problem, fj.FTPL(), 4, record_actions=True)
    actions = result.actions[..., 0]
    slopes = np.c_[np.full(4, 0.5), actions[:, :-1]]
    totals = slopes.sum(1)
    np.testing.assert_allclose(
        result.regrets, (slopes * actions).sum(1) - np.minimum(-totals, 2 * totals), atol=1e-4
    )
    assert result.settings["lipschitz"] == pytest.approx(2)
    assert "pilot run" in str(result)


@pytest.mark.slow
def test_the_default_rate_comes_from_theory_and_says_how():
    steepest = 5 * np.exp(-0.5)
    estimated = simulate(wells_problem(), fj.FTPL(), 4)
    assert estimated.settings["lipschitz"] == pytest.approx(steepest, rel=0.02)
    assert estimated.settings["eta"] == pytest.approx(np.sqrt(2 / (2 * 24)) / estimated.settings["lipschitz"])
    assert "from theory" in str(estimated)
    assert "estimated from sampled gradients" in str(estimated)
    stated = simulate(fj.Problem(well, fj.Box(-1, 1, dim=2), CENTRES, lipschitz=10), fj.FTPL(), 4)
    assert (stated.settings["eta"], stated.settings["lipschitz_source"]) == (
        pytest.approx(0.1 / np.sqrt(24)),
        "given",
    )
    np.testing.assert_allclose(
        simulate(wells_problem(), fj.FTPL(stated.settings["eta"]), 4).losses, stated.losses, atol=1e-4
    )


def test_a_narrow_wells_slope_is_not_missed():
    problem = fj.Problem(lambda x, z: well(1000 * x, 1000 * z), fj.Box(-1, 1, dim=2), CENTRES)
    assert setting_for(problem, fj.FTPL(), jax.random.key(0)).lipschitz == pytest.approx(
        5000 * np.exp(-0.5), rel=0.05
    )


@pytest.mark.slow
def test_a_loss_that_calls_lapack_does_not_deadlock_the_cores():
    program = """
import jax.numpy as jnp, numpy as np, ftpl_jax as fj
def loss(x, z):
    return jnp.linalg.eigvalsh(z + x[0] * jnp.eye(10))[0]
problem = fj.Problem(loss, fj.Box(-1, 1), np.zeros((4, 10, 10)))
learner = fj.FTPL(1.0, oracle=fj.oracles.textbook(8, 3, 0.2))
print(fj.simulate(problem, learner, 512, audit=False, comparator=fj.oracles.Grid(3)).comparator.value)
"""
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, check=True, timeout=240
    ).stdout
    assert float(printed) == pytest.approx(-4)
