"""Where the catalogue's data comes from: fixed random streams, and two public data sets."""

import math
from importlib import resources

import numpy as np

from ftpl_jax._core import checks


def streams(seed: int, count: int) -> list[np.random.RandomState]:
    """Random generators of the kind whose numbers NumPy never changes.

    Draw each array from a generator of its own. The data of a short run is then the start of a longer one's.
    """
    return [np.random.RandomState([checks.whole("seed", seed, least=0), number]) for number in range(count)]


def shuffled_rows(rows: int, rounds: int, seed: int) -> np.ndarray:
    """Row numbers for so many rounds: passes over all the rows, each in a new order."""
    (order,) = streams(seed, 1)
    passes = math.ceil(checks.whole("rounds", rounds) / rows)
    return np.concatenate([order.permutation(rows) for _ in range(passes)])[:rounds]


def households() -> np.ndarray:
    """Income and spending on food, in thousands of francs, of Ernst Engel's 235 Belgian households of 1857.

    As tabulated by Koenker and Bassett (1982), "Robust Tests of Heteroscedasticity based on Regression
    Quantiles", Econometrica 50, 43-61. In the public domain.
    """
    return _table("engel.csv") / 1000


def irises() -> tuple[np.ndarray, np.ndarray]:
    """150 flowers' sepal and petal lengths and widths, each scaled to [0, 1], and their species, 0 to 2.

    Measured by Edgar Anderson, and published by R. A. Fisher (1936), "The use of multiple measurements in
    taxonomic problems", Annals of Eugenics 7, 179-188. The numbers are those of scikit-learn's copy, in
    centimetres. The species are setosa, versicolor and virginica.
    """
    table = _table("iris.csv")
    sizes = table[:, :-1]
    species = table[:, -1].astype(int)
    return (sizes - sizes.min(0)) / np.ptp(sizes, axis=0), species


def _table(name: str) -> np.ndarray:
    with resources.files(__package__).joinpath(name).open() as file:
        return np.loadtxt(file, delimiter=",", skiprows=1)
