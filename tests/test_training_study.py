"""`train` against plain loops and closed forms, its checkpoints, and its estimates."""

import dataclasses
import itertools
import signal
import subprocess
import sys
import threading
import types
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from matplotlib.figure import Figure
from scipy import stats

from ftpl_jax import optim
from ftpl_jax.training import Training, driver, moving_average, train
from ftpl_jax.training.scheduling import pack_trials
from ftpl_jax.training.trials import Trial

TARGETS = np.random.default_rng(0).normal(1, 0.5, (300, 3)).astype(np.float32)
RANDOM = {
    "o2nc": lambda rate: optim.o2nc(optim.oftrl(rate, optim.hints.LookAhead(), diagnostics=True)),
    "noisy": lambda rate: optax.noisy_sgd(rate, key=jax.random.key(0)),
}


def loss(x, target):
    return jnp.sum((x - target) ** 2)


def study(**changes):
    arguments = {"loss": loss, "init": lambda key: jnp.zeros(3), "batches": TARGETS, "steps": 12, "seeds": 2}
    return train(**arguments | {"optimizers": {"sgd": optax.sgd}, "rates": [0.1]} | changes)


@pytest.fixture
def steps_taken(monkeypatch):
    """The length of every stretch of every run that is trained."""
    taken, extend = [], Trial.extend
    monkeypatch.setattr(Trial, "extend", lambda run, new: (taken.append(len(new["loss"])), extend(run, new)))
    return taken


@pytest.mark.parametrize("memory", [1, 1000, None], ids=["alone", "padded", "together"])
def test_every_run_follows_the_closed_form_however_they_are_packed(memory):
    """Gradient descent on a square is a linear recurrence. The stream can be read only once."""
    optimizers = {"sgd": optax.sgd, "half": lambda r: optax.sgd(r / 2), "third": lambda r: optax.sgd(r / 3)}
    rates, held_out = [0.01, 0.03, 0.2], TARGETS[-4:]
    data = study(
        batches=iter(TARGETS),
        steps=290,
        optimizers=optimizers,
        rates=rates,
        seeds=1,
        held_out=held_out,
        memory=memory,
    ).data
    for (divisor, name), rate in itertools.product(enumerate(optimizers, 1), rates):
        x, expected = np.zeros(3), []
        for target in TARGETS[:290]:
            expected.append(((x - target) ** 2).sum())
            x = x - 2 * rate / divisor * (x - target)
        run = data.sel(optimizer=name, rate=rate, seed=0)
        np.testing.assert_allclose(run.loss, expected, rtol=1e-3)
        np.testing.assert_allclose(run.held_out, ((x - held_out) ** 2).sum(1).mean(), rtol=1e-4)


def test_a_seed_starts_alike_everywhere_and_the_diagnostics_match_a_plain_loop():
    def hinted(rate):
        return optim.oftrl(rate, optim.hints.LookAhead(), diagnostics=True)

    def init(key):
        return jnp.full(3, 2 + jax.random.uniform(key))

    optimizers = {"adam": optax.adam, "hinted": hinted}
    data = study(
        loss=lambda x, t: loss(x, t["z"]),
        batches=({"z": t} for t in TARGETS),
        init=init,
        optimizers=optimizers,
        rates=[0.1, 0.2],
    ).data
    first = data.loss.sel(step=1).values
    assert (first == first[0, 0]).all() and first[0, 0, 0] != first[0, 0, 1]
    assert data.cosine.sel(optimizer="adam").isnull().all()

    @jax.jit
    def step(x, state, target):
        value_fn = partial(loss, target=target)
        update, state = hinted(0.2).update(jax.grad(value_fn)(x), state, x, value_fn=value_fn)
        return x + update, state

    run = data.sel(optimizer="hinted", rate=0.2, seed=1)
    x = np.full(3, np.roots([3, -2 * TARGETS[0].sum(), TARGETS[0] @ TARGETS[0] - first[0, 0, 1]]).max())
    state = hinted(0.2).init(x)
    for target, value, cosine in zip(TARGETS, run.loss.values, run.cosine.values, strict=False):
        assert value == pytest.approx(float(loss(x, target)), rel=1e-3)
        x, state = step(x, state, target)
        assert cosine == pytest.approx(float(optim.diagnostics(state)["cosine"]), abs=1e-3)


def test_each_seed_has_its_own_draws_and_an_interrupted_study_goes_on_exactly(
    tmp_path, monkeypatch, steps_taken
):
    options = {"optimizers": RANDOM, "init": lambda key: jnp.zeros(3, jnp.bfloat16), "held_out": TARGETS[-2:]}
    whole = study(**options).data
    assert (whole.held_out.diff("seed") != 0).all()
    steps_taken.clear()
    begin = driver.Driver.train

    def interrupted(self, pack, device):
        """Ctrl-C arrives during the first step."""

        def report(count):
            if pack[0][0].optimizer == "o2nc" and pack[0][0].step == 1:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                assert self.workers.stopping.wait(20)

        begin(dataclasses.replace(self, report=report), pack, device)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(driver.Driver, "train", interrupted)
        study(directory=tmp_path, **options)
    assert 0 < sum(steps_taken) < 4 * 12
    assert study(directory=tmp_path, **options).data.identical(whole)
    assert sum(steps_taken) == 4 * 12


def test_a_crash_leaves_the_last_checkpoint_and_a_damaged_one_is_redone(tmp_path, monkeypatch, steps_taken):
    options, rows = {"optimizers": {"noisy": RANDOM["noisy"]}, "seeds": 1}, driver._rows
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            driver, "_rows", lambda stacks, first, count: 1 / 0 if first else rows(stacks, 0, count)
        )
        study(directory=tmp_path, checkpoint_seconds=0, **options)
    resumed = study(directory=tmp_path, **options)
    assert sum(steps_taken) == 12
    assert resumed.data.identical(study(**options).data)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:100])
    with pytest.warns(UserWarning, match=f"{file.name} is damaged"):
        assert study(directory=tmp_path, **options).data.identical(resumed.data)


def test_a_checkpoint_reaches_the_disk_before_it_takes_the_last_ones_place(tmp_path, monkeypatch):
    events, replace = [], Path.replace
    monkeypatch.setattr("os.fsync", lambda file: events.append("sync"))
    monkeypatch.setattr(Path, "replace", lambda *paths: events.append("rename") or replace(*paths))
    study(directory=tmp_path, optimizers={"sgd": optax.sgd}, seeds=1)
    assert events == ["sync", "rename"]


def test_checkpoints_that_cost_much_are_far_apart(tmp_path, monkeypatch):
    """On this clock a step takes 1 second and a save 2."""
    clock, saved_at, save, extend = [0], [], driver.save_group, Trial.extend

    def slow_step(run, curves):
        clock[0] += len(curves["loss"])
        extend(run, curves)

    def slow_save(group, carry):
        clock[0] += 2
        saved_at.append(group[0].step)
        save(group, carry)

    monkeypatch.setattr(driver, "monotonic", lambda: clock[0])
    monkeypatch.setattr(Trial, "extend", slow_step)
    monkeypatch.setattr(driver, "save_group", slow_save)
    options = {"optimizers": {"sgd": optax.sgd}, "seeds": 1, "steps": 40, "batches": [TARGETS[0]] * 40}
    study(directory=tmp_path, checkpoint_seconds=1, **options)
    assert saved_at == [1, 19, 37, 40]


SIGNALLED = """
import os, sys, optax, ftpl_jax as fj

def watch(event, details):
    if event == "os.rename" and str(details[1]).endswith(".npz") and int(sys.argv[2]):
        number, sys.argv[2] = int(sys.argv[2]), 0
        os.kill(os.getpid(), number)

sys.addaudithook(watch)
fj.training.train(
    lambda x, y: (x - y) ** 2, lambda key: 0.0, [1.0] * 5000, {"sgd": optax.sgd},
    rates=[0.1], steps=5000, seeds=1, directory=sys.argv[1], checkpoint_seconds=0,
)
"""


@pytest.mark.slow
def test_sigterm_leaves_a_checkpoint_and_the_draft_of_a_kill_is_removed(tmp_path):
    def left_after(number):
        ended = subprocess.run([sys.executable, "-c", SIGNALLED, tmp_path, str(int(number))], check=False)
        assert ended.returncode == -number
        return sorted(path.suffix for path in tmp_path.iterdir())

    assert left_after(signal.SIGTERM) == [".npz"]
    for path in tmp_path.iterdir():
        path.unlink()
    assert left_after(signal.SIGKILL) == [".unfinished"]
    assert left_after(0) == [".npz"]


def scaled_loss(last):
    """It closes over an array that is too long to be printed whole."""
    scales = jnp.ones(5000).at[2500].set(last)
    return lambda x, target: loss(x, target) * scales.prod()


@pytest.mark.parametrize(
    ("change", "runs_trained"),
    [
        ({"seeds": 2, "optimizers": {"renamed": optax.sgd, "twin": optax.sgd}}, 1),
        ({"optimizers": {"sgd": lambda rate: optax.sgd(rate * 1.01)}}, 1),
        ({"loss": scaled_loss(2)}, 1),
        ({"init": lambda key: jnp.ones(3)}, 1),
        ({"batches": TARGETS[1:]}, 1),
        ({"key": 1}, 1),
        ({"loss": scaled_loss(1)}, 0),
    ],
)
def test_only_runs_that_still_apply_are_reused(change, runs_trained, tmp_path, steps_taken):
    options = {"loss": scaled_loss(1), "seeds": 1, "directory": tmp_path}
    study(**options)
    study(**options | change)
    assert sum(steps_taken) == 12 * (1 + runs_trained)


def test_runs_too_large_to_share_the_memory_take_turns(monkeypatch):
    events, begin = [], driver.Driver.train
    monkeypatch.setattr("psutil.virtual_memory", lambda: types.SimpleNamespace(available=1))
    monkeypatch.setattr(
        driver.Driver, "train", lambda *a: (events.append("in"), begin(*a), events.append("out"))
    )
    study(memory=1)
    assert events == ["in", "out"] * 2


def test_whole_numbers_that_float32_would_round_are_refused():
    with pytest.raises(ValueError, match="batches has the whole number 20240101"):
        study(batches=[np.full(3, 20240101.0)], steps=1)


def test_x64_reaches_the_workers():
    with jax.enable_x64(True):
        losses = study(batches=[np.full(3, 1 + 1e-12)], steps=1).data.loss
    assert float(losses.max()) - 3 == pytest.approx(6e-12, rel=1e-2, abs=0)


@pytest.mark.parametrize("capacity", [1, 4, 7, 40, 1000])
@pytest.mark.parametrize("workers", [1, 2, 8])
def test_packs_hold_every_run_once_within_the_capacity(capacity, workers):
    runs = [Trial(name, 0.1, seed, None, step=5 * (seed > 12)) for name in "abcde" for seed in range(15)]
    group_size, packs = pack_trials(runs, capacity, workers)
    assert sorted(id(run) for pack in packs for group in pack for run in group) == sorted(map(id, runs))
    assert len(packs) >= workers
    for pack in packs:
        assert group_size * len(pack) <= capacity and max(map(len, pack)) <= group_size
        assert len({run.step for group in pack for run in group}) == 1
        assert all(len({run.optimizer for run in group}) == 1 for group in pack)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"batches": TARGETS[:5]}, "ended after 5 batches, and 12 are needed"),
        ({"batches": []}, "batches is empty"),
        ({"batches": [np.ones(3), np.ones(2)]}, r"batch 1 is float64\[2\]"),
        ({"batches": {"x": TARGETS}}, "must be a batch of numbers"),
        ({"batches": [np.full(3, 2**40)] * 12}, "beyond the range of int32"),
        ({"held_out": itertools.cycle(TARGETS)}, "held_out must have a length"),
        ({"loss": lambda x, target: x - target}, "must return one number"),
        ({"init": np.zeros(3)}, "init must be a function of a key"),
        ({"optimizers": [optax.sgd]}, "must map one or more names"),
        ({"optimizers": {"a": optax.sgd(0.1)}}, "must be a function of the rate"),
        ({"optimizers": {"a": lambda rate: rate}}, "GradientTransformation"),
        ({"rates": 0.1}, "rates must be a list"),
        ({"rates": [0.1, 0.1]}, "a number twice"),
        ({"rates": [-0.1]}, "each rate must be positive"),
        ({"seeds": 0}, "seeds must be at least 1"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        study(**mistake)


def test_the_moving_average_weights_by_elapsed_steps():
    values = np.random.default_rng(0).normal(size=(2, 30))
    values[0, 7], values[1, 20:] = np.inf, np.nan
    weights = np.tril(0.5 ** (np.subtract.outer(np.arange(30), np.arange(30)) / 4))
    known = np.isfinite(values)
    expected = np.where(known, values, 0) @ weights.T / (known @ weights.T)
    np.testing.assert_allclose(moving_average(values, 4), np.where(known, expected, np.nan))


@pytest.fixture
def made_up():
    """Both optimizers would be best at the highest rate, but there a seed of the second diverges."""
    finals = np.random.default_rng(0).normal(0, 0.1, (2, 3, 5)) + np.array([3, 2, 1])[:, None]
    finals[1, 2, 0] = np.inf
    runs = [{"loss": np.full(4, 2 * final), "held_out": final} for final in finals.ravel()]
    return finals, Training.of(runs, ["a", "_$b$ é"], [0.1, 0.2, 0.4])


def test_differences_are_paired_and_a_diverged_rate_is_never_best(made_up):
    finals, training = made_up
    a, b = training.optimizers
    assert (training.best_rate(a), training.best_rate(b)) == (0.4, 0.2)
    expected = stats.ttest_rel(finals[1, 1], finals[0, 2]).confidence_interval()
    assert training.difference(b, a)[2:] == pytest.approx(expected)
    assert training.difference(b, a, 0.1, "loss").mean == pytest.approx(
        2 * (finals[1, 0] - finals[0, 0]).mean()
    )
    np.testing.assert_allclose(training.table().held_out, [*finals.mean(2).ravel()[:-1], np.nan])
    assert "0.4 (highest)" in str(training)
    with pytest.raises(ValueError, match=r"no rate 0\.3; it has 0\.1, 0\.2, 0\.4"):
        training.estimate(a, 0.3)


def test_a_study_is_saved_and_drawn_with_its_names_as_text(made_up, tmp_path):
    finals, training = made_up
    training.save(tmp_path / "study.nc")
    loaded = Training.load(tmp_path / "study.nc")
    assert loaded.data.equals(training.data)
    ax = loaded.plot(baseline="a", ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_legend().texts] == ["a", r" _\$b\$ é"]
    np.testing.assert_allclose(ax.lines[1].get_ydata(), 2 * (finals[1, 1] - finals[0, 2]).mean())


def test_look_ahead_trains_under_a_mask_and_multi_steps():
    def make(rate):
        looking = optim.optimistic_ogd(rate, optim.hints.LookAhead())
        return optax.MultiSteps(
            optax.partition({"on": looking, "off": optax.set_to_zero()}, ["on", "off"]), 1
        )

    training = train(
        lambda params, _: (params[0] - params[1]) ** 2,
        lambda _: [4.0, 3.0],
        [0.0, 0.0],
        {"masked": make},
        rates=[0.25],
        steps=2,
        seeds=1,
    )
    assert training.data.loss.values.ravel().tolist() == [1, 0.25**2]
