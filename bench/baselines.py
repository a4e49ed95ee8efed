"""What a capable user would write instead of ftpl_jax.

Every baseline plays FTPL with a fresh sigma ~ Exp(rate eta)^d each round. Building one compiles it; calling
it returns each seed's total loss. All but `plain_jax` are written for one loss and a fixed sequence on a box.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numba
import numpy as np
from scipy.optimize import minimize

from bench.workloads import SHARPNESS, STARTS, STEPS, Workload, well

f32 = np.float32


def plain_jax(work: Workload, seeds: int) -> Callable[[], np.ndarray]:
    """vmap over seeds of a scan over rounds, with multi-start descent on a masked history."""
    given = jnp.asarray(work.data)
    rounds, dim = work.rounds, work.dim

    def project(x):
        return x / jnp.maximum(jnp.linalg.norm(x), 1) if work.ball else jnp.clip(x, -1, 1)

    def play(carry, inputs):
        (t, key), (data, last) = inputs, carry
        noise_key, start_key, data_key = jax.random.split(key, 3)
        sigma = jax.random.exponential(noise_key, (dim,)) / work.eta
        data = data.at[t].set(work.respond(given, t, last, data_key)) if work.respond else given

        def objective(x):
            return jax.vmap(work.loss, (None, 0))(x, data) @ (jnp.arange(rounds) < t) - sigma @ x

        def step(_, x):
            return project(x - work.step / (t + 1) * jax.grad(objective)(x))

        if work.ball:
            starts = jax.random.ball(start_key, dim, shape=(STARTS,))
        else:
            starts = jax.random.uniform(start_key, (STARTS, dim), minval=-1, maxval=1)
        ends = jax.vmap(lambda x: jax.lax.fori_loop(0, STEPS, step, x))(starts)
        action = ends[jnp.argmin(jax.vmap(objective)(ends))]
        return (data, action) if work.respond else carry, work.loss(action, data[t])

    def total(key):
        inputs = jnp.arange(rounds), jax.random.split(key, rounds)
        return jax.lax.scan(play, (given, jnp.zeros(dim)), inputs)[1].sum()

    keys = jax.random.split(jax.random.key(0), seeds)
    compiled = jax.jit(jax.vmap(total)).lower(keys).compile()
    return lambda: np.asarray(compiled(keys))


@numba.njit(fastmath=True, inline="always")
def _library_exp(u):
    return np.exp(u)


@numba.njit(fastmath=True, inline="always")
def _polynomial_exp(u):
    """exp(u / 64) ** 64 in arithmetic alone, which LLVM turns into vector instructions."""
    u = min(max(u, f32(-30)), f32(30)) * f32(1 / 64)
    p = f32(1) + u * (f32(1) + u * (f32(1 / 2) + u * (f32(1 / 6) + u * (f32(1 / 24) + u / f32(120)))))
    for _ in range(6):
        p *= p
    return p


def _numba_multistart(work: Workload, seeds: int, exp) -> Callable[[], np.ndarray]:
    radial, (rounds, dim) = work.loss is well, work.data.shape
    sharp, eta, step = f32(SHARPNESS), work.eta, work.step

    @numba.njit(fastmath=True, error_model="numpy")
    def evaluate(x, columns, first, last, grad, weight):
        """The sum of losses first..last-1 at x; its gradient goes to grad."""
        count, value = last - first, f32(0)
        weight[:count] = 0
        for i in range(dim):
            column, xi = columns[i, first:last], x[i]
            for j in range(count):
                weight[j] += (xi - column[j]) * (xi - column[j]) if radial else xi * column[j]
        for j in range(count):
            if radial:
                e = exp(-sharp * weight[j])
                value, weight[j] = value - e, f32(2) * sharp * e
            else:
                p = f32(1) / (f32(1) + exp(weight[j]))
                value, weight[j] = value + p, p * (p - f32(1))
        for i in range(dim):
            column, xi, slope = columns[i, first:last], x[i], f32(0)
            for j in range(count):
                slope += weight[j] * (xi - column[j] if radial else column[j])
            grad[i] = slope
        return value

    @numba.njit(parallel=True, fastmath=True)
    def run(columns, seeds):
        totals = np.zeros(seeds)
        for s in numba.prange(seeds):
            x, best, grad = np.empty(dim, f32), np.empty(dim, f32), np.empty(dim, f32)
            sigma, weight = np.empty(dim, f32), np.empty(rounds, f32)
            for t in range(rounds):
                lowest = np.inf
                for i in range(dim):
                    sigma[i] = np.random.exponential(1 / eta)
                for _ in range(STARTS):
                    for i in range(dim):
                        x[i] = np.random.uniform(-1, 1)
                    for _ in range(STEPS):
                        evaluate(x, columns, 0, t, grad, weight)
                        for i in range(dim):
                            x[i] = min(1, max(-1, x[i] - step / (t + 1) * (grad[i] - sigma[i])))
                    value = evaluate(x, columns, 0, t, grad, weight)
                    for i in range(dim):
                        value -= sigma[i] * x[i]
                    if value < lowest:
                        lowest = value
                        best[:] = x
                totals[s] += evaluate(best, columns, t, t + 1, grad, weight)
        return totals

    columns = np.ascontiguousarray(work.data.T)
    run(columns, 0)
    return lambda: run(columns, seeds)


def numba_loops(work: Workload, seeds: int) -> Callable[[], np.ndarray]:
    """The same algorithm as compiled loops on all cores, with hand-written gradients."""
    return _numba_multistart(work, seeds, _library_exp)


def numba_vectorised(work: Workload, seeds: int) -> Callable[[], np.ndarray]:
    """numba_loops with an exp that vectorises: an expert's kernel for this one loss."""
    return _numba_multistart(work, seeds, _polynomial_exp)


def numba_grid(work: Workload, seeds: int) -> Callable[[], np.ndarray]:
    """For wells in d <= 2: a running table of the cumulative loss, searched once per seed."""
    dim, eta = work.data.shape[1], work.eta
    across = np.linspace(-1, 1, 257, dtype=f32)
    down = across if dim == 2 else np.zeros(1, f32)
    centres = np.pad(work.data, ((0, 0), (0, 2 - dim)))

    @numba.njit(parallel=True, fastmath=True)
    def run(centres, across, down, seeds):
        totals, table = np.zeros(seeds), np.zeros((down.size, across.size), f32)
        for cx, cy in centres:
            latest = -np.outer(
                np.exp(f32(-SHARPNESS) * (down - cy) ** 2), np.exp(f32(-SHARPNESS) * (across - cx) ** 2)
            )
            for s in numba.prange(seeds):
                sx, sy = f32(np.random.exponential(1 / eta)), f32(np.random.exponential(1 / eta))
                low, row = np.full(across.size, f32(1e30)), 0
                # The tilt is added row by row, since Numba 0.68 is slow at a plain running minimum.
                tilt = sy * (across[1] - across[0])
                for i in range(down.size):
                    for j in range(across.size):
                        low[j] = min(low[j] + tilt, table[i, j])
                column, lowest = 0, f32(1e30)
                for j in range(across.size):
                    if low[j] - sx * across[j] < lowest:
                        column, lowest = j, low[j] - sx * across[j]
                lowest = f32(1e30)
                for i in range(down.size):
                    if table[i, column] - sy * down[i] < lowest:
                        row, lowest = i, table[i, column] - sy * down[i]
                totals[s] += latest[row, column]
            table += latest
        return totals

    run(centres[:1], across, down, 1)
    return lambda: run(centres, across, down, seeds)


def scipy_loop(work: Workload, seeds: int) -> Callable[[], np.ndarray]:
    """A Python loop over seeds and rounds, with restarted L-BFGS-B."""
    dim, rng = work.data.shape[1], np.random.default_rng(0)

    def objective(x, past, sigma):
        if work.loss is well:
            e = np.exp(-SHARPNESS * ((x - past) ** 2).sum(1))
            return -e.sum() - sigma @ x, 2 * SHARPNESS * e @ (x - past) - sigma
        p = 1 / (1 + np.exp(past @ x))
        return p.sum() - sigma @ x, (p * (p - 1)) @ past - sigma

    def play(t):
        args = work.data[:t], rng.exponential(1 / work.eta, dim)
        fits = [
            minimize(objective, x, args, "L-BFGS-B", jac=True, bounds=[(-1, 1)] * dim)
            for x in rng.uniform(-1, 1, (STARTS, dim))
        ]
        return objective(min(fits, key=lambda fit: fit.fun).x, work.data[t : t + 1], np.zeros(dim))[0]

    return lambda: np.array([sum(map(play, range(len(work.data)))) for _ in range(seeds)])
