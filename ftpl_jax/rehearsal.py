"""Plays one fixed action through a problem's rounds, to catch what JAX would get wrong in silence."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax.adversaries import Adversary, Fixed
from ftpl_jax.components import PyTree
from ftpl_jax.setting import Setting
from ftpl_jax.silent_faults import INDEX, OVERFLOW, may_have_faults, spoiled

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
}


def rehearse(adversary: Adversary, setting: Setting) -> None:
    """Raise an error if a loss depends on an index out of range or on an integer that has overflowed."""
    if (plain := _losses(adversary, setting, 0)) is None:
        return
    expected = np.asarray(plain[0])
    for fault, message in _FAULTS.items():
        losses, occurred = jax.device_get(_losses(adversary, setting, fault))
        matters = np.logical_or.accumulate(occurred) & (losses != expected) & np.isfinite(expected)
        if matters.any():
            culprit = setting.loss.name + " or the adversary" * (not isinstance(adversary, Fixed))
            when = f" in round {matters.argmax() + 1}" * (setting.rounds > 1)
            raise ValueError(message.format(culprit, when))


@jax.jit
def _losses(adversary: Adversary, setting: Setting, fault: Array) -> tuple[Array, Array] | None:
    """Each round's loss with `fault` spoiled and whether it occurred, or None if no fault can."""
    domain, key = setting.domain, jax.random.key(0)
    unit = jnp.linspace(0.62, 0.83, domain.cube_dim)[:, None]  # at the centre, many losses ignore their data
    action = domain.unflatten(domain.from_cube(unit)[:, 0])
    loss, opening = partial(setting.loss, action), adversary.init(setting, None, key)

    def play(state: PyTree, t: Array) -> tuple[PyTree, Array]:
        state, z = adversary.step(state, action, t, jax.random.fold_in(key, t))
        return state, loss(jax.tree.map(jnp.asarray, z))

    suspect = (loss, setting.z_shapes) if isinstance(adversary, Fixed) else (play, opening, 0)
    if not may_have_faults(*suspect):
        return None

    def step(state: PyTree, t: Array) -> tuple[PyTree, tuple[Array, Array]]:
        (state, value), occurred = spoiled(fault, play, state, t)
        return state, (value, occurred)

    return lax.scan(step, opening, jnp.arange(min(setting.rounds, _MOST_ROUNDS)))[1]
