"""Hard problems for the learners other than FTPL, with truths that use none of the package's code."""

from decimal import Decimal, localcontext
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import ortho_group, qmc

import ftpl_jax as fj
from bench.families import Case, as_played


def hedge_losses(losses, eta, log_volumes=0.0):
    """Each round's expected loss, given its losses at weighted points along the last axis."""
    return np.sum(softmax(log_volumes - eta * (losses.cumsum(0) - losses), -1) * losses, -1)


def _centres(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def _two_places(rng, rounds, dim):
    return as_played(rng.choice([-0.5, 0.5], (rounds, dim)) + rng.normal(0, 0.05, (rounds, dim)))


def _wells(x, z):
    return -jnp.sum(jnp.exp(-50 * (x - z) ** 2))


def hedge_wells(rng, dim=6, rounds=24):
    """Two wells for each coordinate, so the density has 2^dim basins."""
    data = _two_places(rng, rounds, dim)
    losses = -np.exp(-50 * (_centres(-1, 1, 20_000) - data[..., None]) ** 2)

    def truth(eta):
        return hedge_losses(losses, eta).sum() - losses.sum(0).min(-1).sum()

    return Case(fj.Problem(_wells, fj.Box(-1, 1, dim=dim), data), (0.3, 6), truth, fj.Hedge)


def _turned_wells(x, z, turn):
    return _wells(turn @ x, z) + x @ x / 2


def hedge_turned_wells(rng, dim=5, rounds=24):
    """The same along slanted axes, where no move of one coordinate crosses between basins.

    After round 1 a bowl keeps the density off the walls, so it is a product along those axes.
    """
    data, turn, line = (
        _two_places(rng, rounds, dim),
        ortho_group.rvs(dim, random_state=rng),
        _centres(-4, 4, 80_000),
    )
    losses = line**2 / 2 - np.exp(-50 * (line - data[..., None]) ** 2)
    uniform = (8 * qmc.Sobol(dim, rng=rng).random(2**20) - 4) @ turn.T
    opening = dim * 8 / 3 - np.exp(-50 * (uniform - data[0]) ** 2).sum(1).mean()

    def truth(eta):
        return opening + hedge_losses(losses, eta)[1:].sum() - losses.sum(0).min(-1).sum()

    problem = fj.Problem(_turned_wells, fj.Box(-4, 4, dim=dim), data, context=turn)
    return Case(problem, (1.5, 6), truth, fj.Hedge)


def _linear(x, z):
    return x @ z


def _regret_on_slopes(slopes, eta):
    """For positive slopes on [-1, 1], with the rounds in front."""
    pulls = np.maximum(eta * (slopes.cumsum(0) - slopes), 1e-4)
    return np.sum(slopes * (1 + 1 / pulls - 1 / np.tanh(pulls)), 0)


def hedge_slopes(rng, dim=2, rounds=500):
    """A linear loss, whose density is soon narrower than any grid's cell."""
    slopes = as_played(rng.random((rounds, dim)))
    problem = fj.Problem(_linear, fj.Box(-1, 1, dim=dim), slopes)
    return Case(problem, (0.1, 100), lambda eta: _regret_on_slopes(slopes, eta).sum(), fj.Hedge)


def _draw_slope(key):
    return jax.random.uniform(key, (1,))


def hedge_own_slopes(rng, rounds=100):
    """The same with a sequence for each seed. The truth is a mean over 100,000 sequences."""
    problem = fj.Problem(_linear, fj.Box(-1, 1), adversary=fj.adversaries.IID(_draw_slope), rounds=rounds)
    slopes = rng.random((rounds, 100_000))
    return Case(problem, (0.1, 300), lambda eta: _regret_on_slopes(slopes, eta).mean(), fj.Hedge)


def _sale(price, value):
    return -price[0] * (price[0] <= value)


def hedge_prices(rng, rounds=100):
    """A jump at each buyer's value, with the weight just below it."""
    values = as_played(rng.beta(*rng.uniform(1, 3, 2), rounds))
    ends = np.unique(np.r_[0, values, 1])
    edges = (ends[1:, None] - np.diff(ends)[:, None] * np.linspace(1, 0, 1001) ** 3).ravel()
    edges = np.unique(edges)
    prices = (edges[1:] + edges[:-1]) / 2

    def truth(eta):
        played = hedge_losses(-prices * (prices <= values[:, None]), eta, np.log(np.diff(edges))).sum()
        return played + np.max(values * (values[:, None] <= values).sum(1))

    return Case(fj.Problem(_sale, fj.Box(0, 1), values), (0.1, 100), truth, fj.Hedge)


def _misses(x, z):
    return jnp.sum(1.0 * (jnp.abs(x - z) > 1 / 32))


def hedge_windows(rng, dim=2, rounds=30):
    """A window for each coordinate. The weight gathers in a small box, with a jump along each side."""
    data = as_played(rng.choice([0.2, 0.55, 0.8], (rounds, dim)) + rng.normal(0, 0.02, (rounds, dim)))

    def regret_on_line(centres, eta):
        ends = np.unique(np.r_[0, 1, centres - 1 / 32, centres + 1 / 32])
        losses = 1.0 * (np.abs((ends[1:] + ends[:-1]) / 2 - centres[:, None]) > 1 / 32)
        return hedge_losses(losses, eta, np.log(np.diff(ends))).sum() - losses.sum(0).min()

    problem = fj.Problem(_misses, fj.Box(0, 1, dim=dim), data)
    return Case(problem, (1, 100), lambda eta: sum(regret_on_line(line, eta) for line in data.T), fj.Hedge)


def _well(x, centre):
    return -jnp.exp(-12.5 * jnp.sum((x - centre) ** 2))


def _exact_descent(centres, eta):
    """OGD's total loss, in so many digits that even a chaotic path keeps some to the end."""
    with localcontext(prec=40 + len(centres)):
        x, total = Decimal(0), Decimal(0)
        for centre in map(Decimal, centres):
            depth = (Decimal("-12.5") * (x - centre) ** 2).exp()
            total -= depth
            x = min(max(x - Decimal(eta) * 25 * (x - centre) * depth, Decimal(-1)), Decimal(1))
        return float(total)


def chaotic_descent(rng, rounds=300):
    """OGD in a well, with steps from stable to far too long."""
    centres = as_played(rng.normal(rng.uniform(-0.2, 0.2), 0.1, rounds))
    least = -np.exp(-12.5 * (np.linspace(-0.3, 0.3, 60_001) - centres[:, None]) ** 2).sum(0).max()
    problem = fj.Problem(_well, fj.Box(-1, 1), centres[:, None])
    return Case(problem, (0.02, 0.25), lambda eta: _exact_descent(centres, eta) - least, fj.OGD)


def _log_loss(weights, returns):
    return -jnp.log(weights @ returns)


def least_log_loss(returns):
    """The loss of the best constant portfolio."""
    assets = returns.shape[1]

    def excess(weights):  # least where the weights sum to 1
        growth = returns @ weights
        return len(returns) * (weights.sum() - 1) - np.log(growth).sum(), len(returns) - (
            1 / growth
        ) @ returns

    options = {"ftol": 0, "gtol": 1e-10, "maxiter": 10_000}
    start, bounds = np.full(assets, 1 / assets), [(0, 2)] * assets
    return minimize(excess, start, jac=True, bounds=bounds, method="L-BFGS-B", options=options).fun


def _regret_in_market(returns, eta):
    logits, total = np.zeros(returns.shape[1]), 0.0
    for today in returns:
        growth = softmax(logits) @ today
        total -= np.log(growth)
        logits += eta * today / growth
    return total - least_log_loss(returns)


def market(rng, assets=12, rounds=1000):
    """Exponentiated gradient on prices that move by 0.01% to 3% a day, so that rounding matters."""
    returns = as_played(np.exp(10 ** rng.uniform(-4, -1.5) * rng.normal(size=(rounds, assets))))
    problem = fj.Problem(_log_loss, fj.Simplex(assets), returns)
    return Case(problem, (0.01, 1), partial(_regret_in_market, returns), fj.OMD)


LEARNER_FAMILIES = {
    family.__name__: family
    for family in (
        hedge_wells, hedge_turned_wells, hedge_slopes, hedge_own_slopes, hedge_prices, chaotic_descent,
        market, hedge_windows,
    )
} | {"hedge_windows_3d": partial(hedge_windows, dim=3)}  # fmt: skip
