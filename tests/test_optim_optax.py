"""The optimizers behave as any optax transformation does, and refuse bad input."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx, serialization

from ftpl_jax import optim
from ftpl_jax.optim import hints

PARAMS = {"w": np.ones((2, 3), np.float32), "rest": [np.ones(2, jnp.bfloat16), np.float16(1), None]}
MAKERS = {
    "ogd": lambda rate: optim.o2nc(optim.discounted_ogd(rate, radius=1.0)),
    "optimistic": lambda rate: optim.optimistic_ogd(rate, hints.Mean(), diagnostics=True),
    "everything": lambda rate: optax.chain(
        optax.clip(10),
        optim.o2nc(
            optim.oftrl(rate, hints.StepMix(), diagnostics=True),
            "uniform",
            radius=1,
            block=3,
            diagnostics=True,
        ),
    ),
}


def descend(optimizer, params, state=None, steps=4):
    def step(carry, _):
        params, state = carry
        updates, state = optimizer.update(params, state, params)
        assert jax.tree.map(jnp.result_type, updates) == jax.tree.map(jnp.result_type, params)
        return (optax.apply_updates(params, updates), state), None

    return jax.lax.scan(step, (params, optimizer.init(params) if state is None else state), length=steps)[0]


def assert_close(first, second, tolerance=0.0):
    for a, b in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_allclose(np.asarray(a, float), np.asarray(b, float), rtol=tolerance)


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_rates_vectorise_on_a_tree_of_mixed_types(make):
    together = jax.jit(jax.vmap(lambda rate: descend(make(rate), PARAMS)[0]))(jnp.array([0.01, 0.05]))
    alone = descend(make(0.05), PARAMS)[0]
    assert_close(jax.tree.map(lambda leaf: leaf[1], together), alone, 1e-2)
    assert (alone["w"] < together["w"][0]).all()


def test_float32_stays_float32_under_x64():
    with jax.enable_x64(True):
        params = {"narrow": jnp.ones(2, jnp.float32), "wide": jnp.ones(2, jnp.float64)}
        moved, _ = descend(MAKERS["everything"](optax.constant_schedule(jnp.float64(0.1))), params)
    assert (moved["narrow"].dtype, moved["wide"].dtype) == (np.float32, np.float64)


@pytest.mark.parametrize("narrow", [jnp.bfloat16, jnp.float16])
def test_half_precision_steps_follow_float32s(narrow):
    """Half-precision moments would stall, or underflow."""
    optimizer = optim.oftrl(0.1, hints.Mean())

    def last_step(dtype):
        gradients = jnp.repeat(jnp.array([2**-8, 2**-11], dtype), 1000)
        return jax.lax.scan(
            lambda s, g: optimizer.update(g, s)[::-1], optimizer.init(gradients[0]), gradients
        )

    assert_close(last_step(narrow)[1][-1], last_step(jnp.float32)[1][-1], 1e-2)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_injected_hyperparameters_take_effect(dtype):
    injected = optax.inject_hyperparams(optim.oftrl, hyperparam_dtype=jnp.float32)(0.5, hints.EMA())
    params = jnp.ones(2, dtype)
    state = injected.init(params)
    state.hyperparams["learning_rate"] = jnp.asarray(0.125)
    assert_close(
        descend(injected, params, state)[0], descend(optim.oftrl(0.125, hints.EMA()), params)[0], 2e-2
    )


def test_injection_works_on_both_sides_of_o2nc():
    schedule, options = optax.linear_schedule(0.1, 0.01, 6), {"radius": 0.2, "block": 2, "key": 3}
    inner = optax.inject_hyperparams(optim.ogd)(schedule)
    injected, plain = (
        optax.inject_hyperparams(optim.o2nc)(inner, **options),
        optim.o2nc(optim.ogd(schedule), **options),
    )
    assert_close(descend(injected, jnp.ones(2), steps=6)[0], descend(plain, jnp.ones(2), steps=6)[0], 1e-6)


def through_flax(state, blank, folder):
    return serialization.from_bytes(blank, serialization.to_bytes(state))


def through_orbax(state, blank, folder):
    from orbax.checkpoint import StandardCheckpointer

    with StandardCheckpointer() as checkpointer:
        checkpointer.save(folder / "state", state)
        checkpointer.wait_until_finished()
        return checkpointer.restore(folder / "state", blank)


@pytest.mark.parametrize("through", [through_flax, pytest.param(through_orbax, marks=pytest.mark.slow)])
def test_a_restored_state_goes_on_exactly(through, tmp_path):
    optimizer, start = MAKERS["everything"](0.05), {"w": jnp.ones(3)}
    go_on = jax.jit(lambda params, state: descend(optimizer, params, state))
    params, state = go_on(start, optimizer.init(start))
    assert_close(go_on(params, through(state, optimizer.init(start), tmp_path)), go_on(params, state))


def test_state_and_parameters_can_be_donated_together():
    optimizer, params = MAKERS["everything"](0.05), jnp.ones(3)
    go_on = jax.jit(lambda params, state: descend(optimizer, params, state), donate_argnums=(0, 1))
    assert (go_on(params, optimizer.init(params))[0] < 1).all()


def test_zero_gradients_give_zero_steps_and_finite_diagnostics():
    params, state = descend(MAKERS["everything"](0.05), jnp.zeros(3))
    assert not params.any() and not any(optim.diagnostics(state).values())


@pytest.mark.parametrize("compiled", [False, True])
def test_a_radius_can_be_scheduled_from_0_and_to_0(compiled):
    radii = jnp.array([0.0, 0.5, 0.0, 0.0])
    optimizer = optax.inject_hyperparams(optim.ogd)(1.0, radius=lambda count: radii[count])
    update = jax.jit(optimizer.update) if compiled else optimizer.update
    state = optimizer.init(jnp.zeros(2))
    for gradient, radius in zip([0.0, 1.0, 1.0, 0.0], radii, strict=True):
        step, state = update(jnp.array([gradient, 0]), state)
        assert step.tolist() == [-radius, 0]


def test_a_radius_that_falls_to_0_leaves_the_comparator_the_largest_radius():
    schedule = optax.linear_schedule(1.0, 0.0, 1)
    optimizer = optax.inject_hyperparams(optim.o2nc)(optax.sgd(1.0), radius=schedule, diagnostics=True)
    state, _ = jax.lax.scan(lambda s, g: optimizer.update(g, s)[::-1], optimizer.init(0.0), jnp.ones(3))
    assert optim.diagnostics(state)["regret"] == 2  # its steps are 0, -1 and 0, against -1 each time


LOOKING = optim.optimistic_ogd(0.25, hints.LookAhead())


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, target: (x - target) ** 2,
        lambda x, *, target=0.0: (x - target) ** 2,
        lambda x, **named: (x - named["target"]) ** 2,
        jax.jit(lambda x, target: (x - target) ** 2),
    ],
)
def test_look_ahead_gives_the_loss_the_extra_arguments_that_it_takes(loss):
    step, _ = LOOKING.update(2.0, LOOKING.init(4.0), 4.0, value_fn=loss, target=3.0, value=1.0, unused=0)
    assert step == -0.75


def test_look_ahead_holds_masked_parameters_still():
    def loss(params):
        return (params["moved"] - params["rest"]["held"]) ** 2

    params = {"moved": 4.0, "rest": {"held": 3.0}}
    optimizer = optax.masked(LOOKING, {"moved": True, "rest": False})
    arguments = jax.grad(loss)(params), optimizer.init(params), params
    assert optimizer.update(*arguments, value_fn=loss, all_params=params)[0]["moved"] == -0.75
    with pytest.raises(TypeError, match="all_params=params"):
        optimizer.update(*arguments, value_fn=loss)


def test_iterate_leaves_masked_parameters_alone():
    params = {"held": 1.0, "moved": 3.0}
    optimizer = optax.masked(optim.o2nc(optim.ogd(0.5), "uniform"), {"held": False, "moved": True})
    updates, state = optimizer.update({"held": 0.0, "moved": 2.0}, optimizer.init(params), params)
    assert_close(optim.iterate(state, optax.apply_updates(params, updates)), [1, 2], 1e-6)
    with pytest.raises(ValueError, match="moved"):
        optim.iterate(state, {"other": 1.0})


def test_the_state_of_an_nnx_optimizer_can_be_read():
    class Model(nnx.Module):
        def __init__(self):
            self.weight = nnx.Param(jnp.array(3.0))

    model = Model()
    rule = optim.o2nc(optim.ogd(0.5), "uniform", block=2, diagnostics=True)
    optimizer = nnx.Optimizer(model, rule, wrt=nnx.Param)
    gradient = nnx.grad(lambda model: 2 * model.weight[...])(model)
    optimizer.update(model, gradient)
    point = float(model.weight[...])
    params = nnx.state(model, nnx.Param)
    for given in (params, nnx.as_pure(params), model):
        found = optim.iterate(optimizer.opt_state, given)
        assert jax.tree.structure(found) == jax.tree.structure(given)
        assert_close(found, 2, 1e-6)
    optimizer.update(model, gradient)
    nnx.update(model, optim.block_average(optimizer.opt_state))
    assert_close(model, (3 + point) / 2, 1e-6)
    assert float(optim.stationarity(optimizer.opt_state)) == 2
    assert float(optim.diagnostics(optimizer.opt_state)["linear_loss"]) == -2


def first_update(optimizer, **extra):
    return optimizer.update(jnp.ones(2), optimizer.init(jnp.ones(2)), **extra)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: optim.oftrl(-1), "learning_rate must be positive"),
        (lambda: optim.oftrl(0.1, b2=1), "b2 must be below 1"),
        (lambda: optim.oftrl(0.1, b2=jnp.array(1.5)), "b2 must be below 1"),
        (lambda: optax.inject_hyperparams(optim.oftrl)(0.1).init(jnp.bfloat16(1)), "hyperparam_dtype"),
        (lambda: optim.oftrl(0.1, hints.EMA), "the class EMA itself"),
        (lambda: optim.oftrl(0.1, lambda h, g: g), "hints.Custom"),
        (lambda: hints.EMA(1.5), "beta must be at most 1"),
        (lambda: hints.Custom(0.5), "function of h and g"),
        (lambda: optim.o2nc(optim.oftrl), "learner must be"),
        (lambda: optim.o2nc(optax.sgd(1), "normal"), "scaling must be"),
        (lambda: optim.o2nc(optax.sgd(1), block=1), "block must be at least 2"),
        (lambda: optim.o2nc(optax.sgd(1), radius=0), "radius must be positive"),
        (lambda: first_update(optim.o2nc(optax.sgd(1), block=2)), "state, params"),
        (lambda: first_update(optim.oftrl(0.1), hint=jnp.ones(1)), "the gradient's structure"),
        (lambda: first_update(optim.oftrl(0.1, hints.LookAhead())), "value_fn"),
        (lambda: optim.diagnostics(optim.oftrl(0.1).init(1.0)), "diagnostics=True"),
        (lambda: optim.stationarity(optim.o2nc(optax.sgd(1)).init(1.0)), "block=T"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()
