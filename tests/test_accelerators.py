"""The programs that an accelerator would run: they lower, and on a CPU they give the right answers."""

import jax
import pytest

import ftpl_jax as fj
from bench import known
from ftpl_jax import compiler
from tests.helpers import assert_near, simulate


@pytest.fixture
def traced(monkeypatch):
    """Makes every layout an accelerator's, and lists each program that is compiled, with its arguments."""
    calls = []

    class Listing(compiler._Cache):
        def _compile(self, call, leaves, *others):
            calls.append((call, leaves))
            return super()._compile(call, leaves, *others)

    monkeypatch.setattr(compiler, "_CACHE", Listing())
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    return calls


@pytest.mark.parametrize(
    ("method", "dim"),
    [
        pytest.param("law", 1, marks=pytest.mark.slow),
        ("sobol", 2),
        pytest.param("seeds", 2, marks=pytest.mark.slow),
        pytest.param("seeds", 5, marks=pytest.mark.slow),
    ],
)
def test_a_run_lowers_with_full_precision_products_and_no_host_calls(method, dim, traced):
    problem, truth = known.separable(known.wells, dim, rounds=3, eta=1.0)
    assert_near(simulate(problem, fj.FTPL(1.0), 256, method=method).total_loss, truth.sum())
    with compiler.tracing_afresh():
        lowered = [
            call.jitted().trace(*leaves).lower(lowering_platforms=("cuda", "tpu")) for call, leaves in traced
        ]
    lines = [line for program in lowered for line in program.as_text().splitlines()]
    products = [line for line in lines if "stablehlo.dot_general" in line]
    assert len(lowered) > 10
    assert products or method == "law"
    assert all("HIGHEST" in line for line in products)
    assert not any("callback" in line for line in lines)
