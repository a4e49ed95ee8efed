"""The cost of an `oftrl` update beside `optax.adam`'s: `python -m bench.optimizers`.

Each is jitted with its state and parameters donated, and timed with `apply_updates`, as in a training step.
The optimizers take turns, and each keeps its median. A ratio above 1 means that `oftrl` is slower.
"""

import argparse
from functools import partial
from statistics import median

import jax
import jax.numpy as jnp
import optax

from bench.timing import machine, print_header, print_row, timed
from ftpl_jax.optim import hints, o2nc, oftrl

RATE = 1e-3
LAYOUTS = {"1 array": [(10_000_000,)], "40 matrices": [(500, 500)] * 40}
OPTIMIZERS = {
    "optax.adam": optax.adam(RATE),
    "no hint": oftrl(RATE),
    **{
        type(hint).__name__: oftrl(RATE, hint)
        for hint in (hints.Last(), hints.EMA(), hints.Mean(), hints.RMS(), hints.StepMix())
    },
    "EMA under o2nc": o2nc(oftrl(RATE, hints.EMA())),
}


def stepper(optimizer, gradient, donate):
    @partial(jax.jit, donate_argnums=(1, 2) if donate else ())
    def step(gradient, state, params):
        updates, state = optimizer.update(gradient, state, params)
        return state, optax.apply_updates(params, updates)

    params = jax.tree.map(jnp.ones_like, gradient)
    carry = [optimizer.init(params), params]

    def run():
        carry[:] = jax.block_until_ready(step(gradient, *carry))

    run()
    return run


def seconds(shapes, turns, donate):
    gradient = [jax.random.normal(jax.random.key(index), shape) for index, shape in enumerate(shapes)]
    runs = {name: stepper(optimizer, gradient, donate) for name, optimizer in OPTIMIZERS.items()}
    times = [{name: timed(run)[1] for name, run in runs.items()} for _ in range(turns)]
    return {name: median(turn[name] for turn in times) for name in runs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=21)
    options = parser.parse_args()
    print(machine(), end="\n\n")
    print_header("10 million parameters", "Adam, ms", *list(OPTIMIZERS)[1:])
    for layout, shapes in LAYOUTS.items():
        for donate in (True, False):
            adam, *ours = seconds(shapes, options.turns, donate).values()
            ratios = (f"{time / adam:.2f}" for time in ours)
            print_row(layout + ("" if donate else ", not donated"), f"{adam * 1e3:.1f}", *ratios)


if __name__ == "__main__":
    main()
