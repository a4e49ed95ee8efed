"""`jax.jit` for a process that meets many losses. No global setting is touched.

JAX keeps a program for each function object that it has met, and each holds hundreds of memory mappings.
Here the programs used last are kept up to a fixed size, and equal programs are compiled once.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial, wraps
from threading import Lock
from typing import Any, cast
from weakref import WeakValueDictionary

import jax
from jax._src.interpreters import pxla
from jax.extend import core

from ftpl_jax._core import memory
from ftpl_jax._core.components import PyTree
from ftpl_jax._jax import jaxprs
from ftpl_jax._jax.fingerprints import Program, calls_library

_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # The cores are busy with other chunks, and splitting a microsecond's loop costs more than it saves.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # By default a library takes over short reductions too, which breaks up fused loops: 2 to 5 times slower.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
# XLA's older code generator takes half the time, and its long loops can be five times slower.
_BRIEF_OPTIONS: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False}
# A nominal size. On a CPU a full cache takes three times as much, and 6,000 of Linux's 65,530 mappings.
_BYTES_PER_OPERATION = 4096
_MOST_BYTES = 2**29
_MOST_CALLS = 512
_LEAST_CALLS = 16  # kept whatever their size, since one run goes back and forth between about so many

# jaxlib's LAPACK and FFT calls wait for helper threads. With one call per core none is free: a deadlock.
_LIBRARY_LOCK = Lock()

_inner_traces: ContextVar[dict[Hashable, Any] | None] = ContextVar("inner traces", default=None)


@dataclass(eq=False)
class Executable:
    """Compiled code that takes and gives flat lists of arrays."""

    program: Program
    code: Any

    @cached_property
    def working_bytes(self) -> int:
        usage = self.code.memory_analysis()
        return usage.temp_size_in_bytes + usage.output_size_in_bytes

    @property
    def kept_bytes(self) -> int:
        return _BYTES_PER_OPERATION * self.program.operations + self.program.constant_bytes


@dataclass(eq=False)
class Compiled:
    """A function, compiled for arguments of one structure, shape and place."""

    executable: Executable
    results: Any  # their structure
    sources: list[int]  # of each result, among the arguments followed by what the code returns

    def __call__(self, *arguments: PyTree) -> PyTree:
        return self.on_leaves(jax.tree.leaves(arguments))

    def on_leaves(self, leaves: list[Any]) -> PyTree:
        if jax.default_backend() == "cpu":  # an accelerator reports this itself; a CPU's process is killed
            memory.check(self.executable.working_bytes, "this computation", "lower rounds, dim or switches")
        code = self.executable.code
        arrays = leaves + (
            _in_turn(code, *leaves) if self.executable.program.calls_library else code(*leaves)
        )
        return self.results.unflatten(_on_device(arrays[source]) for source in self.sources)


class Repeated:
    """`tuned_jit` for a loop on the host whose arguments keep their shapes. It finds the program once."""

    def __init__(self, function: Callable[..., PyTree]) -> None:
        self._function = function
        self._by_device: dict[Any, Compiled] = {}

    def __call__(self, *arguments: PyTree) -> PyTree:
        device = jax.config.jax_default_device  # type: ignore[attr-defined]
        if device not in self._by_device:
            self._by_device[device] = compiled(self._function, jax.default_backend(), *arguments)
        return self._by_device[device](*arguments)


def jit[Function: Callable[..., Any]](function: Function, static: tuple[str, ...] = ()) -> Function:
    """`jax.jit`. The arguments named in `static` are part of the program, and must be passed by name."""

    @wraps(function)
    def call(*arguments: PyTree, **named: PyTree) -> PyTree:
        fixed = tuple((name, named.pop(name)) for name in static if name in named)
        return _run(function, fixed, (arguments, named), None)

    return cast(Function, call)


def brief[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function that takes longer to compile than to run, so that XLA's quicker compiler is used."""
    function.is_brief = True  # type: ignore[attr-defined]
    return function


def tuned_jit(function: Callable[..., PyTree], platform: str) -> Callable[..., PyTree]:
    """`jit`, with the compiler options that suit this library's loops."""
    return lambda *arguments: _run(function, (), (arguments, {}), platform)


def compiled(function: Callable[..., PyTree], platform: str, *arguments: PyTree) -> Compiled:
    """`tuned_jit`, ahead of the call. An argument may be a `jax.ShapeDtypeStruct`."""
    leaves, structure = jax.tree.flatten((arguments, {}))
    return _CACHE.compiled(_Call(function, (), structure), leaves, platform)


def lower(traced: Any) -> Any:
    """Lower a trace that keeps its unused arguments, and let it be freed afterwards."""
    lowered = traced.lower()
    # JAX caches such a program weakly by itself, which pins it, its constants and its compiled code.
    with suppress(AttributeError):  # the cache is private, and may go
        pxla._dce_jaxpr.evict_weakref(traced.jaxpr)
    return lowered


@contextmanager
def tracing_afresh() -> Iterator[None]:
    """Within this block each `jit` function is traced once. An earlier trace could hide a changed global."""
    token = _inner_traces.set({})
    try:
        yield
    finally:
        _inner_traces.reset(token)


def compiled_for_training(
    function: Callable[..., PyTree], platform: str, arguments: PyTree, donate: Any = ()
) -> Callable[..., PyTree]:
    """Compile a training step. It bypasses the cache, so it can overwrite the arguments in `donate`."""
    # A model's long reductions, unlike a search's short ones, do gain from XLA's library.
    options = {name: value for name, value in _CPU_OPTIONS.items() if platform == "cpu" and "ynn" not in name}
    lowered = jax.jit(function, donate_argnums=donate, compiler_options=_known(options)).lower(*arguments)
    code = lowered.compile()
    return partial(_in_turn, code) if calls_library(lowered.as_text()) else code


def _in_turn(code: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    with _LIBRARY_LOCK:
        return jax.block_until_ready(code(*arguments))


def _known(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if _is_known(name, value)}


@cache
def _is_known(name: str, value: Any) -> bool:
    """XLA renames and drops options between releases, and refuses those that it does not know."""
    try:
        jax.jit(lambda x: x, compiler_options={name: value}).lower(0).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True


@dataclass(frozen=True)
class _Call:
    """A function, and all of its arguments but their arrays."""

    function: Callable[..., PyTree]
    fixed: tuple[tuple[str, Hashable], ...]
    structure: Any

    def jitted(self) -> Any:
        """JAX forgets its traces of a function object that is gone, so each has a new one."""

        def on_leaves(*leaves: Any) -> PyTree:
            arguments, named = self.structure.unflatten(leaves)
            return self.function(*arguments, **named, **dict(self.fixed))

        on_leaves.__name__ = getattr(self.function, "__name__", "call")
        return jax.jit(on_leaves)


# For calls under the user's own transformations, which can compile these by themselves.
_recently_jitted = lru_cache(maxsize=32)(_Call.jitted)


def _run(function: Callable[..., PyTree], fixed: Any, arguments: PyTree, platform: str | None) -> PyTree:
    leaves, structure = jax.tree.flatten(arguments)
    call = _Call(function, fixed, structure)
    if (traces := _inner_traces.get()) is not None:
        if call not in traces:
            traces[call] = call.jitted()
        return traces[call](*leaves)
    if _is_tracing() or jax.config.values["jax_disable_jit"]:
        return _recently_jitted(call)(*leaves)
    return _CACHE.compiled(call, leaves, platform).on_leaves(leaves)


def _on_device(array: Any) -> jax.Array:
    return array if isinstance(array, jax.Array) else jax.device_put(array)


def _is_tracing() -> bool:
    return type(core.find_top_trace(())).__name__ != "EvalTrace"


@dataclass
class _Slot:
    """Threads that need one program wait for the first of them to compile it."""

    compiling: Any = field(default_factory=Lock)
    compiled: Compiled | None = None


class _Cache:
    def __init__(self) -> None:
        self._lock = Lock()
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()  # the last used is last
        self._executables: WeakValueDictionary[Hashable, Executable] = WeakValueDictionary()

    def compiled(self, call: _Call, leaves: list[Any], platform: str | None) -> Compiled:
        places = tuple(leaf.sharding if getattr(leaf, "committed", False) else None for leaf in leaves)
        conditions = platform, places, tuple(map(jax.typeof, leaves)), _settings()
        with self._lock:
            slot = self._slots.pop((call, conditions), None) or _Slot()
            self._slots[call, conditions] = slot
        with slot.compiling:
            if slot.compiled is None:
                try:
                    slot.compiled = self._compile(call, leaves, platform, conditions)
                finally:
                    self._trim()
            return slot.compiled

    def _compile(self, call: _Call, leaves: list[Any], platform: str | None, conditions: Any) -> Compiled:
        with tracing_afresh():
            traced = call.jitted().trace(*leaves)
            jaxpr, sources = jaxprs.without_copies(jaxprs.with_own_constants(traced.jaxpr))
            flat = partial(core.jaxpr_as_fun(jaxpr))
            flat.__name__ = traced.fun_name  # type: ignore[attr-defined]
            lowered = lower(jax.jit(flat, keep_unused=True).trace(*leaves))
        program = Program.of(jaxpr, lowered.as_text())
        options = _options(call.function, platform)
        identity = program.digest, conditions, tuple(options)
        executable = self._executables.get(identity)
        if executable is None:
            executable = Executable(program, lowered.compile(options))
            if not program.calls_out:
                self._executables[identity] = executable
        return Compiled(executable, traced.out_tree, sources)

    def _trim(self) -> None:
        with self._lock:
            while len(self._slots) > _LEAST_CALLS and self._is_too_large():
                self._slots.popitem(last=False)

    def _is_too_large(self) -> bool:
        kept = {slot.compiled.executable for slot in self._slots.values() if slot.compiled}
        return len(self._slots) > _MOST_CALLS or sum(each.kept_bytes for each in kept) > _MOST_BYTES


def _settings() -> tuple[Hashable, ...]:
    """JAX's, as this thread has them: the precision, the default device, the kind of random keys and more."""
    values = jax.config.values
    values["jax_default_device"] = values["jax_default_device"] or jax.local_devices()[0]
    return tuple(value for name, value in values.items() if _may_change_a_program(name))


@cache
def _may_change_a_program(setting: str) -> bool:
    return not any(word in setting for word in ("_log_", "logging", "traceback", "cache"))


def _options(function: Callable[..., PyTree], platform: str | None) -> dict[str, Any]:
    is_brief = hasattr(function, "is_brief") and (platform or jax.default_backend()) == "cpu"
    return _known((_CPU_OPTIONS if platform == "cpu" else {}) | (_BRIEF_OPTIONS if is_brief else {}))


_CACHE = _Cache()
