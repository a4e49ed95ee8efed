"""One study on several devices, and in two processes that talk over loopback."""

import signal
import socket

import numpy as np
import pytest

import ftpl_jax as fj
from tests.studies import STUDY, Workplace, finish

pytestmark = pytest.mark.slow
LONGER = STUDY.replace("seeds = 1000", "seeds = 3000")
# Says at exit which devices were given work.
SPY = """
import atexit, sys
from ftpl_jax.runtime.folder_store import FolderStore
used, stored = set(), FolderStore._stored
FolderStore._stored = lambda self, chunk, device: used.add(device.id) or stored(self, chunk, device)
atexit.register(lambda: print("devices used:", len(used), file=sys.stderr))
"""
# Gloo otherwise listens at the address of the host's name.
LOOPBACK = """
import functools
from jax._src.lib import _jax
_jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
"""
SLOW_HERE = """
import time
from ftpl_jax.runtime.folder_store import FolderStore
stored, pauses = FolderStore._stored, iter([8])
FolderStore._stored = lambda *arguments: time.sleep(next(pauses, 0)) or stored(*arguments)
"""
FAILS_HERE = """
from ftpl_jax.runtime.folder_store import FolderStore
stored, first = FolderStore._stored, []
def failing(self, chunk, device):
    first.append(self)
    if self is first[0]:
        raise RuntimeError("out of luck")
    return stored(self, chunk, device)
FolderStore._stored = failing
"""


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    place = Workplace(tmp_path_factory.mktemp("alone"), LONGER)
    assert finish(place.start(prelude=SPY, JAX_NUM_CPU_DEVICES="1")) == (0, "devices used: 1\n")
    return fj.load(place.out)


def assert_agree(place, alone):
    results = fj.load(place.out)
    assert list(results) == list(alone)
    for name, result in results.items():
        np.testing.assert_allclose(result.losses, alone[name].losses, atol=1e-5)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def pair(place, prelude=SPY, **second):
    flags = "--coordinator", f"127.0.0.1:{free_port()}", "--processes", 2, "--process"
    first = place.start(*flags, 0, prelude=LOOPBACK + SPY)
    return first, place.start(*flags, 1, prelude=LOOPBACK + prelude, **second)


def test_four_devices_agree_with_one(alone, tmp_path):
    place = Workplace(tmp_path / "four", LONGER)
    assert finish(place.start(prelude=SPY, JAX_NUM_CPU_DEVICES="4")) == (0, "devices used: 4\n")
    assert_agree(place, alone)
    assert place.run() == 0  # the folder is recognised with another number of devices


def test_two_processes_agree_with_one_after_one_is_killed(alone, tmp_path):
    place = Workplace(tmp_path / "two", LONGER)
    (status, error), (killed, _) = map(finish, pair(place, signal=signal.SIGKILL, at=4))
    assert (killed, status != 0) == (-signal.SIGKILL, True), error
    assert (before := place.chunks())
    assert not list(place.out.glob("results/*.nc"))
    for status, error in map(finish, pair(place)):
        assert (status, "devices used: 1" in error) == (0, True), error
    assert before.items() <= place.chunks().items()
    assert_agree(place, alone)


def test_processes_find_each_other_from_slurms_variables(alone, tmp_path):
    place, port = Workplace(tmp_path / "two", LONGER), free_port()
    job = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2", "SLURM_LOCALID": "0"}
    job |= {"JAX_COORDINATOR_PORT": str(port), "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}"}
    tasks = [place.start("--distributed", prelude=LOOPBACK + SPY, SLURM_PROCID=task, **job) for task in "01"]
    for status, error in map(finish, tasks):
        assert (status, "devices used: 1" in error) == (0, True), error
    assert_agree(place, alone)


def test_a_cell_that_fails_in_one_process_fails_in_both_and_stops_no_other(alone, tmp_path):
    place = Workplace(tmp_path / "two", LONGER)
    for status, error in map(finish, pair(place, prelude=FAILS_HERE)):
        assert (status, "1 cell failed" in error, "out of luck" in error) == (1, True, True), error
    assert_agree(place, {"perturbed, eta=0.5": alone["perturbed, eta=0.5"]})


def test_a_process_waits_for_a_slow_one_beyond_the_limit_that_xla_has(alone, tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_collective_timeout_seconds=2")  # in place of 30 minutes
    place = Workplace(tmp_path / "two", LONGER)
    for status, error in map(finish, pair(place, prelude=SLOW_HERE)):
        assert status == 0, error
    assert_agree(place, alone)
