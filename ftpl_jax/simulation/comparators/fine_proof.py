"""The comparator's proof once more in float64, for a bracket that float32's rounding keeps wide."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax._core.components import PyTree
from ftpl_jax._jax.compiler import jit
from ftpl_jax._jax.promotion import in_float64
from ftpl_jax._jax.tracing import scalar
from ftpl_jax.cumulative import History
from ftpl_jax.cumulative.sequence import SharedSequence, extended
from ftpl_jax.oracles.proof import Prover, affordable_proof
from ftpl_jax.runtime.workers import in_parallel


@dataclass(frozen=True)
class _Promoted:
    function: Callable[..., Any]

    def __call__(self, *arguments: PyTree) -> Array:
        return in_float64(lambda *same: scalar("the loss", self.function(*same)), *arguments)


def fine_lower_bound(sequence: SharedSequence, point: np.ndarray, value: float, bracket: float) -> float:
    """A proved bound within `bracket` of `value` if the budget allows; minus infinity if there is none."""
    loss = sequence.setting.loss
    setting = sequence.setting._with(loss=loss._with(function=_Promoted(loss.function)))
    with jax.enable_x64(True):
        setting = jax.tree.map(lambda leaf: leaf.astype(float) if leaf.dtype == np.float32 else leaf, setting)
        whole = jit(extended)(History.empty(setting, 2), sequence.padded, jnp.int32(sequence.rounds))
        method = affordable_proof(whole, sequence.rounds).prover
        if method is None:
            return -np.inf
        return Prover(method, whole, point.astype(float), value, spread=in_parallel).lower_bound(bracket)
