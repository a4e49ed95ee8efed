"""Regret bounds, and the rates that minimise them. All bounds are on the expected cumulative regret.

T is `rounds`, d is `dim`, D is the domain's l-infinity `diameter`, and L is one round's Lipschitz constant
in the l1 norm. The upper bounds are proved for a constant rate.
"""

import inspect
import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import gammaln

Numbers = Any  # a number or an array

# The powers of T in the bounds that their papers state without constants.
AGH_EXPONENT = 2 / 3
SN_OPTIMISTIC_EXPONENT = 1 / 2


def _of_sizes[**Arguments, Value](formula: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """Make a formula refuse negative arguments, and an `eta` of 0, for which its value would mean nothing."""
    signature = inspect.signature(formula)

    @wraps(formula)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        given = signature.bind(*args, **kwargs).arguments
        for name, value in given.items():
            if value is None or callable(value) or isinstance(value, jax.core.Tracer):
                continue
            given[name] = np.asarray(value) if np.ndim(value) else value  # `2 * list` would repeat it
            if name == "eta" and not np.all(np.greater(value, 0)):
                raise ValueError(f"{name} must be positive, got {value}")
            if not np.all(np.greater_equal(value, 0)):
                raise ValueError(f"{name} must be positive or 0, got {value}")
        return formula(**given)  # type: ignore[call-arg]

    return checked


@_of_sizes
def tuned_rate(
    rounds: Numbers, widths: Numbers, lipschitz: Numbers, density: float = 1, reach: float = 1
) -> Array:
    """The rate for each coordinate that minimises `derived_bound` with an exact oracle.

    On a cube, for exponential noise, it is `sqrt(2 / (d T)) / L`, and the bound is `L D d^1.5 sqrt(2 T)`.

    Args:
        rounds: The horizon.
        widths: The domain's extent in each coordinate.
        lipschitz: One constant, or one for each coordinate.
        density: The noise's largest density at rate 1.
        reach: The larger of the means of the noise's positive and negative parts at rate 1.

    Example:
        >>> fj.theory.tuned_rate(100, [2, 2], lipschitz=0.5).round(3).tolist() == 2 * [jnp.float32(0.2)]
        True
    """
    variations = jnp.asarray(widths) * lipschitz  # how much one loss can change along each coordinate
    shares = jnp.cbrt(jnp.maximum(variations / variations.max(), 1e-9))
    return shares * jnp.sqrt(2 * reach / (density * rounds * jnp.sum(shares**2))) / lipschitz


@_of_sizes
def finite_rate(rounds: Numbers, lipschitz: Numbers, curvature: Numbers, noise_cost: Numbers) -> Array:
    """`sqrt(2 W / (C T)) / L`, which minimises `finite_bound` with an exact oracle.

    For exponential noise on n experts it is `sqrt(ln(n) / T) / L`.
    """
    return jnp.sqrt(2 * noise_cost / (curvature * rounds)) / lipschitz


@_of_sizes
def sn_rate(rounds: int, dim: int, lipschitz: Numbers) -> Numbers:
    """`1 / (L sqrt(125 d T))`, which minimises `sn_bound` with an exact oracle."""
    return 1 / (lipschitz * math.sqrt(125 * dim * rounds))


@_of_sizes
def agh_rate(rounds: int) -> float:
    """`T^(-2/3)`, the rate of Agarwal, Gonen and Hazan (2019)."""
    return rounds ** (-2 / 3)


@_of_sizes
def hedge_rate(rounds: int, loss_range: Numbers, log_actions: float) -> Numbers:
    """`sqrt(8 log_actions / T) / M`. `log_actions` is ln n for n actions, and d ln T on a box."""
    return math.sqrt(8 * max(log_actions, math.log(2)) / rounds) / loss_range


@_of_sizes
def derived_bound(
    rounds: int,
    eta: Numbers,
    widths: Numbers,
    lipschitz: Numbers,
    *,
    density: float = 1,
    reach: float = 1,
    gap: float = 0,
    guess_errors: Numbers = None,
) -> float:
    """This library's bound for FTPL and OFTPL, for any noise with independent coordinates.

    On a cube it is `sum K_t / 2 + d D reach / eta + sum sqrt(2 K_t gap)`, with
    `K_t = eta density d^2 D L_t^2`, and for OFTPL `gap T` more. docs/theory.md has the proof.

    Args:
        rounds: The horizon.
        eta: The rate, or one for each coordinate.
        widths: The domain's extent in each coordinate.
        lipschitz: One constant, or one for each coordinate.
        density: The noise's largest density at rate 1.
        reach: The larger of the means of the noise's positive and negative parts at rate 1.
        gap: The oracle's mean gap, or `alpha + beta E|sigma|_1`.
        guess_errors: For OFTPL: L_t, the Lipschitz constant of g_t - f_t, as one number or one per round.
            Each coordinate's constant is taken to shrink in the same proportion.

    Example:
        >>> round(fj.theory.derived_bound(200, eta=0.1, widths=[1], lipschitz=1), 6)
        20.0
    """
    widths = np.asarray(widths, float)
    eta = np.asarray(eta, float)
    optimistic = guess_errors is not None
    shares = np.broadcast_to(np.divide(guess_errors, np.max(lipschitz)) if optimistic else 1.0, rounds)
    curvatures = density * (np.sum(np.multiply(lipschitz, np.sqrt(eta * widths))) * shares) ** 2
    inexact = np.sqrt(2 * curvatures * gap).sum()
    if optimistic:
        inexact += gap * rounds
    return float(curvatures.sum() / 2 + reach * np.sum(widths / eta) + inexact)


@_of_sizes
def finite_bound(
    rounds: int,
    eta: float,
    lipschitz: float,
    curvature: float,
    noise_cost: float,
    *,
    gap: float = 0,
    guess_errors: Numbers = None,
) -> float:
    """FTPL and OFTPL on a finite set, by its geometry: `eta C L^2 T / 2 + W / eta` with an exact oracle.

    docs/theory.md defines C and W, and has the proof. A result's settings hold both.

    Args:
        rounds: The horizon.
        eta: The rate, the same in every coordinate.
        lipschitz: One round's constant.
        curvature: C, which is 2 for exponential noise on n experts.
        noise_cost: W, which is ln n there.
        gap: The oracle's mean gap, as in `derived_bound`.
        guess_errors: For OFTPL, as in `derived_bound`.

    Example:
        >>> round(fj.theory.finite_bound(100, eta=0.2, lipschitz=1, curvature=2, noise_cost=4), 6)
        40.0
    """
    # The two proofs differ only in these two constants.
    return derived_bound(
        rounds, eta, [1], lipschitz, density=curvature, reach=noise_cost, gap=gap, guess_errors=guess_errors
    )


@_of_sizes
def sn_bound(
    rounds: Numbers,
    eta: float,
    dim: int,
    diameter: float,
    lipschitz: float,
    alpha: float = 0,
    beta: float = 0,
) -> Numbers:
    """Suggala and Netrapalli's (2020) bound for FTPL with exponential noise, with their proof's constants.

    `T (125 eta L^2 d^2 D + 1.05 (alpha + beta d / eta) + 2 beta d L) + d D / eta`
    """
    inexact = 1.05 * (alpha + beta * dim / eta) + 2 * beta * dim * lipschitz
    return rounds * (125 * eta * lipschitz**2 * dim**2 * diameter + inexact) + dim * diameter / eta


@_of_sizes
def hedge_bound(
    rounds: Numbers,
    eta: float,
    dim: int,
    diameter: float,
    lipschitz: float,
    loss_range: float,
    cells: float = math.inf,
) -> Numbers:
    """Hedge on a box, for losses of range M: `M^2 eta T / 8 + L d D + d ln(T) / eta` (Krichene et al. 2015).

    Playing the centres of a grid with so many `cells` a side adds `L d D T / (2 cells)`.
    """
    near_best = lipschitz * dim * diameter * (1 + rounds / (2 * cells))
    return finite_hedge_bound(rounds, eta, 1, loss_range) + near_best + dim * np.log(rounds) / eta


@_of_sizes
def finite_hedge_bound(rounds: Numbers, eta: float, actions: int, loss_range: float) -> Numbers:
    """Hedge on n actions: `M^2 eta T / 8 + ln(n) / eta`."""
    return loss_range**2 * eta * rounds / 8 + math.log(actions) / eta


@_of_sizes
def optimistic_ogd_bound(eta: float, distance: float, squared_errors: Numbers) -> Numbers:
    """For convex losses: `|x_1 - u|^2 / (2 eta) + eta / 2 * sum |g_t - h_{t-1}|^2`, given that sum."""
    return distance**2 / (2 * eta) + eta / 2 * squared_errors


@_of_sizes
def number_guessing_bound(rounds: Numbers) -> Numbers:
    """FTL on squared distances in [0, 1]: `4 + 4 ln T`."""
    return 4 + 4 * np.log(rounds)


@_of_sizes
def deterministic_lower_bound(rounds: Numbers, diameter: float, lipschitz: float = 1) -> Numbers:
    """`L D T / 8`: the least that `Foreseeing` with tents forces on any deterministic learner."""
    return lipschitz * diameter * rounds / 8


@_of_sizes
def random_signs_regret(rounds: Numbers, dim: int = 1, diameter: float = 1, lipschitz: float = 1) -> Numbers:
    """`(d L D / 2) E|sum of T signs|`: every learner's regret against `RandomSigns` on a cube.

    So no learner's worst case is lower.

    Example:
        >>> round(float(fj.theory.random_signs_regret(100)), 5)
        3.97946
    """
    pairs = (np.asarray(rounds) + 1) // 2
    walk = 2 * np.exp(gammaln(pairs + 0.5) - gammaln(pairs)) / math.sqrt(math.pi)
    return dim * lipschitz * diameter * walk / 2


@_of_sizes
def worst_linear_regret(rounds: int, eta: float, cdf: Callable[[Array], Array]) -> float:
    """FTPL's greatest expected regret on [0, 1] over all sequences of the losses +x and -x.

    `cdf` is that of the noise at rate 1. The method is dynamic programming over the cumulative slope.
    """
    slopes = np.arange(-rounds, rounds + 1.0)
    at_top = 1 - np.asarray(cdf(jnp.asarray(eta * slopes)), float)
    worst = np.maximum(-slopes, 0)
    for _ in range(rounds):
        at_top = at_top[1:-1]
        worst = np.maximum(worst[2:] + at_top, worst[:-2] - at_top)
    return float(worst[0])
