"""The programs that an accelerator would run: they lower, and on a CPU they give the CPU's answers."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ftpl_jax as fj
from ftpl_jax.cumulative import Table
from ftpl_jax.engine import law, sobol
from ftpl_jax.engine.rounds import play
from ftpl_jax.simulation.course import Course

ROUNDS = 3


def programs(dim):
    problem = fj.Problem(lambda x, z: jnp.tanh(x @ z), fj.Box(-1, 1, dim=dim), np.ones((ROUNDS, dim)))
    learner, past = fj.FTPL(1.0), fj.History.empty(problem)
    course = Course(learner, problem.setting, jnp.ones((ROUNDS, dim)), jax.random.key(0))
    span, net = np.int32([ROUNDS, 256, 512]), jnp.asarray(sobol.sobol_net(dim, 0))
    effort, stage = sobol.Effort(2, 8, 4), course.first_stage

    def seeds():
        return jax.vmap(lambda seed: play(problem, learner, problem.setting, past, 0, seed).losses)(
            jnp.arange(4)
        )

    return {
        "seeds": seeds,
        "sobol": partial(sobol.play_span, course, stage(past), *span, net, np.int32(64), effort),
        "check": partial(sobol.check_span, course, stage(past), *span, net, effort, np.int32(1)),
        "law": partial(
            law.play_span, course, stage(Table.empty(problem.loss, side=33)), *span, law.noise_levels(8)
        ),
    }


@pytest.mark.parametrize(("name", "dim"), [("seeds", 3), ("sobol", 3), ("check", 3), ("law", 1)])
def test_the_engine_lowers_with_full_precision_products_and_no_host_calls(name, dim, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    text = jax.export.export(jax.jit(programs(dim)[name]), platforms=["cuda", "tpu"])().mlir_module()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)
    assert "callback" not in text


@pytest.mark.parametrize(("name", "dim"), [("law", 1), pytest.param("sobol", 2, marks=pytest.mark.slow)])
def test_an_accelerators_layout_gives_the_same_lanes(name, dim, monkeypatch):
    on_cpu = jax.jit(programs(dim)[name])()["sums"][:2]
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    np.testing.assert_allclose(jax.jit(programs(dim)[name])()["sums"][:2], on_cpu, atol=5e-3)
