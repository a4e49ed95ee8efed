"""Follow the Leader and its perturbed and optimistic forms."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ftpl_jax import checks, theory
from ftpl_jax.components import PyTree
from ftpl_jax.cumulative import History, Objective
from ftpl_jax.cumulative.compensated import RunningSum
from ftpl_jax.cumulative.pool import spread_points
from ftpl_jax.learners.base import Learner
from ftpl_jax.learners.guesses import Guess, Last
from ftpl_jax.learners.noise import Exponential, Noise
from ftpl_jax.losses import RoundLoss
from ftpl_jax.oracles import Oracle
from ftpl_jax.oracles.multistart import default_oracle
from ftpl_jax.setting import Setting

_PROBES = 64  # points at which a guess's gradient is compared with the loss's


class LeaderInfo(NamedTuple):
    """The perturbation of a round, as a flat vector, and the value that the oracle reached with it."""

    sigma: Array
    value: Array


class GuessError(NamedTuple):
    """The running measure of how wrong the guesses were."""

    lipschitz: Array
    gradients: Array  # of the current guess, at the probes
    squares: RunningSum  # 1 + the sum of (L_s / L)^2
    rounds: Array


class PerturbedState(NamedTuple):
    eta: Array
    kept_noise: Array | None  # the one draw at rate 1, without resampling
    last_point: Array  # for an oracle that starts warm
    error: GuessError | None = None


class Leader(Learner):
    """A learner that plays what its oracle finds, and whose `act` reports a `LeaderInfo`. Runs audit it."""

    oracle: Oracle | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.oracle is not None:
            checks.instance("oracle", self.oracle, Oracle, "fj.oracles.MultiStart()")

    @property
    def search(self) -> Oracle:
        """The oracle in force."""
        return default_oracle() if self.oracle is None else self.oracle

    def describe(self, setting: Setting) -> dict[str, float | str]:
        return {"oracle": str(self.search)}


class FTL(Leader):
    """Follow the Leader: x_t = argmin F_{t-1}. It plays the domain's centre in round 1.

    Args:
        oracle: The search for the minimum. With None, `simulate` chooses its effort.
    """

    def init(self, setting: Setting, key: Array) -> Array:
        return setting.domain.middle

    def update(self, state: Array, action: PyTree, round_loss: RoundLoss) -> Array:
        return round_loss.loss.domain.flatten(action)

    def act(self, state: Array, past: History, key: Array) -> tuple[PyTree, LeaderInfo]:
        leader, domain = self.search.solve_from(state, past, None, key), past.domain
        point = jnp.where(past.rounds > 0, domain.flatten(leader.point), domain.middle)
        return domain.unflatten(point), LeaderInfo(jnp.zeros_like(point), leader.value)


class FTPL(Leader):
    """Follow the Perturbed Leader: x_t = argmin F_{t-1}(x) - <sigma_t, x>.

    From Suggala and Netrapalli (2020), "Online Non-Convex Learning: Following the Perturbed Leader is
    Optimal".

    Args:
        eta: The noise's rate, so a larger eta is less noise. None takes `sqrt(2 / (d T)) / L`.
        noise: The law of sigma.
        oracle: The search for the minimum. With None, `simulate` chooses its effort.
        resample: Draw sigma afresh each round. One sigma per seed is unsafe against adaptive adversaries.

    Example:
        >>> problem = fj.Problem(lambda x, z: x @ z, fj.Box(0, 1, dim=2), data=jnp.ones((8, 2)))
        >>> learner, key = fj.FTPL(eta=0.5), jax.random.key(0)
        >>> action, info = learner.act(learner.init(problem.setting, key), fj.History.empty(problem), key)
        >>> action.tolist()
        [1.0, 1.0]
    """

    eta: float | None = None
    noise: Noise = dataclasses.field(default_factory=Exponential, kw_only=True)
    resample: bool = dataclasses.field(default=True, kw_only=True, metadata={"static": True})

    def __post_init__(self) -> None:
        if self.eta is not None:
            self._set(eta=checks.positive("eta", self.eta))
        checks.instance("noise", self.noise, Noise, "fj.noise.Exponential()")
        super().__post_init__()

    @property
    def needs_lipschitz(self) -> bool:
        return self.eta is None

    def init(self, setting: Setting, key: Array) -> PerturbedState:
        kept = None if self.resample else self.noise.sample(key, setting.domain.dim)
        return PerturbedState(
            jnp.asarray(self._first_rate(setting), checks.float_type()), kept, setting.domain.middle
        )

    def act(self, state: PerturbedState, past: History, key: Array) -> tuple[PyTree, LeaderInfo]:
        noise_key, oracle_key = jax.random.split(key)
        draw = self.noise.sample(noise_key, past.domain.dim) if state.kept_noise is None else state.kept_noise
        sigma = draw / state.eta
        leader = self.search.solve_from(state.last_point, self._followed(past), sigma, oracle_key)
        return leader.point, LeaderInfo(sigma, leader.value)

    def update(self, state: PerturbedState, action: PyTree, round_loss: RoundLoss) -> PerturbedState:
        return state._replace(last_point=round_loss.loss.domain.flatten(action))

    def describe(self, setting: Setting) -> dict[str, float | str]:
        return {
            "eta": float(self._first_rate(setting)),
            "eta_source": "from theory" if self.eta is None else "given",
            "noise": type(self.noise).__name__ + (", fresh each round" if self.resample else ", drawn once"),
        } | super().describe(setting)

    def _followed(self, past: History) -> Objective:
        return past

    def _planned_rounds(self, setting: Setting) -> int:
        return setting.rounds

    def _first_rate(self, setting: Setting) -> Array | float:
        if self.eta is not None:
            return self.eta
        if setting.lipschitz is None:
            raise ValueError(
                "eta=None needs a Lipschitz constant: give one to the Problem, or take the setting from "
                "fj.prepare(problem, learner), which estimates it"
            )
        return self._rate(setting.domain.dim, self._planned_rounds(setting)) / setting.lipschitz

    def _rate(self, dim: int, squares: Array | float) -> Array:
        """The tuned rate for L = 1. Dividing by L afterwards avoids squaring a very large or small L."""
        return theory.tuned_rate(dim, squares, self.noise.density, self.noise.reach)


class OFTPL(FTPL):
    """Optimistic FTPL: x_t = argmin F_{t-1}(x) + g_t(x) - <sigma_t, x>, where g_t guesses f_t.

    Args:
        eta: The noise's rate. None takes `sqrt(2 / (d (L^2 + L_1^2 + ... + L_{t-1}^2)))` in round t, where
            L_s is the Lipschitz constant of g_s - f_s, measured at fixed points.
        guess: Makes g_t from the past.
        noise: The law of sigma.
        oracle: The search for the minimum. With None, `simulate` chooses its effort.
        resample: Draw sigma afresh each round.
    """

    guess: Guess = dataclasses.field(default_factory=Last)

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.instance("guess", self.guess, Guess, "fj.guesses.Last()")

    def init(self, setting: Setting, key: Array) -> PerturbedState:
        state = super().init(setting, key)
        if self.eta is not None:
            return state
        lipschitz, gradients = (
            jnp.asarray(setting.lipschitz, state.eta.dtype),
            jnp.zeros((setting.domain.dim, _PROBES)),
        )
        return state._replace(
            error=GuessError(lipschitz, gradients, RunningSum.zeros().add(jnp.ones(())), jnp.zeros((), int))
        )

    def update(self, state: PerturbedState, action: PyTree, round_loss: RoundLoss) -> PerturbedState:
        state = super().update(state, action, round_loss)
        if state.error is None:
            return state
        lipschitz, guessed, squares, t = state.error
        domain = round_loss.loss.domain
        probes = domain.from_cube(jnp.asarray(spread_points(domain.cube_dim, _PROBES)))
        observed = round_loss.gradients(probes)
        squares = squares.add((jnp.abs(guessed - observed).max() / lipschitz) ** 2)
        error = GuessError(lipschitz, self.guess.next_gradients(guessed, observed, t), squares, t + 1)
        return state._replace(eta=self._rate(domain.dim, squares.total) / lipschitz, error=error)

    def describe(self, setting: Setting) -> dict[str, float | str]:
        described = super().describe(setting) | {"guess": type(self.guess).__name__}
        if self.eta is None:
            described["eta_source"] = "from theory in round 1, then falling with the guess's error"
        return described

    def _followed(self, past: History) -> Objective:
        return self.guess.added_to(past)

    def _planned_rounds(self, setting: Setting) -> int:
        return 1
