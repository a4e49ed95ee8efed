"""Any optax optimizer as the inner step of a descent."""

from functools import partial

import jax
import jax.numpy as jnp
import optax
from jax import Array

from ftpl_jax.components import PyTree, static
from ftpl_jax.oracles.descent import Probe, Tilted, WatchedRule


class OptaxStep(WatchedRule):
    """One optimizer update and a projection per step. Each start has its own optimizer state."""

    optimizer: optax.GradientTransformation = static()

    def init(self, tilted: Tilted, starts: Array) -> PyTree:
        state = jax.vmap(self.optimizer.init)(tilted.objective.domain.unflatten(starts.T))
        # A loop's carry cannot be weakly typed.
        return jax.tree.map(lambda leaf: leaf.astype(leaf.dtype), state)

    def advance(self, tilted: Tilted, state: PyTree, probe: Probe) -> tuple[PyTree, Array, Array]:
        domain, optimizer = tilted.objective.domain, optax.with_extra_args_support(self.optimizer)

        def value_at(sigma: Array, action: PyTree) -> Array:
            return tilted.objective(action) - jnp.sum(sigma * domain.flatten(action))

        def update(state: PyTree, sigma: Array, at: Probe) -> tuple[PyTree, Array]:
            action, gradient = domain.unflatten(at.points), domain.unflatten(at.gradients)
            step, state = optimizer.update(
                gradient, state, action, value=at.values, grad=gradient, value_fn=partial(value_at, sigma)
            )
            return state, at.points + domain.flatten(step)

        state, trials = jax.vmap(update, (0, -1, -1), (0, -1))(
            state, jnp.broadcast_to(tilted.sigmas, probe.points.shape), probe
        )
        # A schedule may rest and then move again, so no step counts as negligible.
        return state, domain.project(trials), jnp.zeros(trials.shape[1], bool)
