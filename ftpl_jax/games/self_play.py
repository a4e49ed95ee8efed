"""Plays a game through, and measures the outcome."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from ftpl_jax._core import checks
from ftpl_jax._core.components import PyTree
from ftpl_jax._core.interrupts import interruptible
from ftpl_jax._jax.compiler import tuned_jit
from ftpl_jax.games.players import Player, Side
from ftpl_jax.games.solution import Solution, Strategy
from ftpl_jax.learners import Learner
from ftpl_jax.oracles import Oracle
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.faults import outside, raise_first_fault
from ftpl_jax.problems.setting import checkpoints
from ftpl_jax.runtime.streams import root_key
from ftpl_jax.simulation.comparators.comparator import Comparator
from ftpl_jax.simulation.play import Play, play

# Each replay sheds at least one scale of the payoff, and few games have more than two or three.
_MOST_REPLAYS = 5


class Game(NamedTuple):
    """The arguments of `solve`, and the game's value where it is known."""

    payoff: Callable[[PyTree, PyTree], Any]
    x_domain: Domain
    y_domain: Domain
    rounds: int
    value: float | None = None

    def solve(self, **options: Any) -> Solution:
        """`games.solve` with these arguments, and any others."""
        options.setdefault("rounds", self.rounds)
        return solve(self.payoff, self.x_domain, self.y_domain, **options)


@interruptible()
def solve(
    payoff: Callable[[PyTree, PyTree], Any],
    x_domain: Domain,
    y_domain: Domain,
    rounds: int = 2048,
    *,
    x_learner: Learner | None = None,
    y_learner: Learner | None = None,
    key: int | Array = 0,
    comparator: Oracle | None = None,
) -> Solution:
    """Find mixed strategies close to an equilibrium of a game that need be neither convex nor concave.

    Args:
        payoff: `payoff(x, y) -> scalar`, written with `jax.numpy`.
        x_domain: The actions of the player who minimises it.
        y_domain: Those of the player who maximises it.
        rounds: How long they play.
        x_learner: Any learner. The default is OFTPL with a little Gaussian noise. If that noise proves
            far from the payoff's range among the late plays, they play again, and the least gap is kept.
        y_learner: Likewise. Its loss is minus the payoff.
        key: A number or a JAX key. The same key gives the same result.
        comparator: The search for best replies, in place of the default.

    Example:
        >>> pennies = fj.Finite([[-1.0], [1.0]])
        >>> solution = fj.games.solve(lambda x, y: x @ y + 2, pennies, pennies, rounds=200)
        >>> round(solution.value, 2), solution.gap < 0.05
        (2.0, True)
    """
    if not callable(payoff):
        raise TypeError(f"payoff must be a function payoff(x, y), got {type(payoff).__name__}")
    checks.instance("x_domain", x_domain, Domain, "fj.Box(-1, 1)")
    checks.instance("y_domain", y_domain, Domain, "fj.Box(-1, 1)")
    if comparator is not None:
        checks.instance("comparator", comparator, Oracle, "fj.oracles.MultiStart(starts=256)")
    rounds = checks.whole("rounds", rounds)
    root = root_key(key)
    x = Player.seated(Side(payoff, minimises=True), x_domain, y_domain, rounds, x_learner, root)
    y = Player.seated(Side(payoff, minimises=False), y_domain, x_domain, rounds, y_learner, root)
    run, paired, replies, total_gap = _best_match(x, y, comparator, root)
    against_y, against_x = (reply.beside(total_gap / 20) for reply in replies)
    marks = checkpoints(rounds)
    proved = None
    if "lower_bound" in against_y and "lower_bound" in against_x:
        proved = float(against_y["lower_bound"]) / rounds, -float(against_x["lower_bound"]) / rounds
    return Solution(
        value=float(np.mean(paired, dtype=float)) / rounds,
        x_strategy=_mixture(x_domain, run.actions),
        y_strategy=_mixture(y_domain, run.sequence),
        checkpoints=marks,
        lowers=against_y["best_losses"] / marks,
        uppers=-against_x["best_losses"] / marks,
        payoffs=run.losses.on_host() / marks,
        proved=proved,
    )


class _Match(NamedTuple):
    """One run, the searches for the best replies to it, and T times its gap."""

    run: Play
    paired: np.ndarray  # the total payoff of each of x's plays against all of y's
    replies: tuple[Comparator, Comparator]
    total_gap: float


def _best_match(x: Player, y: Player, comparator: Oracle | None, key: Array) -> _Match:
    """Play, and play again while the default learners' noise is far from the range of the late plays."""
    best = _match(x, y, comparator, key)
    for _ in range(_MOST_REPLAYS):
        x, x_changed = x.refitted(best.run.actions, best.run.sequence)
        y, y_changed = y.refitted(best.run.sequence, best.run.actions)
        if not (x_changed or y_changed) or best.total_gap <= 0:
            break
        replay = _match(x, y, comparator, key)
        if replay.total_gap > best.total_gap / 2:  # too little gain to pay for another run
            return replay if replay.total_gap < best.total_gap else best
        best = replay
    return best


def _match(x: Player, y: Player, comparator: Oracle | None, key: Array) -> _Match:
    rounds = x.problem.rounds
    run, paired = jax.device_get(tuned_jit(_self_play, jax.default_backend())(x, y, key))
    raise_first_fault(rounds, 0, rounds, run.bad_loss, run.bad_action)
    replies = x.replies(run.sequence, comparator, key), y.replies(run.actions, comparator, key)
    total_gap = -sum(reply.beside(np.inf)["best_losses"][-1] for reply in replies)
    return _Match(run, paired, replies, total_gap)


def _self_play(x: Player, y: Player, key: Array) -> tuple[Play, Array]:
    """The run as x sees it, and the total payoff of each of x's plays against all of y's."""
    run = play(x.problem._with(adversary=y), x.learner, x.setting, x.first_past, key, jnp.uint32(0))
    against = lax.scan(lambda past, z: (past.add(z), None), x.empty, run.sequence)[0]
    strayed = jnp.append(jax.vmap(outside, (None, 0))(y.problem.domain, run.sequence), True)
    run = run._replace(infos=None, bad_action=jnp.minimum(run.bad_action, strayed.argmax()))
    return run, against.evaluate(run.actions.T, "values")[0]


def _mixture(domain: Domain, plays: np.ndarray) -> Strategy:
    points, counts = np.unique(plays, axis=0, return_counts=True)
    return Strategy(domain.unflatten(points), counts / len(plays))
