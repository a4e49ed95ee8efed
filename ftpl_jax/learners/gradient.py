"""Learners that see only the gradient g_t of each loss at the action played."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree, static
from ftpl_jax._core.shapes import Key, ScalarOrVector, Vector
from ftpl_jax.cumulative import Past
from ftpl_jax.learners.gradient_rules import descent_step, optimistic_step
from ftpl_jax.learners.guesses import Guess
from ftpl_jax.learners.rates import Rate, Rated
from ftpl_jax.problems.domains import Domain, Simplex
from ftpl_jax.problems.losses import RoundLoss, gradients_at
from ftpl_jax.problems.setting import Setting


class DescentState(NamedTuple):
    rate: Rate
    point: Vector
    anchor: Vector  # where a lazy rule has got to before projection
    guess: PyTree = None


def descent_rate(setting: Setting, rounds: int) -> Any:
    """R / (G sqrt(T)), for a domain of radius R and gradients no longer than G = L sqrt(d)."""
    assert setting.lipschitz is not None
    return setting.domain.reach / (setting.lipschitz * math.sqrt(setting.domain.dim * rounds))


def _at_rate(state: DescentState, domain: Domain, eta: ScalarOrVector) -> Vector:
    """The anchor as if every step had been taken at `eta`.

    Otherwise the early, longer steps outweigh the later ones, and under a falling rate regret can be linear.
    """
    return state.anchor + (eta / state.rate.eta - 1) * (state.anchor - domain.middle)


class OGD(Rated):
    """Online gradient descent from the centre: x_t = project(x_{t-1} - eta g_{t-1}).

    Args:
        eta: A number; "theory", the default, which is `R / (L sqrt(d T))` on a domain of radius R;
            "anytime"; or a function of the round.

    Example:
        >>> problem = fj.Problem(lambda x, z: x @ z, fj.Box(0, 1), data=[[1.0], [1.0], [1.0]])
        >>> fj.simulate(problem, fj.OGD(0.25), seeds=2).regret.mean
        0.75
    """

    _analysis = "deterministic"

    def tuned_rate(self, setting: Setting, rounds: int) -> Any:
        return descent_rate(setting, rounds)

    def init(self, setting: Setting, key: Key) -> DescentState:
        if not setting.domain.is_convex:
            raise ValueError(
                f"{type(self).__name__} needs a convex domain; on a Finite set use Hedge or FTPL"
            )
        return DescentState(self.first_rate(setting), setting.domain.middle, setting.domain.middle)

    def act(self, state: DescentState, past: Past, key: Key) -> tuple[PyTree, None]:
        return past.domain.unflatten(state.point), None

    def update(self, state: DescentState, action: PyTree, round_loss: RoundLoss) -> DescentState:
        point = round_loss.loss.domain.flatten(action)
        rate = self.next_rate(state.rate)
        moved = self._moved(state._replace(point=point), round_loss.gradient(point), round_loss, rate.eta)
        return moved._replace(rate=rate)

    def _moved(
        self, state: DescentState, gradient: Vector, round_loss: RoundLoss, next_eta: ScalarOrVector
    ) -> DescentState:
        project = round_loss.loss.domain.nearest
        return state._replace(point=descent_step(state.point, gradient, state.rate.eta, project))


class OptimisticOGD(OGD):
    """x_t = project(x_1 - eta_t (g_1 + ... + g_{t-1} + h_{t-1})), where the hint h_{t-1} guesses g_t.

    Args:
        eta: As for `OGD`.
        guess: A guess of the coming loss, whose gradient at the last action is the hint. With None the hint
            is the last gradient.
    """

    guess: Guess | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.guess is not None:
            checks.instance("guess", self.guess, Guess, "fj.guesses.Mean()")

    def init(self, setting: Setting, key: Key) -> DescentState:
        state = super().init(setting, key)
        return state if self.guess is None else state._replace(guess=self.guess.init(setting))

    def _moved(
        self, state: DescentState, gradient: Vector, round_loss: RoundLoss, next_eta: ScalarOrVector
    ) -> DescentState:
        domain = round_loss.loss.domain
        hint = gradient
        guessed = None
        if self.guess is not None:
            guessed = self.guess.update(state.guess, round_loss)
            hint = gradients_at(partial(self.guess.value, guessed), domain, state.point[:, None])[:, 0]
        anchor, point = optimistic_step(
            _at_rate(state, domain, next_eta), gradient, hint, next_eta, domain.nearest
        )
        return DescentState(state.rate, point, anchor, guessed)


class OMD(OGD):
    """Online mirror descent: x_t = argmin eta <g_{t-1}, x> + Bregman(x, x_{t-1}).

    The entropic map plays softmax(-eta_t (g_1 + ... + g_{t-1})), which is that rule at a constant rate.

    Args:
        eta: As for `OGD`; with the entropic map, "theory" is `sqrt(2 ln(d) / T) / L`.
        mirror: "entropic", the default on a simplex, or "euclidean", the default elsewhere, which is OGD.
    """

    mirror: str | None = static(default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mirror not in (None, "entropic", "euclidean"):
            raise ValueError(f'mirror must be "entropic" or "euclidean", got {self.mirror!r}')

    def tuned_rate(self, setting: Setting, rounds: int) -> Any:
        if self._is_entropic(setting.domain) and setting.lipschitz is not None:
            return math.sqrt(2 * math.log(setting.domain.dim) / rounds) / setting.lipschitz
        return super().tuned_rate(setting, rounds)

    def describe(self, setting: Setting) -> dict[str, Any]:
        mirror = "entropic" if self._is_entropic(setting.domain) else "euclidean"
        return super().describe(setting) | {"mirror": mirror}

    def _is_entropic(self, domain: Domain) -> bool:
        if self.mirror == "entropic" and not isinstance(domain, Simplex):
            raise ValueError("the entropic mirror map needs a Simplex")
        return isinstance(domain, Simplex) and self.mirror != "euclidean"

    def _moved(
        self, state: DescentState, gradient: Vector, round_loss: RoundLoss, next_eta: ScalarOrVector
    ) -> DescentState:
        if not self._is_entropic(round_loss.loss.domain):
            return super()._moved(state, gradient, round_loss, next_eta)
        # Kept as logarithms, a weight that has underflowed can come back.
        anchor = _at_rate(state, round_loss.loss.domain, next_eta)
        logits = descent_step(anchor, gradient, next_eta, lambda x: x - jnp.max(x))
        return state._replace(point=jax.nn.softmax(logits), anchor=logits)
