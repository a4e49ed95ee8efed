"""Trains one model with many optimizers, rates and seeds."""

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Sized
from contextlib import nullcontext
from itertools import product
from pathlib import Path

import jax
import numpy as np
from jax import Array
from tqdm import tqdm

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._core.files import remove_abandoned_drafts
from ftpl_jax._core.interrupts import interruptible, unwinding_on_sigterm
from ftpl_jax._jax.fingerprints import is_unknown
from ftpl_jax.optim.conversion import Stream
from ftpl_jax.training.driver import Driver
from ftpl_jax.training.outcome import Training
from ftpl_jax.training.plan import Plan, record
from ftpl_jax.training.scheduling import Workers, pack_trials
from ftpl_jax.training.steps import Loss, OptimizerFactory
from ftpl_jax.training.trials import Trial


@interruptible()
def train(
    loss: Loss,
    init: Callable[[Array], PyTree],
    batches: Iterable[PyTree],
    optimizers: Mapping[str, OptimizerFactory],
    *,
    rates: Sequence[float],
    steps: int,
    seeds: int = 5,
    held_out: Collection[PyTree] | None = None,
    key: int | Array = 0,
    directory: str | Path | None = None,
    checkpoint_seconds: float = 60,
    memory: int | None = None,
    progress: bool = True,
) -> Training:
    """Train every optimizer at every rate from every seed, all on the same batches.

    A seed decides the initial parameters and an optimizer's random draws, such as the scalings of `o2nc`.
    These are the same for all optimizers and rates, so differences are paired.

    Args:
        loss: `loss(params, batch)`, one number.
        init: `init(key)`, the initial parameters.
        batches: Any iterable of pytrees of arrays, all of one shape. It is read once.
        optimizers: For each name, a function from a rate to an optax transformation. The rate is traced.
            `update` is given `params`, and `value`, `grad` and `value_fn` on the current batch.
        rates: The learning rates.
        steps: The number of batches to train on.
        seeds: The number of runs of each optimizer at each rate.
        held_out: A list of batches, whose mean loss is taken after the last step.
        key: The root of all the seeds.
        directory: Keep checkpoints here, and go on from those whose code, data, rate and seed match.
        checkpoint_seconds: The time between checkpoints, or more where saving would take over a tenth of
            the run. With 0 they come as often as they can. Ctrl-C and SIGTERM make one too.
        memory: The bytes that the runs on one device or core may take. By default, half of an accelerator's
            memory, or what suits a processor's cache.
        progress: Show a progress bar on a terminal.

    Example:
        >>> training = fj.training.train(
        ...     lambda x, target: (x - target) ** 2, lambda key: 0.0, [1.0] * 3, {"sgd": optax.sgd},
        ...     rates=[0.25], steps=3, seeds=1)
        >>> training.data.loss.squeeze().values.tolist()
        [1.0, 0.25, 0.0625]
    """
    _check_functions(loss, init, optimizers)
    rates = checked_rates(rates)
    steps = checks.whole("steps", steps)
    seeds = checks.whole("seeds", seeds)
    checkpoint_seconds = checks.positive("checkpoint_seconds", checkpoint_seconds, or_zero=True)
    workers = Workers()
    root = Stream.of(key).key
    memory = workers.memory if memory is None else checks.whole("memory", memory)
    if not isinstance(held_out, Sized | None):
        raise TypeError("held_out must have a length, as a list of batches does; a stream might never end")
    folder = None if directory is None else Path(directory)
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        remove_abandoned_drafts(folder)
    if held_out is not None:
        held_out = record("held_out", held_out, len(held_out), folder)
    plan = Plan(jax.jit(loss), init, optimizers, record("batches", batches, steps, folder), held_out, root)

    fingerprints = {} if folder is None else _known_fingerprints(plan)
    trials = []
    for name, rate, seed in product(optimizers, rates, range(seeds)):
        path = None
        if folder is not None and name in fingerprints:
            path = folder / f"{fingerprints[name]}-{rate!r}-{seed}.npz"
        trials.append(Trial(name, rate, seed, path))
    # One optimizer under two names has one checkpoint file, so one trial must stand for both.
    distinct = {_identity(trial): trial for trial in trials}
    for trial in distinct.values():
        trial.resume(steps, len(jax.tree.leaves(plan.carries[trial.optimizer])))

    if pending := [trial for trial in distinct.values() if trial.step < steps]:
        capacity = max(memory // plan.bytes_per_trial, 1)
        group_size, packs = pack_trials(pending, capacity, len(workers.devices))
        pack_bytes = plan.bytes_per_trial * group_size * max(map(len, packs))
        done = sum(trial.step for trial in distinct.values())
        total = steps * len(distinct)
        hidden = None if progress else True  # with None, tqdm shows the bar only on a terminal
        with tqdm(total=total, initial=done, unit="step", leave=False, disable=hidden) as bar:
            driver = Driver(plan, workers, group_size, checkpoint_seconds, bar.update)
            with unwinding_on_sigterm() if fingerprints else nullcontext():
                workers.run(driver.train, packs, pack_bytes)
    return Training.of([distinct[_identity(trial)].measured for trial in trials], list(optimizers), rates)


def _identity(trial: Trial) -> Path | int:
    return trial.path or id(trial)


def _known_fingerprints(plan: Plan) -> dict[str, str]:
    known = {name: digest for name, digest in plan.fingerprints.items() if not is_unknown(digest)}
    if unknown := [name for name in plan.fingerprints if name not in known]:
        warnings.warn(
            f"the runs of {', '.join(unknown)} call code outside JAX, such as a callback. "
            "A change in it could not be seen, so they keep no checkpoints",
            stacklevel=4,
        )
    return known


def checked_rates(rates: Sequence[float]) -> list[float]:
    if np.ndim(rates) != 1 or not len(rates):
        raise TypeError(f"rates must be a list of one or more numbers, got {rates!r}")
    ordered = sorted(checks.positive("each rate", rate) for rate in rates)
    if len(set(ordered)) < len(ordered):
        raise ValueError(f"rates has a number twice: {ordered}")
    return ordered


def _check_functions(
    loss: Loss, init: Callable[[Array], PyTree], optimizers: Mapping[str, OptimizerFactory]
) -> None:
    is_named = isinstance(optimizers, Mapping) and all(isinstance(name, str) for name in optimizers)
    if not is_named or not optimizers:
        raise TypeError("optimizers must map one or more names to functions, such as {'adam': optax.adam}")
    expected = [("loss", loss, "params and a batch"), ("init", init, "a key")]
    expected += [(f"optimizers[{name!r}]", make, "the rate") for name, make in optimizers.items()]
    for name, function, arguments in expected:
        if not callable(function):
            raise TypeError(f"{name} must be a function of {arguments}, got {type(function).__name__}")
