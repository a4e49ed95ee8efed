"""`jax.jit` with the options that suit this library's loops. No global setting is touched."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax

_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # The cores are busy with other chunks, and splitting a microsecond's loop costs more than it saves.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # By default a library takes over short reductions too, which breaks up fused loops: 2 to 5 times slower.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}


@cache
def tuned_jit(function: Callable[..., Any], platform: str) -> Any:
    return jax.jit(function, compiler_options=_cpu_options() if platform == "cpu" else None)


def calls_library(program: str) -> bool:
    """Whether a program's text calls LAPACK or an FFT. On a CPU, two such calls at once can deadlock."""
    return any(call in program for call in ('"lapack_', "@lapack_", " fft(", "stablehlo.fft"))


@cache
def _cpu_options() -> dict[str, Any]:
    """XLA renames and drops options between releases, and refuses those that it does not know."""

    def known(name: str) -> bool:
        try:
            jax.jit(lambda: 0, compiler_options={name: _CPU_OPTIONS[name]}).lower().compile()
        except jax.errors.JaxRuntimeError:
            return False
        return True

    return {name: _CPU_OPTIONS[name] for name in filter(known, _CPU_OPTIONS)}
