"""Each learner and hint against NumPy, and against the optax optimizer that it reduces to."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from ftpl_jax import optim
from ftpl_jax.optim import hints

GRADIENTS = np.random.default_rng(0).normal(0.3, 1, (12, 5)).astype(np.float32)
# The next hint from the last one, the gradient, t and the last step, as the paper's table spells them.
FORMULAS = {
    1: None,
    2: lambda h, g, t, step: g,
    3: lambda h, g, t, step: 0.9 * h + 0.1 * g,
    4: lambda h, g, t, step: h + 0.2 * (g - h),
    5: lambda h, g, t, step: g + 0.8 * (h - g),
    6: lambda h, g, t, step: 0.5 * h + 0.5 * g,
    7: lambda h, g, t, step: (t * h + g) / (t + 1),
    8: lambda h, g, t, step: np.sqrt((h**2 + g**2) / 2),
    9: lambda h, g, t, step: 0.8 * step + 0.2 * g,
}


def played(optimizer, gradients=GRADIENTS, **extras):
    """Every update and every state. Each of `extras` has a row for each step."""

    def step(state, row):
        update, state = optimizer.update(row[0], state, jnp.zeros_like(row[0]), **row[1])
        return state, (update, state)

    return jax.lax.scan(step, optimizer.init(gradients[0]), (gradients, extras))[1]


def numpy_oftrl(formula, rate=0.1, gradient_at=None):
    m = v = h = step = x = np.zeros(5)
    for t, g in enumerate(GRADIENTS.astype(float), 1):
        g = g if gradient_at is None else gradient_at(x)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2

        def adam(m, v, t=t):
            return -rate * m / (1 - 0.9**t) / np.sqrt(v / (1 - 0.999**t) + 1e-8)

        if gradient_at is not None:
            h = gradient_at(x + adam(m, v))
        elif formula is not None:
            h = formula(h, g, t, step)
        step = adam(0.9 * m + 0.1 * h, 0.999 * v + 0.001 * h**2) if formula or gradient_at else adam(m, v)
        x = x + step
        yield step, h


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-6)


@pytest.mark.parametrize("rate", [0.1, optax.linear_schedule(0.1, 0.0, 10)], ids=["constant", "schedule"])
def test_oftrl_with_no_hint_is_adam(rate):
    gradients = GRADIENTS * np.float32([1e-6, 1e-4, 1, 1, 1e3])  # on both sides of eps_root
    ours, adam = optim.oftrl(rate), optax.adam(rate, eps=0, eps_root=1e-8)
    np.testing.assert_allclose(played(ours, gradients)[0], played(adam, gradients)[0], rtol=1e-5, atol=1e-10)


@pytest.mark.parametrize("row", FORMULAS)
def test_each_row_matches_numpy_from_the_first_step(row):
    close(played(optim.oftrl(0.1, hints.ROWS[row]))[0], [step for step, _ in numpy_oftrl(FORMULAS[row])])


def test_step_mix_sees_the_step_before_scaling():
    updates, states = played(optim.o2nc(optim.oftrl(0.1, hints.StepMix(0.8))))
    close(updates / states.scale[:, None], [step for step, _ in numpy_oftrl(FORMULAS[9])])


def test_a_custom_hint_matches_numpy():
    updates, _ = played(optim.oftrl(0.1, hints.Custom(lambda h, g: 2 * g - h / 2)))
    close(updates, [step for step, _ in numpy_oftrl(lambda h, g, t, step: 2 * g - h / 2)])


def test_a_hint_passed_to_update_replaces_the_configured_one():
    given = np.roll(GRADIENTS, -1, 0)
    optimizer = optax.chain(optax.identity(), optim.o2nc(optim.oftrl(0.1, hints.RMS())))
    updates, (_, states) = played(optimizer, hint=given)
    close(updates / states.scale[:, None], [step for step, _ in numpy_oftrl(lambda h, g, t, _: given[t - 1])])


def test_look_ahead_matches_numpy():
    def loss(x):
        return jnp.sum((x - GRADIENTS[0]) ** 4)

    def step(carry, _):
        x, state = carry
        update, state = optimizer.update(jax.grad(loss)(x), state, x, value_fn=loss)
        return (x + update, state), update

    optimizer, start = optim.oftrl(0.1, hints.LookAhead()), jnp.zeros(5)
    updates = jax.lax.scan(step, (start, optimizer.init(start)), length=12)[1]
    close(updates, [step for step, _ in numpy_oftrl(None, gradient_at=lambda x: 4 * (x - GRADIENTS[0]) ** 3)])


def test_discounted_ogd_under_o2nc_is_sgd_with_momentum():
    updates, states = played(optim.o2nc(optim.discounted_ogd(0.1, discount=0.8)))
    assert len(set(states.scale.tolist())) == 12
    close(updates / states.scale[:, None], played(optax.sgd(0.8 * 0.1, momentum=0.8))[0])


def ball(x, radius):
    return x * np.minimum(1, radius / np.linalg.norm(x, axis=-1, keepdims=True))


def test_ogd_projects_every_step():
    steps = [np.zeros(5)]
    for g in GRADIENTS:
        steps.append(ball(steps[-1] - 0.1 * g, 0.3))
    close(played(optim.ogd(0.1, radius=0.3))[0], steps[1:])


def test_optimistic_ogd_projects_the_unrolled_sum():
    expected = ball(-0.1 * (GRADIENTS.cumsum(0) + GRADIENTS), 0.6)
    close(played(optim.optimistic_ogd(0.1, radius=0.6))[0], expected)


def test_hints_are_scored_against_the_gradient_that_they_predicted():
    scores = optim.diagnostics(played(optim.oftrl(0.1, hints.EMA(0.9), diagnostics=True))[1])
    guesses = np.array([np.zeros(5), *(h for _, h in numpy_oftrl(FORMULAS[3]))])[:-1]
    lengths = np.linalg.norm(guesses, axis=1) * np.linalg.norm(GRADIENTS, axis=1)
    errors = np.linalg.norm(guesses - GRADIENTS, axis=1)
    close(scores["cosine"], np.r_[0, (guesses * GRADIENTS).sum(1)[1:] / lengths[1:]])
    close(scores["hint_error"], errors)
    close(scores["total_squared_hint_error"], np.cumsum(errors**2))


def test_blocks_restart_the_learner_but_not_its_schedule():
    learner = optim.ogd(lambda count: 0.01 * (count + 1))
    updates, states = played(optim.o2nc(learner, radius=0.2, block=4, diagnostics=True))
    weighted = (0.01 * np.arange(1, 13)[:, None] * GRADIENTS).reshape(3, 4, 5)
    steps = ball(-weighted.cumsum(1), 0.2)
    steps[:, -1] = 0
    steps = steps.reshape(12, 5)
    close(updates / states.scale[:, None], steps)
    sums = np.linalg.norm(GRADIENTS.reshape(3, 4, 5).sum(1), axis=1)
    close(optim.diagnostics(states)["regret"][-1], (GRADIENTS[1:] * steps[:-1]).sum() + 0.2 * sums.sum())
    close(optim.stationarity(states, all_blocks=True)[2::5], [np.inf, sums[:2].mean() / 4])
    close(optim.stationarity(states, all_blocks=True)[-1], sums.mean() / 4)


def test_oftrl_is_right_where_squares_overflow():
    """Each column is one history. With b2 = 0.5 the second moment also comes back from its spike."""
    gradients = np.ones((300, 6)) * [3e19, -3e38, 1, 1, 1e10, 1e-3]
    gradients[1, 2:4] = [3e19, 3e38]
    m = v = 0
    expected = []
    for t, g in enumerate(gradients, 1):
        m = 0.75 * m + 0.25 * g
        v = 0.5 * v + 0.5 * g**2
        expected.append(
            -(0.75 * m + 0.25 * g) / (1 - 0.75**t) / np.sqrt((v + g**2) / 2 / (1 - 0.5**t) + 1e-8)
        )
    steps, states = played(optim.oftrl(1.0, hints.Last(), 0.75, 0.5), np.float32(gradients))
    np.testing.assert_allclose(steps, expected, rtol=1e-5, atol=1e-30)
    close(states.sums.nu[-1, 2:4], 1)


@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 3e19), (np.float64, 1e300)])
def test_a_steady_huge_gradient_gives_steps_of_the_rate(dtype, size):
    with jax.enable_x64(dtype == np.float64):
        close(played(optim.oftrl(0.1), np.full(2000, size, dtype))[0], -0.1)


def test_clipping_keeps_the_direction_at_any_size():
    gradients = np.float32([[3e19, 4e19], [2.4e38, 3.2e38], [3e-25, 4e-25]])
    steps, states = played(optim.o2nc(optax.sgd(1.0), radius=1e-30), gradients)
    close(steps / states.scale[:, None] * 1e30, [[-0.6, -0.8]] * 3)


def test_huge_gradients_are_measured():
    optimizer = optim.o2nc(optim.oftrl(0.1, hints.RMS(), diagnostics=True), block=2, diagnostics=True)
    _, states = played(optimizer, np.float32([[3e19, 4e19], [3e19, 4e19]]))
    scores = optim.diagnostics(states)
    close(scores["cosine"], [0, 1])
    close(scores["hint_error"], [5e19, 5e19 * (1 - 0.5**0.5)])
    close(optim.stationarity(states)[-1], 5e19)
    assert np.isfinite(scores["regret"]).all()


def test_rms_takes_the_modulus():
    steps, _ = played(optim.optimistic_ogd(1.0, hints.RMS()), np.complex64([3 + 4j, 5j]))
    close(steps, [-(3 + 4j) - 12.5**0.5, -(3 + 9j) - 18.75**0.5])


def test_look_ahead_on_complex_parameters_points_as_the_gradient_does():
    optimizer = optim.optimistic_ogd(0.25, hints.LookAhead())
    step, _ = optimizer.update(2j, optimizer.init(1j), 1j, value_fn=lambda z: jnp.abs(z) ** 2)
    close(step, -0.75j)


def counted_noise(make_key):
    """A learner that keeps one key, and draws from it and its count."""

    def update(gradient, state, params):
        count, key = state
        return jax.random.normal(jax.random.fold_in(key, count)), (count + 1, key)

    return optax.GradientTransformation(lambda _: (0, make_key(0)), update)


@pytest.mark.parametrize(
    "learner",
    [
        optax.add_noise(1.0, 0.0, key=0),
        optim.o2nc(optax.sgd(1.0), key=1),
        pytest.param(counted_noise(jax.random.key), marks=pytest.mark.slow),
        pytest.param(counted_noise(jax.random.PRNGKey), marks=pytest.mark.slow),
    ],
)
def test_noise_does_not_repeat_after_a_restart(learner):
    updates, states = played(optim.o2nc(learner, block=3), np.ones(9, np.float32))
    steps = np.reshape(updates / states.scale, (3, 3))[:, :2]
    assert np.diff(np.sort(steps.ravel())).min() > 1e-4


def test_o2nc_scales_the_steps_of_multi_steps():
    updates, states = played(optim.o2nc(optax.MultiSteps(optim.oftrl(0.1), 2)), hint=GRADIENTS)
    steps = updates / states.scale[:, None]
    close(steps[::2], 0)
    close(steps[1::2], played(optim.oftrl(0.1), GRADIENTS.reshape(6, 2, 5).mean(1), hint=GRADIENTS[1::2])[0])


def test_the_schedule_of_multi_steps_runs_through_a_restart():
    learner = optax.MultiSteps(optax.sgd(1.0), lambda done: jnp.where(done < 2, 1, 2))
    updates, _ = played(optim.o2nc(learner, block=4), np.ones(8, np.float32))
    assert np.flatnonzero(updates).tolist() == [0, 1, 5]
