"""Under explicit mesh axes a state is sharded as its parameters are. Run as a script, this file checks it."""

import os
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import PartitionSpec

from ftpl_jax import optim
from ftpl_jax.optim import hints

HINTS = {f"row {row}": hint for row, hint in hints.ROWS.items()} | {
    "look-ahead": hints.LookAhead(),
    "custom": hints.Custom(lambda h, g: g - h),
}
OPTIMIZERS = {
    "everything": optim.o2nc(
        optim.oftrl(0.1, hints.RMS(), diagnostics=True), "uniform", radius=0.2, block=2, diagnostics=True
    ),
    "ogd": optim.ogd(0.1, radius=0.2),
    "discounted": optim.discounted_ogd(0.1),
    "optimistic": optim.optimistic_ogd(0.1, radius=0.2, diagnostics=True),
    "unhinted": optim.optimistic_ogd(0.1, None, diagnostics=True),
    "exponential": optim.o2nc(optax.adam(0.1), block=2, diagnostics=True),
} | {name: optim.oftrl(0.1, hint) for name, hint in HINTS.items()}


def loss(params):
    return jnp.sum(params["w"] ** 4) + jnp.sum(params["b"] ** 2)


def descend(optimizer, params):
    def step(carry, _):
        params, state = carry
        updates, state = optimizer.update(jax.grad(loss)(params), state, params, value_fn=loss)
        return (optax.apply_updates(params, updates), state), None

    return jax.lax.scan(step, (params, optimizer.init(params)), length=3)[0]


def check(optimizer):
    params = {"w": np.linspace(-1, 1, 8, dtype=np.float32).reshape(2, 4), "b": np.ones(4, np.float32)}
    expected = jax.jit(partial(descend, optimizer))(params)
    with jax.set_mesh(jax.make_mesh((2, 2), ("rows", "columns"))):
        params = jax.device_put(params, {"w": PartitionSpec("rows", "columns"), "b": PartitionSpec("rows")})
        start = optimizer.init(params)
        end = jax.jit(partial(descend, optimizer))(params)
    shardings = {leaf.shape: leaf.sharding for leaf in params.values()}
    for leaf in jax.tree.leaves((start, end)):
        if leaf.shape in shardings:
            assert leaf.sharding.is_equivalent_to(shardings[leaf.shape], leaf.ndim)
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-6), end, expected)


@pytest.mark.parametrize(
    "names", [["everything"], pytest.param(list(OPTIMIZERS), marks=pytest.mark.slow)], ids=["one", "all"]
)
def test_a_sharded_run_keeps_its_sharding_and_its_numbers(names):
    devices = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, __file__, *names], env=os.environ | devices, check=True)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, flush=True)
        check(OPTIMIZERS[name])
