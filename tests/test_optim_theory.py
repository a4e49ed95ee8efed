"""The identities and bounds behind the optimizers, by Monte Carlo. Tolerances are in standard errors."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from ftpl_jax import optim

START = np.float32([0.9, -0.6])


def jagged(x):
    """Neither smooth nor convex."""
    return jnp.sum(jnp.abs(x) + 0.5 * jnp.abs(jnp.sin(4 * x)))


def errors(samples):
    """How many standard errors the mean is from 0."""
    samples = np.asarray(samples, float)
    return abs(samples.mean()) / (samples.std(ddof=1) / np.sqrt(len(samples)))


def descend(optimizer, steps, key, noise=0.0):
    """Each point at which a gradient was taken, the iterate x_n then, and the final state."""

    def step(carry, noise_key):
        params, state = carry
        gradient = jax.grad(jagged)(params) + noise * jax.random.normal(noise_key, (2,))
        update, after = optimizer.update(gradient, state, params, comparator=-0.05 * jnp.sign(params))
        return (params + update, after), (params, optim.iterate(state, params))

    (_, state), seen = jax.lax.scan(step, (START, optimizer.init(START)), jax.random.split(key, steps))
    return *seen, state


def over_seeds(function, seeds):
    return jax.jit(jax.vmap(function))(jnp.arange(seeds))


@pytest.mark.parametrize("scaling", ["exponential", "uniform"])
def test_random_scaling_makes_the_linear_loss_exact(scaling):
    step = -0.4 * jax.grad(jagged)(START)

    def gap(seed):
        optimizer = optim.o2nc(optax.sgd(0.4), scaling, key=seed)
        points, iterates, _ = descend(optimizer, 2, jax.random.key(0))
        return jagged(iterates[1]) - jagged(START) - jax.grad(jagged)(points[1]) @ step

    gaps = over_seeds(gap, 100_000)
    assert errors(gaps) < 4
    unscaled = jagged(START + step) - jagged(START) - jax.grad(jagged)(START + step) @ step
    assert errors(gaps + unscaled) > 40


@pytest.mark.parametrize(
    ("scaling", "learner", "options"),
    [
        ("exponential", optim.oftrl(0.15, optim.hints.EMA(0.5)), {}),
        ("uniform", optim.optimistic_ogd(0.05), {"radius": 0.3, "block": 5}),
    ],
)
def test_theorem_7_holds_with_noisy_gradients(scaling, learner, options):
    def terms(seed):
        optimizer = optim.o2nc(learner, scaling, key=seed, diagnostics=True, **options)
        _, iterates, state = descend(optimizer, 20, jax.random.fold_in(jax.random.key(2**20), seed), 0.5)
        return jagged(iterates[-1]) - jagged(START), optim.diagnostics(state)

    change, measured = over_seeds(terms, 20_000)
    assert errors(change - measured["regret"] - measured["comparator_loss"]) < 4
    assert min(errors(change - measured[term]) for term in ("regret", "comparator_loss")) > 20


def test_the_output_is_a_uniformly_chosen_block_that_lies_within_delta():
    delta, block = 0.4, 8

    def outputs(seed):
        optimizer = optim.o2nc(optim.ogd(0.05, radius=delta / block), "uniform", block=block, key=seed)
        points, _, state = descend(optimizer, 3 * block + 2, jax.random.key(0))
        blocks = points[: 3 * block].reshape(3, block, 2)
        slopes = jax.vmap(jax.vmap(jax.grad(jagged)))(blocks).mean(1)
        return blocks, slopes, optim.block_average(state), optim.stationarity(state)

    blocks, slopes, average, epsilon = map(np.asarray, over_seeds(outputs, 3000))
    means, seeds = blocks.mean(2), np.arange(3000)
    chosen = np.linalg.norm(means - average[:, None], axis=-1).argmin(1)
    np.testing.assert_allclose(average, means[seeds, chosen], atol=1e-5)
    np.testing.assert_allclose(epsilon, np.linalg.norm(slopes[seeds, chosen], axis=-1), atol=1e-5)
    assert np.linalg.norm(blocks - means[:, :, None], axis=-1).max() <= delta
    assert all(errors((chosen == number) - 1 / 3) < 4 for number in range(3))


def regrets_and_bounds(hint_noise, rounds=200, sequences=256):
    """Against the best step in the unit ball, at the rate that is best for hints with this noise."""
    eta = 1 / np.sqrt(3 * (1 + rounds * hint_noise**2))
    learner = optim.optimistic_ogd(eta, radius=1.0)

    def play(key):
        gradients, noise = jax.random.normal(key, (2, rounds, 3))
        guesses = (gradients + hint_noise * noise).at[0].set(0)

        def step(state, row):
            return learner.update(row[0], state, hint=row[1])[::-1]

        steps = jax.lax.scan(step, learner.init(jnp.zeros(3)), (gradients[:-1], guesses[1:]))[1]
        regret = jnp.sum(gradients[1:] * steps) + jnp.linalg.norm(gradients.sum(0))
        return regret, 1 / (2 * eta) + eta / 2 * jnp.sum((gradients - guesses) ** 2)

    return jax.vmap(play)(jax.random.split(jax.random.key(1), sequences))


def test_optimistic_ogd_keeps_its_bound_which_shrinks_with_better_hints():
    regrets, bounds = np.moveaxis([regrets_and_bounds(noise) for noise in (2.0, 0.5, 0.1)], 1, 0)
    assert (regrets <= bounds).all()
    for curve in (regrets, bounds):
        for gain in -np.diff(curve, axis=0):
            assert gain.mean() > 0 and errors(gain) > 10
