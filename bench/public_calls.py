"""Times the public functions and commands: `python -m bench.public_calls [WORD ...]`.

A word keeps only the rows whose names contain it. public_calls.md has the method and the table.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd

import ftpl_jax as fj
from bench.timing import machine, print_header, print_row, timed
from ftpl_jax.cli import main

ROWS = []


def row(names, unit, small, large):
    """Register a function that takes a size, does what is not to be timed, and returns the call to time."""
    return lambda prepare: ROWS.append((names, unit, (small, large), prepare))


def uniform(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape)


def wells(dim, rounds, **source):
    def well(x, z):  # a new function each time, so that no row runs another's programs
        return -jnp.exp(-25 / dim * jnp.sum((x - z) ** 2))

    source = source or {"data": uniform(rounds, dim)}
    return fj.Problem(well, fj.Box(-1, 1, dim=dim), rounds=rounds, **source)


def simulating(problem, learner, **options):
    return partial(fj.simulate, problem, learner, progress=False, **options)


def drawn(*plots):
    for plot in plots:
        plot().figure.canvas.draw()
        plt.close("all")


@row("`Problem` from a frame", "rows of 10", 100, 1_000_000)
def _(rounds):
    frame = pd.DataFrame(uniform(rounds, 10))
    return lambda: wells(10, rounds, data=frame).rounds


@row("`Problem` with `Features`, on `Ball` and `Simplex`, with the 11 `adversaries`", "rounds", 100, 100_000)
def _(rounds):
    kinds, signal = fj.adversaries, uniform(rounds, 2)
    sources = [
        kinds.Fixed(signal),
        kinds.IID(partial(jax.random.normal, shape=(2,))),
        kinds.Oblivious(lambda key, t: jnp.full(2, jnp.sin(t))),
        kinds.Adaptive(None, lambda state, action, key: (state, -action)),
        kinds.Drifting(signal[0], signal[1], 50),
        kinds.Switching(signal, 10),
        kinds.Periodic(signal),
        kinds.Predictable(signal),
        kinds.RandomSigns(),
        kinds.Foreseeing(),
    ]
    linear = partial(fj.Problem, fj.Features(lambda z: z, lambda x: x), rounds=rounds)
    return lambda: [
        *(linear(fj.Simplex(2), adversary=source) for source in sources),
        linear(fj.Ball(), adversary=kinds.NoiseProbing()),
    ]


@row("every problem and game of `catalog`", "rounds", 16, 150)
def _(rounds):
    makers = (fj.catalog.PROBLEMS | fj.catalog.GAMES).values()
    return lambda: [make(rounds=rounds) for make in makers]


@row("every function of `theory`", "rounds", 100, 10_000)
def _(rounds):
    theory = fj.theory
    return lambda: [
        theory.tuned_rate(rounds, [2, 2], 1),
        theory.sn_rate(rounds, 2, 1),
        theory.agh_rate(rounds),
        theory.hedge_rate(rounds, 1, 3),
        theory.derived_bound(rounds, 0.1, [2, 2], 1),
        theory.sn_bound(rounds, 0.1, 2, 2, 1),
        theory.hedge_bound(rounds, 0.1, 2, 2, 1, 1),
        theory.finite_hedge_bound(rounds, 0.1, 10, 1),
        theory.optimistic_ogd_bound(0.1, 1, rounds),
        theory.number_guessing_bound(rounds),
        theory.deterministic_lower_bound(rounds, 2),
        theory.random_signs_regret(rounds),
        theory.worst_linear_regret(rounds, 0.1, fj.noise.Exponential().cdf),
    ]


@row("`simulate`, `FTPL` in 2 dimensions", "rounds", 100, 2000)
def _(rounds):
    return simulating(wells(2, rounds), fj.FTPL())


@row("`simulate`, `FTPL` in 8 dimensions against `IID`, 128 seeds", "rounds", 20, 200)
def _(rounds):
    adversary = fj.adversaries.IID(partial(jax.random.uniform, shape=(8,), minval=-1))
    return simulating(wells(8, rounds, adversary=adversary), fj.FTPL(1.0), seeds=128)


@row("`simulate`, `Hedge` on a `Finite` set of experts, 200 rounds", "experts", 10, 500)
def _(experts):
    problem = fj.Problem(lambda x, z: x @ z, fj.Finite(np.eye(experts)), uniform(200, experts))
    return simulating(problem, fj.Hedge())


@row("`compare` `OGD`, `OptimisticOGD`, `OMD` and linearised `FTRL` in 2 dimensions", "rounds", 100, 5000)
def _(rounds):
    learners = [fj.OGD(), fj.OptimisticOGD(), fj.OMD(), fj.FTRL(linearised=True)]
    return partial(fj.compare, wells(2, rounds), learners, audit=False, progress=False)


@row("`simulate`, `FTL` in 1 dimension with `switches=3`, 2 seeds", "rounds", 100, 2000)
def _(rounds):
    return simulating(wells(1, rounds), fj.FTL(), seeds=2, switches=3, audit=False)


@row("`sweep` of `OFTPL` in 1 dimension, 200 rounds, with its table and plot", "rates", 2, 50)
def _(rates):
    grid = {"eta": np.geomspace(0.1, 10, rates).tolist()}
    run = partial(fj.sweep, wells(1, 200), fj.OFTPL(), grid, progress=False)

    def call():
        results = run()
        drawn(partial(results.plot_against, "eta"))
        return results.to_pandas(), results.difference(*list(results)[:2])

    return call


@row("a `Result`'s text, `bounds`, tables, 2 plots, `save` and `load`; `fit_exponent`", "seeds", 100, 50_000)
def _(seeds):
    problem = wells(1, 50)
    options = {"seeds": seeds, "record_actions": True, "comparator": fj.oracles.Grid()}
    result = simulating(problem, fj.Hedge(points=64), **options)()

    def call():
        result.save("result.nc")
        drawn(result.plot, partial(result.plot_landscape, problem))
        tables = result.to_pandas(), result.to_xarray(), fj.load("result.nc")
        return str(result), result.bounds(), tables, fj.fit_exponent([1, 2], [result.regret] * 2)

    return call


@row("`prepare`, `Streams` and `History`: `OGD` stepped by hand, with no `jit`", "rounds", 10, 100)
def _(rounds):
    problem = wells(1, rounds)

    def call():
        (learner, setting), streams = fj.prepare(problem, fj.OGD()), fj.Streams(0, 0)
        state, past = learner.init(setting, streams.learner_init), fj.History.empty(problem)
        for t, z in enumerate(problem.adversary.data):
            action, _ = learner.act(state, past, streams.learner_act(t))
            state, past = learner.update(state, action, problem.round_loss(z)), past.add(z)
        return past(action)

    return call


@row("a draw from each of the 7 laws of `noise`", "dimensions", 2, 1_000_000)
def _(dim):
    laws = [getattr(fj.noise, name)() for name in fj.noise.__all__ if name != "Noise"]
    return lambda: [law.sample(jax.random.key(0), dim) for law in laws]


@row("a `Mixture` of the 5 other `guesses`, updated and read in every round", "rounds", 100, 2000)
def _(rounds):
    kinds, problem = fj.guesses, wells(2, rounds)
    data, setting = problem.adversary.data, problem.setting
    guess = kinds.Mixture(
        [kinds.Last(), kinds.Periodic(7), kinds.Mean(), kinds.Fading(), kinds.Forecast(data)]
    )

    def step(state, z):
        return guess.update(state, problem.round_loss(z)), guess.value(state, z)

    return jax.jit(lambda: jax.lax.scan(step, guess.init(setting), data)[1])


def rugged():
    return lambda x: jnp.sum(x**2 - jnp.cos(6 * x))


@row("`minimize`, with a proof in 2", "dimensions", 2, 100)
def _(dim):
    return partial(fj.minimize, rugged(), fj.Box(-2, 2, dim=dim))


@row("`minimize` with `Grid`, `Linear`, `Degraded` and `textbook`; `trace`; `LossTable`", "dimensions", 1, 4)
def _(dim):
    kinds, fn, box = fj.oracles, rugged(), fj.Box(-2, 2, dim=dim)
    plain, points = kinds.textbook(8, 20, 0.02), uniform(10**dim, dim)
    oracles = [kinds.Grid(33), kinds.Linear(), kinds.Degraded(0.1, exact=plain), plain]
    table = kinds.LossTable(lambda x, y: fn(x - y), fj.Finite(points))
    return lambda: [
        *(fj.minimize(fn, box, oracle) for oracle in oracles),
        kinds.trace(fn, box, plain),
        table.optimize(points[:10], np.ones(10)),
    ]


@row("`benchmark_oracles` on two grids in 1 dimension", "rounds", 20, 200)
def _(rounds):
    oracles = {"coarse": fj.oracles.Grid(9), "fine": fj.oracles.Grid(65)}
    return partial(fj.benchmark_oracles, wells(1, rounds), oracles, eta=1.0, progress=False)


@row("`games.solve` in 1 dimension, with its 2 plots", "rounds", 64, 2048)
def _(rounds):
    game = fj.games.Game(lambda x, y: (x[0] - y[0]) ** 2, fj.Box(-1, 1), fj.Box(-1, 1), rounds)

    def call():
        solution = game.solve()
        drawn(solution.plot, solution.plot_strategies)

    return call


@row("20 steps of `optim`'s 4 learners under `o2nc`, and its 4 readers", "parameters", 100, 1_000_000)
def _(size):
    optim, start = fj.optim, jnp.asarray(uniform(size))
    learners = [optim.ogd(0.1), optim.discounted_ogd(0.1), optim.optimistic_ogd(0.1)]
    learners.append(optim.oftrl(0.1, optim.hints.EMA(0.9)))
    optimizers = [optim.o2nc(each, "uniform", radius=1, block=5, diagnostics=True) for each in learners]

    @partial(jax.jit, static_argnums=0)
    def descend(optimizer, x):
        def step(carry, _):
            updates, state = optimizer.update(jnp.sign(carry[0]), carry[1], carry[0])
            return (carry[0] + updates, state), None

        return jax.lax.scan(step, (x, optimizer.init(x)), length=20)[0]

    def read(x, state):
        return (
            optim.block_average(state),
            optim.stationarity(state),
            optim.iterate(state, x),
            optim.diagnostics(state),
        )

    return lambda: [read(*descend(optimizer, start)) for optimizer in optimizers]


@row("`training.train` with its table and plot: 12 runs of a linear model", "steps", 100, 10_000)
def _(steps):
    published = partial(fj.training.published_optimizer, hint=None, steps=steps)
    optimizers, batches = {"adam": optax.adam, "published": published}, list(uniform(steps, 8, 32))
    model = lambda w, batch: jnp.mean((batch @ w - 1) ** 2), partial(jax.random.normal, shape=(32,))

    def call():
        training = fj.training.train(*model, batches, optimizers, rates=[0.01, 0.1], steps=steps, seeds=3)
        drawn(training.plot)
        return training.table()

    return call


def command(words):
    """A new process and output folder for each call. The first call finds no compiled programs."""
    numbers, cache = count(), tempfile.mkdtemp(dir=".")
    variables = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}

    def call():
        arguments = words.format(out=f"{cache}-{next(numbers)}").split()
        subprocess.run(
            [sys.executable, "-m", "ftpl_jax.cli", *arguments],
            env=variables,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    return call


def study(rates):
    learner = f'{{ kind = "ftpl", eta = {np.geomspace(0.1, 10, rates).tolist()} }}'
    Path(f"{rates}.toml").write_text(f'problem.name = "drifting"\nlearners.p = {learner}')
    return f"{rates}.toml"


def finished(rates):
    if not Path(f"done-{rates}").exists():
        with contextlib.redirect_stdout(None):
            main(["run", study(rates), "--out", f"done-{rates}", "--quiet"])
    return f"done-{rates}"


def oracle_study(rounds):
    learner = '{ kind = "ftpl", eta = 1.0, oracle = { kind = "grid", points = 65 } }'
    Path("oracles.toml").write_text(
        f'problem = {{ name = "drifting", rounds = {rounds} }}\nlearners.p = {learner}'
    )
    return "oracles.toml"


def hints(steps):
    return f"hints --rows 1 --seeds 1 --rates 0.003 --layers 1 --held-out 4 --steps {steps}"


WRITES = " --out {out} --quiet"
ROWS += [
    ("`ftpl-jax init`", "", [None], lambda _: command("init {out}")),
    ("`ftpl-jax list`", "", [None], lambda _: command("list")),
    ("`ftpl-jax run`", "rates", (2, 50), lambda rates: command(f"run {study(rates)}{WRITES}")),
    (
        "`ftpl-jax run --dry-run`",
        "rates",
        [50],
        lambda rates: command(f"run {study(rates)} --dry-run{WRITES}"),
    ),
    ("`ftpl-jax show`", "rates", (2, 50), lambda rates: command(f"show {finished(rates)}")),
    ("`ftpl-jax report`", "rates", (2, 50), lambda rates: command(f"report {finished(rates)}")),
    (
        "`ftpl-jax oracles`",
        "rounds",
        (20, 200),
        lambda size: command(f"oracles {oracle_study(size)}{WRITES}"),
    ),
    (
        "`ftpl-jax hints`: `hint_table`, one run",
        "steps",
        (20, 300),
        lambda steps: command(hints(steps) + WRITES),
    ),
]

if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    plt.switch_backend("agg")
    print(machine())
    print_header("call", "size", "first, s", "second, s")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for names, unit, sizes, prepare in ROWS:
            if any(word in names for word in sys.argv[1:] or [""]):
                for size in sizes:
                    call = prepare(size)
                    seconds = [timed(lambda call=call: jax.block_until_ready(call()))[1] for _ in range(2)]
                    label = f"{size:,} {unit}" if size else ""
                    print_row(names * (size == sizes[0]), label, *(f"{time:.2f}" for time in seconds))
