"""The programs that an accelerator would run: they lower, and on a CPU they give the right answers."""

import jax
import pytest

import ftpl_jax as fj
from bench import known
from ftpl_jax._jax import compiler
from tests.helpers import assert_near, simulate, squared


@pytest.fixture
def traced(monkeypatch):
    """Makes every layout an accelerator's, and lists each program that is compiled, with its arguments."""
    calls = []

    class Listing(compiler._Cache):
        def _compile(self, call, leaves, *others):
            calls.append((call, leaves, jax.config.jax_enable_x64))
            return super()._compile(call, leaves, *others)

    monkeypatch.setattr(compiler, "_CACHE", Listing())
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    return calls


@pytest.mark.slow
@pytest.mark.parametrize(("method", "dim"), [("law", 1), ("sobol", 2), ("seeds", 2), ("seeds", 5)])
def test_a_run_lowers_with_full_precision_products_and_no_host_calls(method, dim, traced):
    problem, truth = known.separable(known.wells, dim, rounds=3, eta=1.0)
    assert_near(simulate(problem, fj.FTPL(1.0), 256, method=method).total_loss, truth.sum())
    lowered = []
    for call, leaves, in_float64 in traced:
        with compiler.tracing_afresh(), jax.enable_x64(in_float64):
            lowered.append(call.jitted().trace(*leaves).lower(lowering_platforms=("cuda", "tpu")))
    lines = [line for program in lowered for line in program.as_text().splitlines()]
    products = [line for line in lines if "stablehlo.dot_general" in line]
    assert len(lowered) > 10
    assert products or method == "law"
    assert all("HIGHEST" in line for line in products)
    assert not any("callback" in line for line in lines)


@pytest.mark.slow
def test_a_tpu_is_given_no_float64(traced, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    result = simulate(fj.Problem(squared, fj.Box(0, 1), [0.25, 0.75]), fj.OGD(0.25))
    assert result.regret.mean == pytest.approx(0.25**2 + 0.375**2 - 0.125)
    assert traced and not any(in_float64 for _, _, in_float64 in traced)
