"""FTPL's expected regret with an exact oracle, from float64 NumPy and none of the package's code.

Here `loss(x, z)` takes points as the columns of `x`, and the noise is exponential with rate `eta`.
"""

import itertools

import numpy as np
from scipy.stats import qmc

DRAWS = 8192  # Sobol points in each round: eight times a default run's
_PROBES, _KEPT, _HALVINGS = 64, 512, 7


def noise(dim, eta, t, count=DRAWS):
    """One round's sigmas, as rows."""
    return -np.log1p(-qmc.Sobol(dim, rng=t).random(count)) / eta


def regret_on_points(loss, data, points, eta, born=None):
    """For a loss whose minimisers are all among `points`. Point i can win only after round `born[i]`."""
    past, total = np.zeros(points.shape[1]), 0.0
    for t, z in enumerate(data):
        known = np.arange(len(past)) if born is None else np.flatnonzero(born < t)
        latest = loss(points, z)
        total += latest[known[_winners(points[:, known], past[known], noise(len(points), eta, t))]].mean()
        past += latest
    return total - past.min()


def regret_on_cube(loss, data, axis, dim, eta):
    """For a continuous loss: a grid that has a point in every basin, refined wherever sigmas may end."""
    grid = np.stack(np.meshgrid(*[axis] * dim, indexing="ij"))
    columns, past, total = grid.reshape(dim, -1), np.zeros(grid.shape[1:]), 0.0
    for t, z in enumerate(data):
        sigmas = noise(dim, eta, t)
        points, values = _refined(loss, data[:t], axis, grid, past, sigmas)
        total += loss(points[:, _winners(points, values, sigmas)], z).mean()
        past += loss(columns, z).reshape(past.shape)
    return total - _refined(loss, data, axis, grid, past, np.zeros((1, dim)))[1].min()


def _refined(loss, data, axis, grid, past, sigmas):
    """The grid's points that may win, and finer points around those that come closest, with their values."""
    may_win = past <= past.min() + np.ptp(axis) * sigmas.sum(1).max() + np.ptp(past) / 16
    for i in range(past.ndim):  # every sigma is positive, so a winner is below its neighbours further up
        np.moveaxis(may_win, i, 0)[:-1] &= np.diff(np.moveaxis(past, i, 0), axis=0) > 0
    points, values = grid[:, may_win], past[may_win]
    kept = [(points[:, chosen], values[chosen]) for chosen in [np.unique(_winners(points, values, sigmas))]]
    around = np.array(list(itertools.product((-1, 0, 1), repeat=past.ndim))).T
    step = axis[1] - axis[0]
    for _ in range(_HALVINGS):
        excess = np.full(len(values), np.inf)
        for sigma in sigmas[:_PROBES]:
            scores = values - sigma @ points
            np.minimum(excess, scores - scores.min(), out=excess)
        closest = np.argpartition(excess, min(_KEPT, len(excess) - 1))[:_KEPT]
        kept.append((points[:, closest], values[closest]))
        points = (points[:, closest, None] + step * around[:, None]).reshape(len(points), -1)
        points = points.clip(axis[0], axis[-1])
        places = np.rint((points - axis[0]) / step).astype(int)
        points = points[:, np.unique(np.ravel_multi_index(places, places.max(1) + 1), return_index=True)[1]]
        values, step = sum((loss(points, z) for z in data), np.zeros(points.shape[1])), step / 2
    return [np.concatenate(parts, -1) for parts in zip(*kept, strict=True)]


def _winners(points, values, sigmas):
    # A point that another beats for the least and the greatest sigma in every coordinate never wins.
    best = (values - sigmas.mean(0) @ points).argmin()
    offsets = points - points[:, best, None]
    gain = np.maximum(sigmas.min(0)[:, None] * offsets, sigmas.max(0)[:, None] * offsets).sum(0)
    able = np.flatnonzero(values - values[best] <= gain)
    points, values = points[:, able], values[able]
    if len(sigmas) <= 64 or len(sigmas) * len(able) <= 2**17:
        return able[(values - sigmas @ points).argmin(1)]
    # Sigmas that are closer together rule out more points.
    winners = np.empty(len(sigmas), int)
    for half in np.array_split(sigmas[:, np.ptp(sigmas, axis=0).argmax()].argsort(), 2):
        winners[half] = able[_winners(points, values, sigmas[half])]
    return winners
