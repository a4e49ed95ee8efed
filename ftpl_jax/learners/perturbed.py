"""Follow the Perturbed Leader, and its optimistic form."""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from ftpl_jax import theory
from ftpl_jax._core import checks
from ftpl_jax._core.compensated import RunningSum
from ftpl_jax._core.components import PyTree, overridden, static
from ftpl_jax._core.shapes import IntScalar, Key, Scalar, ScalarOrVector, Vector
from ftpl_jax._jax.compiler import brief, jit
from ftpl_jax.cumulative import History, Objective, Past
from ftpl_jax.learners.base import changes_play
from ftpl_jax.learners.guesses import Guess, Last
from ftpl_jax.learners.leaders import Leader, LeaderInfo
from ftpl_jax.learners.noise import Exponential, Gumbel, Noise
from ftpl_jax.learners.rates import Rate, Rated
from ftpl_jax.oracles import Minimum
from ftpl_jax.oracles.descent import where
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.losses import RoundLoss
from ftpl_jax.problems.setting import Setting


class GuessError(NamedTuple):
    """The running measure of how wrong the guesses were."""

    lipschitz: ScalarOrVector  # of one loss, in each coordinate
    squares: RunningSum  # 1 + the sum of (L_s / L)^2


class PerturbedState(NamedTuple):
    rate: Rate
    kept_noise: Float[Array, " draws"] | None  # the one draw at rate 1, without resampling
    last_point: Vector  # for an oracle that starts warm
    recent: History | None  # the losses since the last restart
    guess: PyTree = None
    error: GuessError | None = None


class FTPL(Rated, Leader):
    """Follow the Perturbed Leader: x_t = argmin F_{t-1}(x) - <sigma_t, x>.

    From Suggala and Netrapalli (2020), "Online Non-Convex Learning: Following the Perturbed Leader is
    Optimal".

    Args:
        eta: The noise's rate, so a larger eta is less noise. A number; "theory", the default, which is
            `sqrt(2 / (d T)) / L` on a cube and `sqrt(ln(n) / T) / L` on n experts; "sn"; "agh"; "anytime";
            or a function of the round.
        noise: The law of sigma.
        oracle: The search for the minimum. With None, `simulate` chooses its effort.
        resample: Draw sigma afresh each round. One sigma per seed is unsafe against adaptive adversaries.
        restart: Begin again after every so many rounds, which then stand for T in the rate.

    Example:
        >>> problem = fj.Problem(lambda x, z: x @ z, fj.Box(0, 1, dim=2), data=jnp.ones((8, 2)))
        >>> learner, key = fj.FTPL(eta=0.5), jax.random.key(0)
        >>> action, info = learner.act(learner.init(problem.setting, key), fj.History.empty(problem), key)
        >>> action.tolist()
        [1.0, 1.0]
    """

    noise: Noise = dataclasses.field(default_factory=Exponential, kw_only=True)
    resample: bool = static(default=True, kw_only=True)
    restart: int | None = static(default=None, kw_only=True)

    rules: ClassVar[tuple[str, ...]] = ("theory", "sn", "agh", "anytime")
    # Says that x_t minimises `followed(state, past)` less <noise / state.rate.eta, x>, and that neither
    # depends on the actions played. Shortcuts rest on that, so a subclass that changes the
    # play must say it again.
    independent_rounds: ClassVar[bool] = True
    _analysis = "FTPL"

    def __post_init__(self) -> None:
        Rated.__post_init__(self)
        Leader.__post_init__(self)
        checks.instance("noise", self.noise, Noise, "fj.noise.Exponential()")
        checks.flags(self, "resample")
        if self.restart is not None:
            self._set(restart=checks.whole("restart", self.restart))

    @property
    def has_independent_rounds(self) -> bool:
        if "observe" in overridden(self):  # which could draw, or keep what `act` found
            return False
        return bool(vars(type(self)).get("independent_rounds", not changes_play(self)))

    def tuned_rate(self, setting: Setting, rounds: int) -> Any:
        domain = setting.domain
        noise = self.noise
        rounds = min(rounds, self.restart or rounds)
        if self.rule == "agh":
            return theory.agh_rate(rounds)
        assert setting.lipschitz is not None
        if self.rule == "sn":
            return theory.sn_rate(rounds, domain.dim, setting.lipschitz)
        if isinstance(noise, Gumbel):
            loss_range = setting.lipschitz * domain.l1_diameter
            return theory.hedge_rate(rounds, loss_range, math.log(self._draws(domain)))
        if len(self._noise_constants) < 2:
            name = type(noise).__name__
            raise ValueError(f"a rate from theory needs {name}'s density and reach; or give eta")
        lipschitz = setting.lipschitz * setting.slopes
        rates = theory.tuned_rate(rounds, domain.widths, lipschitz, noise.density, noise.reach)
        if not (finite := self._finite_constants(domain)):
            return rates
        rate = theory.finite_rate(rounds, setting.lipschitz, **finite)
        # At its tuned rate, each bound is twice its term for the noise.
        is_lower = finite["noise_cost"] / rate < noise.reach * jnp.sum(domain.widths / rates)
        return jnp.where(is_lower, rate, rates)

    def init(self, setting: Setting, key: Key) -> PerturbedState:
        kept = None if self.resample else self.noise.sample(key, self._draws(setting.domain))
        # One more place than a stretch has rounds, for a guess.
        recent = self.empty_past(setting._with(rounds=self.restart + 1)) if self.restart else None
        return PerturbedState(self.first_rate(setting), kept, setting.domain.middle, recent)

    def followed(self, state: PerturbedState, past: Past) -> Objective:
        """What the noise is added to."""
        return past if state.recent is None else state.recent

    def act(self, state: PerturbedState, past: Past, key: Key) -> tuple[PyTree, LeaderInfo]:
        noise_key, oracle_key = jax.random.split(key)
        domain = past.domain
        kept = state.kept_noise
        draw = self.noise.sample(noise_key, self._draws(domain)) if kept is None else kept
        sigma = draw / state.rate.eta
        objective = self.followed(state, past)
        if isinstance(self.noise, Gumbel):
            members = jnp.asarray(domain.listed_actions, float)
            leader = Minimum.among(domain, members, objective.evaluate(members, "values")[0] - sigma)
        else:
            leader = self.search.solve_from(state.last_point, objective, sigma, oracle_key)
        return leader.point, LeaderInfo(sigma, leader.value)

    def update(self, state: PerturbedState, action: PyTree, round_loss: RoundLoss) -> PerturbedState:
        rate = self.next_rate(state.rate)
        recent = state.recent
        if recent is not None:
            restarts = self._rounds_remembered(rate.t) == 0
            recent = lax.cond(restarts, History.cleared, lambda kept: kept.add(round_loss.z), recent)
        return state._replace(rate=rate, last_point=round_loss.loss.domain.flatten(action), recent=recent)

    def describe(self, setting: Setting) -> dict[str, Any]:
        noise = {"noise": type(self.noise).__name__, "resample": self.resample} | self._noise_constants
        noise |= {name: float(value) for name, value in self._finite_constants(setting.domain).items()}
        return super().describe(setting) | noise | ({"restart": self.restart} if self.restart else {})

    @property
    def _noise_constants(self) -> dict[str, float]:
        """A law that changes its parent's draws does not inherit these."""
        return {name: getattr(self.noise, name) for name in ("density", "reach") if self.noise.gives(name)}

    def _finite_constants(self, domain: Domain) -> dict[str, Scalar]:
        """C and W of `theory.finite_bound`, where it applies."""
        noise = self.noise
        if not (domain.listed_actions is not None and noise.gives("upper_tail") and noise.gives("mean")):
            return {}
        if domain.dim == 1:
            return {}  # the geometry adds nothing to the derived bound
        return _finite_constants(domain, noise)

    def _rounds_remembered(self, t: IntScalar) -> IntScalar:
        return t % self.restart if self.restart else t

    def _draws(self, domain: Domain) -> int:
        if not isinstance(self.noise, Gumbel):
            return domain.dim
        if (listed := domain.listed_actions) is None:
            raise ValueError("Gumbel noise has a draw per action, so it needs a Finite set; or use fj.Hedge")
        return listed.shape[1]


class OFTPL(FTPL):
    """Optimistic FTPL: x_t = argmin F_{t-1}(x) + g_t(x) - <sigma_t, x>, where g_t guesses f_t.

    Args:
        eta: The noise's rate, as for `FTPL`. The default, "adaptive", is FTPL's tuned rate with
            `L^2 + L_1^2 + ... + L_{t-1}^2` in place of `T L^2`, where L_s is the Lipschitz constant of
            g_s - f_s, measured at fixed points.
        guess: Makes g_t from the past.
        noise: The law of sigma.
        oracle: The search for the minimum. With None, `simulate` chooses its effort.
        resample: Draw sigma afresh each round.
        restart: Forget F and the errors after every so many rounds. The guess keeps its memory.
    """

    guess: Guess = dataclasses.field(default_factory=Last)

    rules: ClassVar[tuple[str, ...]] = ("adaptive", *FTPL.rules)
    _analysis = "OFTPL"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.instance("guess", self.guess, Guess, "fj.guesses.Last()")

    def init(self, setting: Setting, key: Key) -> PerturbedState:
        state = super().init(setting, key)._replace(guess=self.guess.init(setting))
        if self.rule != "adaptive":
            return state
        lipschitz = jnp.asarray(setting.lipschitz, checks.float_type()) * setting.slopes
        return state._replace(error=GuessError(lipschitz, _one()))

    def followed(self, state: PerturbedState, past: Past) -> Objective:
        if state.recent is None:
            return self.guess.added_to(state.guess, past)
        return Guess.added_to(self.guess, state.guess, state.recent)  # a cheaper form may assume all rounds

    def update(self, state: PerturbedState, action: PyTree, round_loss: RoundLoss) -> PerturbedState:
        state = super().update(state, action, round_loss)
        if state.error is not None:
            lipschitz, squares = state.error
            squares = squares.add(jnp.max(self.guess.errors(state.guess, round_loss) / lipschitz) ** 2)
            squares = where(self._rounds_remembered(state.rate.t) == 0, _one(), squares)
            rate = state.rate._replace(eta=state.rate.first / jnp.sqrt(squares.total))
            state = state._replace(rate=rate, error=GuessError(lipschitz, squares))
        return state._replace(guess=self.guess.update(state.guess, round_loss))

    def describe(self, setting: Setting) -> dict[str, Any]:
        guess = {"guess": type(self.guess).__name__, "guess_averages_losses": self.guess.averages_losses}
        return super().describe(setting) | guess


@jit
@brief
def _finite_constants(domain: Domain, noise: Noise) -> dict[str, Scalar]:
    members = jnp.asarray(domain.listed_actions, float)
    heights = members - members.min(1, keepdims=True)  # of each coordinate, above its least value in the set
    masses = heights.sum(0)
    # An upper bound on the number of coordinates in which two actions differ.
    most_differences = jnp.minimum((heights > 0).any(1).sum(), 2 * (heights > 0).sum(0).max())
    total_width = domain.widths.sum()
    share = jnp.where(total_width > 0, jnp.minimum(masses.max() / total_width, 1), 1)
    density, tail_mean = noise.upper_tail(share)
    return {
        "curvature": most_differences * total_width * density,
        "noise_cost": total_width * tail_mean - jnp.min(noise.mean * masses),
    }


def _one() -> RunningSum:
    return RunningSum.zeros().add(jnp.ones(()))
