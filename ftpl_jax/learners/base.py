"""The protocol that learners follow, and wrappers, which hold another learner."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jaxtyping import Int

from ftpl_jax._core import checks
from ftpl_jax._core.components import Component, PyTree, overridden, package_class
from ftpl_jax._core.shapes import Key
from ftpl_jax.cumulative import History, Past
from ftpl_jax.learners.rounds import LearnerCopy
from ftpl_jax.problems.losses import RoundLoss
from ftpl_jax.problems.setting import Setting

_ANALYSES = ("FTPL", "OFTPL", "Hedge", "deterministic", None)
# A subclass may replace these and still play as its parent does, at whatever rate it reports.
_BESIDE_PLAY = {"checked", "describe", "needs_lipschitz", "regret_bounds", "replace", "tuned_rate"}


class Learner(Component, ABC):
    """An online learner, written as pure functions for one seed.

    A run calls `init` once. In each round it calls `act`, reveals the loss, and calls `observe`, which by
    default calls `update`. It compiles these, scans them over rounds and maps them over seeds, so the state
    must be a pytree of arrays whose shapes do not change. Declare settings as dataclass fields.

    Only `act` must be defined. A learner whose fields hold other learners inherits their needs, such as a
    Lipschitz constant. If it holds just one, it is a wrapper, and also takes that one's settings, default
    oracle, audit and bounds.
    """

    _analysis: ClassVar[str | None] = None

    def init(self, setting: Setting, key: Key) -> PyTree:
        """The state before round 1."""
        return None

    @abstractmethod
    def act(self, state: Any, past: Past, key: Key) -> tuple[PyTree, PyTree]:
        """Choose this round's action.

        Args:
            state: What `init` returned, or the last `observe`.
            past: The sum of the losses of all earlier rounds.
            key: A fresh key for this round.

        Returns:
            The action, and its `info`: any pytree worth reporting about it, or None.
        """

    def update(self, state: Any, action: PyTree, round_loss: RoundLoss) -> PyTree:
        """The state after seeing this round's loss."""
        return state

    def observe(self, state: Any, action: PyTree, info: PyTree, feedback: RoundLoss, key: Key) -> PyTree:
        """The state after this round's `feedback`. A run calls it after `act`.

        By default it calls `update`. Define it in place of `update` if learning needs `info` or a random key.
        """
        return self.update(state, action, feedback)

    @property
    def needs_lipschitz(self) -> bool:
        """Whether `init` reads `setting.lipschitz`. If so, `simulate` estimates it when none is given."""
        return any(inner.needs_lipschitz for inner in _inner_learners(self))

    @property
    def extra_terms(self) -> int:
        """How many terms it adds to `past` in a round, with `past.plus`. There is always room for one."""
        return max((inner.extra_terms for inner in _inner_learners(self)), default=0)

    @property
    def definition(self) -> Learner:
        """What an adversary is shown."""
        return self

    def checked(self, setting: Setting) -> Self:
        """This learner, with the user's functions that it holds checked and traced as they are now."""
        if self.analysed_as not in _ANALYSES:
            raise ValueError(f"analysed_as must be one of {_ANALYSES}, got {self.analysed_as!r}")
        for inner in _inner_learners(self):
            if inner._reads_info and not _calls_observe(self):
                raise TypeError(
                    f"{type(inner).__name__} learns in observe, so {type(self).__name__} must define observe "
                    "in place of update, and call it"
                )
        return _with_inner_learners(self, lambda inner: inner.checked(setting))

    def empty_past(self, setting: Setting) -> History:
        """The `past` of round 1, with the room and the candidates that this learner needs."""
        return History.empty(setting, self._candidates, extra_terms=self.extra_terms)

    def describe(self, setting: Setting) -> dict[str, Any]:
        """The settings in force, to be printed and stored with a result."""
        inner = _wrapped(self)
        return {} if inner is None else inner.describe(setting)

    @property
    def analysed_as(self) -> str | None:
        """Whose bounds hold for it: "FTPL", "OFTPL", "Hedge", "deterministic" or None.

        A subclass keeps its parent's unless it replaces a method that decides its play.
        """
        if (inner := _wrapped(self)) is not None:
            return inner.analysed_as
        return None if changes_play(self) else self._analysis

    def regret_bounds(self, setting: Setting, rounds: Int[np.ndarray, " checkpoints"]) -> dict[str, Any]:
        """Upper bounds of its own on the expected regret after each of `rounds`, by label."""
        if (inner := _wrapped(self)) is None:
            return {}
        bounds = inner.regret_bounds(setting, rounds)
        return {label + _condition(self): bound for label, bound in bounds.items()}

    def _copy_to_play(self, setting: Setting, key: Key) -> LearnerCopy:
        """For an adversary that runs this learner."""
        return LearnerCopy.first(self, setting, self.empty_past(setting), key)

    @property
    def _reads_info(self) -> bool:
        """Whether it learns in an `observe` of its own, or passes that call on to a learner that does."""
        if type(self).observe is Wrapper.observe:
            return any(inner._reads_info for inner in _inner_learners(self))
        return type(self).observe is not Learner.observe

    @property
    def _candidates(self) -> int:
        """At how many points `past` keeps running sums for it."""
        return max((inner._candidates for inner in _inner_learners(self)), default=1024)


class Wrapper(Learner):
    """Plays as `learner` does. Subclass it, and define only what differs.

    Example:
        >>> class Shrunk(fj.Wrapper):
        ...     def act(self, state, past, key):
        ...         action, info = self.learner.act(state, past, key)
        ...         return action / 2, info
        >>> Shrunk(fj.FTPL()).needs_lipschitz
        True
    """

    learner: Learner

    def __post_init__(self) -> None:
        checks.instance("learner", self.learner, Learner, "fj.FTPL()")

    def init(self, setting: Setting, key: Key) -> PyTree:
        return self.learner.init(setting, key)

    def act(self, state: Any, past: Past, key: Key) -> tuple[PyTree, PyTree]:
        return self.learner.act(state, past, key)

    def update(self, state: Any, action: PyTree, round_loss: RoundLoss) -> PyTree:
        return self.learner.update(state, action, round_loss)

    def observe(self, state: Any, action: PyTree, info: PyTree, feedback: RoundLoss, key: Key) -> PyTree:
        if _calls_observe(self):
            return self.learner.observe(state, action, info, feedback, key)
        return self.update(state, action, feedback)


def innermost(learner: Learner) -> Learner:
    """The learner inside all its wrappers."""
    inner = _wrapped(learner)
    return learner if inner is None else innermost(inner)


def with_innermost(learner: Learner, replacement: Learner) -> Learner:
    """The same wrappers around another learner."""
    if _wrapped(learner) is None:
        return replacement
    return _with_inner_learners(learner, lambda inner: with_innermost(inner, replacement))


def changes_play(learner: Learner) -> bool:
    """Whether the user's subclass replaces anything that decides its actions."""
    return bool(overridden(learner) - _BESIDE_PLAY)


def analysis_condition(learner: Learner) -> str:
    """The caveat, such as ", if Shrunk changes no action", for the labels of a wrapped learner's bounds.

    A wrapper inherits those bounds, and a run cannot check that it plays as the inner learner does.
    """
    inner = _wrapped(learner)
    if inner is None or "analysed_as" in overridden(learner):
        return ""
    return _condition(learner) + analysis_condition(inner)


def _condition(wrapper: Learner) -> str:
    if not changes_play(wrapper) or "analysed_as" in overridden(wrapper):
        return ""
    return f", if {type(wrapper).__name__} changes no action"


def _calls_observe(wrapper: Learner) -> bool:
    """Whether an inner learner's `observe` is reached. A wrapper's own `update` has no key to give it."""
    observe = type(wrapper).observe
    if observe is Wrapper.observe:
        return type(wrapper).update is Wrapper.update
    return observe is not Learner.observe


def _wrapped(learner: Learner) -> Learner | None:
    """A leader, or a learner with a rate, plays by rules of its own, whatever it holds."""
    can_wrap = isinstance(learner, Wrapper) or package_class(learner) is Learner
    inner = _inner_learners(learner)
    return inner[0] if can_wrap and len(inner) == 1 else None


def _inner_learners(learner: Learner) -> list[Learner]:
    return [part for part in _parts(learner)[0] if isinstance(part, Learner)]


def _with_inner_learners[Outer: Learner](learner: Outer, change: Callable[[Learner], Learner]) -> Outer:
    if not _inner_learners(learner):
        return learner
    parts, structure = _parts(learner)
    return structure.unflatten(change(part) if isinstance(part, Learner) else part for part in parts)


def _parts(learner: Learner) -> tuple[list[Any], Any]:
    """Its leaves as a pytree, where each part inside it, such as a learner or a guess, is one leaf."""
    return jax.tree.flatten(learner, is_leaf=lambda part: isinstance(part, Component) and part is not learner)
