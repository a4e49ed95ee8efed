"""Adversaries made from the user's data or functions."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.components import Component, PyTree, static
from ftpl_jax._core.shapes import Key
from ftpl_jax._jax.fingerprints import described
from ftpl_jax.problems.adversaries.base import Adversary
from ftpl_jax.problems.setting import Setting


class Fixed(Adversary):
    """Replays data whose leading axis is the round. `Problem(data=...)` makes one."""

    data: PyTree
    adaptive = False
    one_sequence = True

    def __post_init__(self) -> None:
        self._set(data=checks.rows("data", self.data))

    @property
    def rounds(self) -> int:
        return len(jax.tree.leaves(self.data)[0])

    def step(self, state: None, last_action: PyTree, t: Array, key: Key) -> tuple[None, PyTree]:
        return None, jax.tree.map(lambda leaf: jnp.asarray(leaf)[t], self.data)


class IID(Adversary):
    """Independent draws `sample(key) -> z`. Every seed has its own sequence and its own comparator.

    Example:
        >>> signs = fj.adversaries.IID(lambda key: jax.random.rademacher(key, (2,), float))
    """

    sample: Callable[[Array], PyTree] = static()
    adaptive = False

    def step(self, state: None, last_action: PyTree, t: Array, key: Key) -> tuple[None, PyTree]:
        return None, self.sample(key)


class Oblivious(Adversary):
    """Draws `sample(key, t) -> z`, with a fresh key each round and `t` counting from 0.

    With `shared=True` all seeds meet one sequence, and the regret is conditional on it.

    Example:
        >>> drift = fj.adversaries.Oblivious(lambda key, t: jnp.sin(t / 50) + jax.random.normal(key))
    """

    sample: Callable[[Array, Array], PyTree] = static()
    shared: bool = static(default=False)
    adaptive = False

    def __post_init__(self) -> None:
        checks.flags(self, "shared")

    @property
    def one_sequence(self) -> bool:
        return self.shared

    def step(self, state: None, last_action: PyTree, t: Array, key: Key) -> tuple[None, PyTree]:
        return None, self.sample(key, t)


class Adaptive(Adversary):
    """Reacts to the learner: `respond(state, last_action, key) -> (state, z)`.

    In round 1, `last_action` is the domain's centre.

    Example:
        >>> mirror = fj.adversaries.Adaptive(None, lambda state, last_action, key: (state, -last_action))
    """

    state: PyTree
    respond: Callable[[PyTree, PyTree, Array], tuple[PyTree, PyTree]] = static()

    def init(self, setting: Setting, learner: Component | None, key: Key) -> PyTree:
        return self.state

    def step(self, state: PyTree, last_action: PyTree, t: Array, key: Key) -> tuple[PyTree, PyTree]:
        response = self.respond(state, last_action, key)
        if not isinstance(response, tuple | list) or len(response) != 2:
            raise TypeError(f"respond must return the pair (state, z), got {described(response)}")
        return response[0], response[1]
