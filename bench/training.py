"""A training study beside optax run once per setting: `python -m bench.training`.

Both baselines compile once per optimizer, with the rate traced and the batches already on the device. One
calls a jitted step from Python, and the other scans a whole run. Every time includes compiling.
"""

import argparse
from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import optax

from bench.timing import machine, print_header, print_row, timed
from ftpl_jax.optim import hints, oftrl
from ftpl_jax.training import Corpus, gpt, text, train
from ftpl_jax.training.steps import initial_params

RATES = [3e-4, 1e-3, 3e-3]
OPTIMIZERS = {
    "adam": partial(optax.adam, eps=0, eps_root=1e-8),
    "last": partial(oftrl, hint=hints.Last()),
    "ema": partial(oftrl, hint=hints.EMA()),
    "mix": partial(oftrl, hint=hints.StepMix()),
}


def perceptron(sizes, steps, batch=32):
    def init(key):
        shapes = zip(jax.random.split(key, len(sizes) - 1), sizes, sizes[1:], strict=False)
        return [(jax.random.normal(own, (m, n)) / m**0.5, jnp.zeros(n)) for own, m, n in shapes]

    def loss(params, inputs):
        x = inputs
        for weights, bias in params[:-1]:
            x = jnp.tanh(x @ weights + bias)
        return jnp.mean((x @ params[-1][0] + params[-1][1] - jnp.abs(inputs[:, :1])) ** 2)

    return loss, init, np.random.default_rng(0).normal(size=(steps, batch, sizes[0])).astype(np.float32)


def language_model(layers, width, context, batch, steps):
    model = gpt.GPT2(256, context, width, layers, heads=2)
    batches, _ = Corpus.of(text.builtin()).split(context, batch, 1)
    return model.loss, model.initial_params, np.array([next(batches) for _ in range(steps)])


WORKLOADS = {
    "perceptron 8-32-1": (partial(perceptron, [8, 32, 1], 10_000), 8),
    "perceptron 32-64-64-1": (partial(perceptron, [32, 64, 64, 1], 2000), 8),
    "GPT-2, 1 layer of 32, 4 x 16 bytes": (partial(language_model, 1, 32, 16, 4, 1000), 5),
    "GPT-2, the preset tiny": (partial(language_model, 2, 64, 64, 8, 300), 2),
}


def one_step(loss, make, rate, carry, batch):
    params, state = carry
    value, gradient = jax.value_and_grad(loss)(params, batch)
    updates, state = make(rate).update(gradient, state, params)
    return (optax.apply_updates(params, updates), state), value


def looped(step, batches):
    batches = jax.device_put(list(batches))

    @partial(jax.jit, donate_argnums=1)
    def logged(rate, progress, batch):
        carry, curve, index = progress
        carry, value = step(rate, carry, batch)
        return carry, curve.at[index].set(value), index + 1

    def run(rate, carry):
        progress = carry, jnp.zeros(len(batches)), jnp.int32(0)
        for batch in batches:
            progress = logged(rate, progress, batch)
        return progress[1]

    return run


def scanned(step, batches):
    run = jax.jit(lambda batches, rate, carry: jax.lax.scan(partial(step, rate), carry, batches)[1])
    return partial(run, jnp.asarray(batches))


def one_by_one(runner, loss, init, batches, seeds):
    draw, curves = jax.jit(partial(initial_params, init, jax.random.key(0))), []
    for make in OPTIMIZERS.values():
        run, begin = runner(partial(one_step, loss, make), batches), jax.jit(make(0.0).init)
        for rate, seed in product(RATES, range(seeds)):
            params = draw(seed)
            curves.append(run(jnp.float32(rate), (params, begin(params))))
    return np.array(curves)


def side_by_side(loss, init, batches, seeds):
    training = train(
        loss, init, batches, OPTIMIZERS, rates=RATES, steps=len(batches), seeds=seeds, progress=False
    )
    return training.data.loss.values.reshape(-1, len(batches))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the workloads whose names hold this")
    options = parser.parse_args()
    print(machine(), end="\n\n")
    print_header("model", "runs x steps", "study, s", "steps per s", "jitted loop", "scan")
    for name, (build, seeds) in WORKLOADS.items():
        if options.only not in name:
            continue
        workload, outcomes = build(), []
        for method in (side_by_side, partial(one_by_one, looped), partial(one_by_one, scanned)):
            jax.clear_caches()
            outcomes.append(timed(partial(method, *workload, seeds)))
        (curves, seconds), *baselines = outcomes
        for theirs, _ in baselines:  # later on, rounding errors grow
            np.testing.assert_allclose(curves[:, :20], theirs[:, :20], rtol=1e-3)
        ratios = (f"{time / seconds:.2f}x" for _, time in baselines)
        print_row(
            name, "{} x {}".format(*curves.shape), f"{seconds:.1f}", f"{curves.size / seconds:,.0f}", *ratios
        )


if __name__ == "__main__":
    main()
