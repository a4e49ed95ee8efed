"""A process that meets many losses, is interrupted, or is asked for too much."""

import gc
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest

import ftpl_jax as fj
from ftpl_jax._core.interrupts import interruptible
from ftpl_jax._jax import compiler
from ftpl_jax.cli import main
from tests.helpers import linear, simulate
from tests.studies import Workplace

GRID = fj.oracles.Grid(3)


def test_equal_programs_share_their_compiled_code(caplog):
    def total(slope):
        problem = fj.Problem(lambda x, z: slope * jnp.sin(x[0]) * z, fj.Box(0, 1), [1.0, 1.0])
        with jax.log_compiles():
            caplog.clear()
            mean = simulate(problem, fj.OGD(1e-9), 2, comparator=GRID).total_loss.mean
        return round(mean / np.sin(0.5), 4), "XLA compilation" in caplog.text

    assert [total(1.25), total(1.25), total(1.5)] == [(2.5, True), (2.5, False), (3, True)]


def test_programs_that_leave_the_cache_are_freed(monkeypatch):
    for name, value in {"_CACHE": compiler._Cache(), "_MOST_CALLS": 2, "_LEAST_CALLS": 2}.items():
        monkeypatch.setattr(compiler, name, value)

    def alive_after(slopes):
        for slope in slopes:
            assert compiler.jit(lambda x, slope=slope: slope * x)(1.0) == slope
        gc.collect()
        return len(jax.extend.backend.get_backend().live_executables())

    assert alive_after([1, 2, 3]) == alive_after([4, 5, 6, 7])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it counts memory mappings")
def test_memory_and_mappings_level_off_over_many_losses():
    # Small losses fill a small cache soon. bench/many_losses.py runs large ones with the whole.
    script = (
        "from ftpl_jax._jax import compiler; compiler._MOST_BYTES = 2**24; from bench.many_losses import *"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script + "; print(*[usage[1:] for usage in usages(60, small=True)][19::40])"],
        cwd=Path(__file__).parent.parent,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    early_bytes, early_mappings, late_bytes, late_mappings = map(int, re.findall(r"\d+", printed))
    assert late_mappings < 1.2 * early_mappings
    assert late_bytes < 1.2 * early_bytes


@pytest.fixture
def interrupt_in_a_collection():
    """A function that makes Ctrl-C arrive inside a garbage-collection callback, as JAX has one."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)

    def callback(phase, info):
        gc.callbacks.remove(callback)
        signal.raise_signal(signal.SIGINT)

    yield lambda: (gc.callbacks.append(callback), gc.collect())
    signal.signal(signal.SIGINT, previous)


def test_an_interrupt_during_garbage_collection_stops_a_run(interrupt_in_a_collection):
    class Interrupted(fj.OGD):
        def checked(self, setting):
            interrupt_in_a_collection()
            return self

    with pytest.raises(KeyboardInterrupt):
        simulate(fj.Problem(linear, fj.Box(0, 1), [[1.0]]), Interrupted(0.1), 2, comparator=GRID)


def test_an_interrupt_during_garbage_collection_stops_a_command(interrupt_in_a_collection, monkeypatch):
    monkeypatch.setattr("ftpl_jax.studies.listing.listing", interrupt_in_a_collection)
    assert main(["list"]) == 130


def test_an_interrupt_is_not_lost_when_its_retry_is_slow_to_start(interrupt_in_a_collection, monkeypatch):
    start = threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: (start(thread), time.sleep(0.1)))
    with pytest.raises(KeyboardInterrupt), interruptible():
        interrupt_in_a_collection()


@pytest.mark.slow
def test_more_switches_than_rounds_cost_nothing():
    problem = fj.Problem(linear, fj.Finite([[-1.0], [1.0]]), [[1.0], [-1.0]] * 10)
    result = simulate(problem, fj.FTL(), 2, switches=10**9)
    assert len(result.switching_losses) == 20
    assert result.switching_regret(10**9) == result.dynamic_regret
    assert result.dynamic_loss == -20


def test_switches_that_no_memory_holds_are_refused():
    problem = fj.Problem(linear, fj.Box(0, 1), np.ones((10**6, 1)))
    with pytest.raises(ValueError, match=r"switches=1000000000 would take about .* GB"):
        simulate(problem, fj.FTL(), 2, switches=10**9)


def test_a_computation_that_no_memory_holds_is_refused(monkeypatch):
    problem = fj.Problem(linear, fj.Box(0, 1, dim=50), np.ones((2, 50)))
    monkeypatch.setattr("ftpl_jax._core.memory.total", lambda: 10**5)
    with pytest.raises(ValueError, match=r"would take about .* lower rounds, dim"):
        simulate(problem, fj.FTL(), 2)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_a_dry_run_tells_the_memory_that_the_run_takes(tmp_path):
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(2, 100_000)))
    study = """
        seeds = 4
        problem.loss = "tests.helpers:linear"
        problem.domain = { low = 0, high = 1, dim = 100_000 }
        problem.data.file = "rows.npy"
        learners.descent = { kind = "ogd", eta = 0.1 }"""
    place = Workplace(tmp_path, study)
    script = "import sys; from ftpl_jax.cli import main; main(sys.argv[1:]);"
    script += "print(open('/proc/self/status').read())"

    def printed(*flags):
        command = [sys.executable, "-c", script, *place.arguments(*flags)]
        return subprocess.check_output(command, cwd=Path(__file__).parent.parent, text=True)

    size, unit = re.search(r"memory +about ([\d.]+) ([MG])B", printed("--dry-run")).groups()
    taken = 1024 * int(re.search(r"VmHWM:\s+(\d+)", printed())[1])
    assert float(size) * {"M": 1e6, "G": 1e9}[unit] == pytest.approx(taken, rel=0.3)
