"""Checks of an optimizer's numbers. Traced ones, from `inject_hyperparams` or a sweep, pass as they are."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ftpl_jax._core import checks


def positive(name: str, value: Any, or_zero: bool = False) -> Any:
    if isinstance(value, jax.Array) and not isinstance(value, jax.core.Tracer):
        value = np.asarray(value, float)
    return checks.positive(name, value, or_zero)


def not_rounded(**values: Any) -> None:
    """Refuse half precision, in which 0.999 can round to 1 and 1e-8 to 0.

    It arises because `inject_hyperparams` casts its numbers to the parameters' type.
    """
    for name, value in values.items():
        if isinstance(value, jax.Array) and value.dtype in (jnp.bfloat16, jnp.float16):
            raise TypeError(
                f"{name} is too coarse in {value.dtype}; with inject_hyperparams, "
                "pass hyperparam_dtype=jnp.float32"
            )


def radius(value: Any) -> Any:
    """A constant radius of 0 is a mistake. A schedule may pass through 0, and its values are arrays."""
    return None if value is None else positive("radius", value, or_zero=isinstance(value, jax.Array))


def fraction(name: str, value: Any, or_one: bool = False) -> Any:
    value = positive(name, value, or_zero=True)
    if isinstance(value, float) and not (value < 1 or (or_one and value == 1)):
        raise ValueError(f"{name} must be {'at most' if or_one else 'below'} 1, got {value}")
    return value


def schedule(learning_rate: optax.ScalarOrSchedule) -> optax.Schedule:
    if callable(learning_rate):
        return learning_rate
    return optax.constant_schedule(positive("learning_rate", learning_rate, or_zero=True))


def new_clock() -> optax.ScaleByScheduleState:
    """A schedule's position, in optax's own type for it, which a restart knows to leave running."""
    return optax.ScaleByScheduleState(jnp.zeros((), jnp.int32))


def ticked(clock: optax.ScaleByScheduleState) -> optax.ScaleByScheduleState:
    return optax.ScaleByScheduleState(optax.safe_increment(clock.count))
