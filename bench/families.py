"""Families of hard problems whose true regret is known. Each makes new data from a random generator."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

import ftpl_jax as fj
from bench import known, truths


class Case(NamedTuple):
    problem: fj.Problem
    # The least and greatest rates to try. For FTPL a rough L stands for both: see `rates`.
    scale: float | tuple[float, float]
    truth: Callable[[float], float]  # the expected regret at a rate
    learner: Callable[[float], fj.Learner] = fj.FTPL

    @property
    def rates(self):
        """Five of them. FTPL's run from the theory's to nearly FTL's."""
        if isinstance(self.scale, tuple):
            return np.geomspace(*self.scale, 5)
        return np.geomspace(np.sqrt(2 / (self.problem.domain.dim * self.problem.rounds)) / self.scale, 30, 5)


def as_played(data):
    return np.asarray(data, np.float32).astype(float)


def _on_cube(loss, data, half_side, dim, side, lipschitz):
    data, axis = as_played(data), np.linspace(-half_side, half_side, side)
    truth = partial(truths.regret_on_cube, partial(loss, xp=np), data, axis, dim)
    return Case(fj.Problem(loss, fj.Box(-half_side, half_side, dim=dim), data), lipschitz, truth)


def _sale(price, value):
    return -price[0] * (price[0] <= value)


def posted_price(rng, rounds=200):
    """A jump at each buyer's value, and the best price is always one of those."""
    values = as_played(rng.beta(*rng.uniform(1, 3, 2), rounds))
    truth = partial(truths.regret_on_points, _sale, values, np.r_[values, 1][None])
    return Case(fj.Problem(_sale, fj.Box(0, 1), values), 1.0, truth)


def _auction(reserves, bids, xp=jnp):
    first, second = (bids[i] * (reserves[i] <= bids[i]) for i in range(2))
    price = xp.where(first > second, xp.maximum(reserves[0], second), xp.maximum(reserves[1], first))
    return -price * (first + second > 0)


def auction(rng, rounds=60):
    """Second price, with a reserve for each of two bidders. Every best reserve is a past bid."""
    bids = as_played(rng.random((rounds, 2)) * rng.uniform(0.5, 1, 2))
    points = np.stack(np.meshgrid(*np.vstack([bids, [1, 1]]).T)).reshape(2, -1)
    truth = partial(truths.regret_on_points, partial(_auction, xp=np), bids, points)
    return Case(fj.Problem(_auction, fj.Box(0, 1, dim=2), bids), 1.0, truth)


def _mistake(line, z, slack=0.0):
    return 1.0 * (z[2] * (z[1] - line[0] - line[1] * z[0]) < -slack)


def zero_one(rng, rounds=60):
    """The 0-1 loss of a line in the plane. Every minimiser is where two past edges or walls cross."""
    inputs = as_played(rng.uniform(-1, 1, (rounds, 2)))
    margins = inputs[:, 1] - rng.uniform(-0.3, 0.3) - rng.uniform(-0.6, 0.6) * inputs[:, 0]
    data = np.c_[inputs, np.sign(margins + 0.15 * rng.normal(size=rounds))]
    walls = [[1, 0, 1], [1, 0, -1], [0, 1, 1], [0, 1, -1]]
    edges = np.vstack([walls, np.c_[np.ones(rounds), inputs] * [1, 1, -1]])  # a x + b y + c = 0
    later, earlier = np.tril_indices(len(edges), -1)
    crossings = np.cross(edges[later], edges[earlier]).T
    inside = np.abs(crossings[:2]).max(0) <= (1 + 1e-12) * np.abs(crossings[2])
    points, born = crossings[:2, inside] / crossings[2, inside], later[inside] - len(walls)
    truth = partial(truths.regret_on_points, partial(_mistake, slack=1e-10), data, points, born=born)
    return Case(fj.Problem(_mistake, fj.Box(-1, 1, dim=2), data), 1.0, truth)


def _sine_error(x, z, xp=jnp):
    return (xp.sin((x[0] + 5) * z[0]) - z[1]) ** 2


def frequency(rng, rounds=50):
    """A sine's frequency from irregular samples: smooth, with thousands of basins on a line."""
    times = rng.uniform(0, 1000, rounds)
    heights = np.sin(rng.uniform(3, 9) * times) + 0.1 * rng.normal(size=rounds)
    return _on_cube(_sine_error, np.c_[times, heights], 5, 1, 200_001, lipschitz=2000)


def _robust_error(x, z, xp=jnp):
    return 1 - xp.exp(-12.5 * (z[1] - x[0] - x[1] * z[0]) ** 2)


def robust_line(rng, rounds=40):
    """A line through points of which half are outliers: smooth, with thin slanted valleys."""
    inputs = rng.uniform(-1, 1, rounds)
    on_line = np.polyval(rng.uniform(-5, 5, 2), inputs) + 0.02 * rng.normal(size=rounds)
    outputs = np.where(rng.random(rounds) < 0.5, on_line, rng.uniform(-8, 8, rounds))
    return _on_cube(_robust_error, np.c_[inputs, outputs], 10, 2, 801, lipschitz=3)


def _nearest_centre(x, z, xp=jnp):
    return xp.min((x - z) ** 2, 0)


def k_means(rng, rounds=32):
    """Three centres for points on a line, which come from four clusters."""
    points = rng.choice(rng.uniform(-0.8, 0.8, 4), rounds) + 0.05 * rng.normal(size=rounds)
    return _on_cube(_nearest_centre, points, 1, 3, 49, lipschitz=4)


def _intensity_error(x, z, xp=jnp):
    return ((x[0] * z[0] + x[1] * z[1]) ** 2 - z[2]) ** 2 / 4


def phase_retrieval(rng, rounds=50):
    """Two mirrored basins, between which only the noise decides."""
    probes = rng.normal(0, 0.7, (rounds, 2))
    intensities = (probes @ rng.uniform(-0.8, 0.8, 2)) ** 2 + 0.1 * rng.normal(size=rounds)
    return _on_cube(_intensity_error, np.c_[probes, intensities], 1, 2, 257, lipschitz=10)


def _valley(x, z):
    return (z - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2


def _valley_regret(data, eta):
    """Given the first coordinate, the best second one has a closed form."""
    total = _valley([2, 2], data[0])
    for t in range(1, len(data)):
        pulls = truths.noise(2, eta, t, truths.DRAWS if t < 20 else 1024).T[..., None]
        centres, reach = np.full_like(pulls[0], -14), 16
        for count in (129, *[9] * 9):
            firsts = np.clip(centres + np.linspace(-reach, reach, count), -30, 2)
            points = np.stack([firsts, np.minimum(firsts**2 + pulls[1] / (200 * t), 2)])
            best = (t * _valley(points, data[:t].mean()) - np.sum(pulls * points, 0)).argmin(1)
            played = points[:, np.arange(len(best)), best]
            centres, reach = played[0][:, None], 2 * reach / (count - 1)
        total += _valley(played, data[t]).mean()
    return total - len(data) * data.var()


def steep_valley(rng, rounds=300):
    """The walls' range dwarfs all that happens in the valley, where the play is."""
    data = as_played(rng.normal(rng.uniform(0.5, 1.1), 0.3, rounds))
    return Case(fj.Problem(_valley, fj.Box(-30, 2, dim=2), data), 1000, partial(_valley_regret, data))


def _range_error(x, z, xp=jnp):
    return xp.minimum(xp.abs(xp.hypot(x[0] - z[0], x[1] - z[1]) - z[2]), 0.2)


def trilateration(rng, rounds=30):
    """A position from distances to beacons, of which a third are wrong: kinks along crossing arcs."""
    beacons = rng.uniform(-1.5, 1.5, (rounds, 2))
    ranges = np.linalg.norm(beacons - rng.uniform(-0.7, 0.7, 2), axis=1) + 0.03 * rng.normal(size=rounds)
    ranges = np.where(rng.random(rounds) < 1 / 3, rng.uniform(0, 2, rounds), ranges)
    return _on_cube(_range_error, np.c_[beacons, ranges], 1, 2, 513, lipschitz=1)


def _cauchy_surprise(x, z, xp=jnp):
    return (2 * x[1] + xp.log1p(((z - x[0]) * xp.exp(2 - 2 * x[1])) ** 2)) / 4


def cauchy_fit(rng, rounds=30):
    """A Cauchy law's centre and log scale: a spike at each point where the scale is small."""
    points = rng.choice(rng.uniform(-0.7, 0.7, 2), rounds) + 0.05 * rng.standard_cauchy(rounds)
    return _on_cube(_cauchy_surprise, points, 1, 2, 513, lipschitz=14)


def _sales(prices, values):
    return -jnp.sum(prices * (prices <= values))


def prices_5d(rng, rounds=24):
    """A posted price for each of five goods: jumps in more dimensions than a pool can cover."""
    values = as_played(rng.beta(*rng.uniform(1, 3, (2, 5)), (rounds, 5)))

    def truth(eta):
        return sum(truths.regret_on_points(_sale, good, np.r_[good, 1][None], eta) for good in values.T)

    return Case(fj.Problem(_sales, fj.Box(0, 1, dim=5), values), 1.0, truth)


def sums(shape, dim, rng, rounds=24):
    """A loss for each coordinate, with three basins each."""
    seed, line = rng.integers(2**32), np.linspace(-1, 1, 2**17 + 1)
    problem = known.separable(shape, dim, rounds, 1.0, seed, points=3)[0]

    def truth(eta):
        columns = np.asarray(problem.adversary.data, float).T
        least = sum(shape(line, column[:, None], np).sum(0).min() for column in columns)
        return known.separable(shape, dim, rounds, eta, seed, points=len(line))[1].sum() - least

    return Case(problem, 3.0, truth)


_SUMS = (known.wells, 1), (known.wells, 5), (known.ripples, 8), (known.tents, 10), (known.wells, 20)

FAMILIES = {
    family.__name__: family
    for family in (
        posted_price, auction, zero_one, frequency, robust_line, k_means, phase_retrieval, steep_valley,
        trilateration, cauchy_fit, prices_5d,
    )
} | {f"{shape.__name__}_{dim}d": partial(sums, shape, dim) for shape, dim in _SUMS}  # fmt: skip
