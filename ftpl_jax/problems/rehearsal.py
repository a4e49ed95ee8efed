"""Plays one fixed action through a problem's rounds, to catch what JAX would get wrong in silence."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._jax.compiler import brief, jit
from ftpl_jax._jax.silent_faults import INDEX, NO_FAULT, OVERFLOW, ROUNDING, possible_faults, spoiled
from ftpl_jax.problems.adversaries import Adversary, Fixed
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.setting import Setting

_MOST_ROUNDS = 2**20
_FAULTS = {
    INDEX: (
        "{} reads an array beyond its end{}, where JAX would take the nearest entry. Indices count from 0; "
        "check them against the array's shape, or clip them with jnp.clip"
    ),
    OVERFLOW: (
        "{} overflows an integer{}. Make the numbers real, as with data.astype(float), or run "
        "under jax.enable_x64(True)"
    ),
    ROUNDING: (
        "{} turns a whole number of the data or context into a real one that cannot hold it{}, as 20240101 "
        f"becomes 20240100 in float32. {checks.WHOLE_NUMBER_ADVICE}"
    ),
}


def rehearse(adversary: Adversary, setting: Setting) -> None:
    """Raise an error if a loss depends on an index out of range, or on an integer that lost its value."""
    given = [
        leaf for leaf in jax.tree.leaves((adversary, setting.loss.context)) if isinstance(leaf, np.ndarray)
    ]
    # Elsewhere a large integer, such as t squared, is a size, and may be rounded as any real number is.
    long_integers = any(leaf.dtype.kind == "i" and checks.lost_whole_numbers(leaf).any() for leaf in given)
    faults = (INDEX, OVERFLOW, ROUNDING) if long_integers else (INDEX, OVERFLOW)
    # With given data only the loss can be at fault, and that is known with no program for this horizon.
    if type(adversary) is Fixed and not _is_suspect(setting._with(rounds=1), faults=faults):
        return
    if (plain := _losses(adversary, setting, NO_FAULT, faults=faults)) is None:
        return
    expected = np.asarray(plain[0])
    for fault in faults:
        losses, occurred = jax.device_get(_losses(adversary, setting, fault, faults=faults))
        matters = np.logical_or.accumulate(occurred) & (losses != expected) & np.isfinite(expected)
        if matters.any():
            culprit = setting.loss.name
            if not isinstance(adversary, Fixed):
                culprit += " or the adversary"
            when = f" in round {matters.argmax() + 1}" if setting.rounds > 1 else ""
            raise ValueError(_FAULTS[fault].format(culprit, when))


@partial(jit, static=("faults",))
@brief
def _is_suspect(setting: Setting, *, faults: tuple[int, ...]) -> bool:
    loss_of_data = partial(setting.loss, _action(setting.domain))
    return not possible_faults(loss_of_data, setting.z_shapes).isdisjoint(faults)


def _action(domain: Domain) -> PyTree:
    unit = jnp.linspace(0.62, 0.83, domain.cube_dim)[:, None]  # at the centre, many losses ignore their data
    return domain.unflatten(domain.from_cube(unit)[:, 0])


@partial(jit, static=("faults",))
@brief
def _losses(
    adversary: Adversary, setting: Setting, fault: int | Array, *, faults: tuple[int, ...]
) -> tuple[Array, Array] | None:
    """Each round's loss with other numbers wherever `fault` occurs, and whether it occurred in that round.

    Returns None if the program has no operation in which any of `faults` could occur.
    """
    action = _action(setting.domain)
    key = jax.random.key(0)
    loss = partial(setting.loss, action)
    opening = adversary.init(setting, None, key)

    def play(state: PyTree, t: Array) -> tuple[PyTree, Array]:
        state, z = adversary.step(state, action, t, jax.random.fold_in(key, t))
        return state, loss(jax.tree.map(jnp.asarray, z))

    if possible_faults(play, opening, 0).isdisjoint(faults):
        return None

    def step(state: PyTree, t: Array) -> tuple[PyTree, tuple[Array, Array]]:
        (state, value), occurred = spoiled(fault, play, state, t)
        return state, (value, occurred)

    return lax.scan(step, opening, jnp.arange(min(setting.rounds, _MOST_ROUNDS)))[1]
