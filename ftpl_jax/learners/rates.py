"""Rates: given, taken from a bound, or changing from round to round."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.components import Component, static
from ftpl_jax._core.shapes import IntScalar, ScalarOrVector
from ftpl_jax._jax.tracing import traced
from ftpl_jax.learners.base import Learner
from ftpl_jax.problems.setting import Setting

_SOURCES = {
    "given": "given",
    "schedule": "in round 1, then by the schedule given",
    "theory": "from theory",
    "sn": "from Suggala and Netrapalli's bound",
    "agh": "from Agarwal, Gonen and Hazan",
    "anytime": "from theory in round 1, then falling as 1 / sqrt(t)",
    "adaptive": "from theory in round 1, then falling with the guess's error",
}


class Rule(Component):
    """An `eta` that is a rule's name or a schedule, and so part of the program."""

    choice: str | Callable[[Array], Array] = static()
    _fingerprint: str = static(default="", init=False)

    def __post_init__(self) -> None:
        if callable(self.choice):
            program, _ = traced("the schedule", "the round's number", self.at, np.int32(1))
            self._set(_fingerprint=program.fingerprint)

    def at(self, round_number: Array) -> Array:
        assert callable(self.choice)
        return jnp.asarray(self.choice(round_number), checks.float_type())


class Rate(NamedTuple):
    """The rate of the coming round, that of the first, and the number of rounds played."""

    eta: ScalarOrVector
    first: ScalarOrVector
    t: IntScalar


class Rated(Learner):
    """A learner with a rate `eta`: a number, the name of a rule, or a function of the round, counted from 1.

    None stands for the first of `rules`.
    """

    eta: Any = None
    rules: ClassVar[tuple[str, ...]] = ("theory", "anytime")

    def __post_init__(self) -> None:
        if isinstance(self.eta, str) and self.eta not in self.rules:
            raise ValueError(f"eta must be a number, a function or one of {self.rules}; got {self.eta!r}")
        if isinstance(self.eta, str) or callable(self.eta):
            self._set(eta=Rule(self.eta))
        elif self.eta is not None and not isinstance(self.eta, Rule):
            self._set(eta=checks.positive("eta", self.eta))

    @property
    def rule(self) -> str:
        """Where the rate comes from."""
        if isinstance(self.eta, Rule):
            return self.eta.choice if isinstance(self.eta.choice, str) else "schedule"
        return self.rules[0] if self.eta is None else "given"

    @property
    def needs_lipschitz(self) -> bool:
        return self.rule not in ("given", "schedule", "agh")

    def checked(self, setting: Setting) -> Self:
        checked = super().checked(setting)
        return checked._with(eta=Rule(self.eta.choice)) if self.rule == "schedule" else checked

    @abstractmethod
    def tuned_rate(self, setting: Setting, rounds: int) -> Any:
        """The best constant rate for so many rounds."""

    def first_rate(self, setting: Setting) -> Rate:
        if self.needs_lipschitz and setting.lipschitz is None:
            raise ValueError(
                "a rate from theory needs a Lipschitz constant: give one to the Problem, or take the setting "
                "from fj.prepare(problem, learner), which estimates it"
            )
        if self.rule == "given":
            first = self.eta
        elif self.rule == "schedule":
            first = self.eta.at(jnp.int32(1))
        elif self.rule in ("anytime", "adaptive"):
            first = self.tuned_rate(setting, 1)
        else:
            first = self.tuned_rate(setting, setting.rounds)
        first = jnp.asarray(first, checks.float_type())
        return Rate(first, first, jnp.int32(0))

    def next_rate(self, rate: Rate) -> Rate:
        eta = rate.eta
        first = rate.first
        t = rate.t + 1
        if self.rule == "anytime":
            eta = first / jnp.sqrt(self._rounds_remembered(t) + 1.0).astype(first.dtype)
        elif self.rule == "schedule":
            eta = self.eta.at(t + 1)
        return Rate(eta, first, t)

    def describe(self, setting: Setting) -> dict[str, Any]:
        if self.rule == "schedule":
            rates = np.asarray(jax.vmap(self.eta.at)(jnp.arange(1, setting.rounds + 1)))
            if not (valid := np.isfinite(rates) & (rates > 0)).all():
                raise ValueError(
                    f"the schedule's eta is not positive and finite in round {valid.argmin() + 1}"
                )
        first = np.asarray(self.eta if self.rule == "given" else self.first_rate(setting).first)
        return {
            "eta": float(first.flat[0]) if np.ptp(first) == 0 else first.tolist(),
            "eta_source": _SOURCES[self.rule],
            "constant_rate": self.rule not in ("schedule", "anytime", "adaptive"),
        } | super().describe(setting)

    def _rounds_remembered(self, t: IntScalar) -> IntScalar:
        """How many of the first t rounds the learner still counts. The noise must not outgrow their sum."""
        return t
