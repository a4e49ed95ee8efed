"""Standard multimodal test functions, on their usual boxes, with their published minima."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax.problems.domains import Box


class TestFunction(NamedTuple):
    """`minimum` is rounded to six or seven significant digits."""

    fn: Callable[[Array], Array]
    domain: Box
    minimum: float


def gramacy_lee(x: Array) -> Array:
    return jnp.sin(10 * jnp.pi * x[0]) / (2 * x[0]) + (x[0] - 1) ** 4


def six_hump_camel(x: Array) -> Array:
    u, v = x
    return (4 - 2.1 * u**2 + u**4 / 3) * u**2 + u * v + 4 * (v**2 - 1) * v**2


def branin(x: Array) -> Array:
    u, v = x
    return (
        (v - 5.1 * u**2 / (4 * jnp.pi**2) + 5 * u / jnp.pi - 6) ** 2
        + 10 * (1 - 1 / (8 * jnp.pi)) * jnp.cos(u)
        + 10
    )


def eggholder(x: Array) -> Array:
    u = x[0]
    v = x[1] + 47
    return -v * jnp.sin(jnp.sqrt(jnp.abs(v + u / 2))) - u * jnp.sin(jnp.sqrt(jnp.abs(u - v)))


def shubert(x: Array) -> Array:
    i = jnp.arange(1.0, 6)
    return jnp.prod(jnp.sum(i * jnp.cos((i + 1) * x[:, None] + i), 1))


def easom(x: Array) -> Array:
    return -jnp.prod(jnp.cos(x)) * jnp.exp(-jnp.sum((x - jnp.pi) ** 2))


def _hartmann(x: Array, sharpness: np.ndarray, centres: np.ndarray) -> Array:
    return -jnp.sum(jnp.array([1, 1.2, 3, 3.2]) * jnp.exp(-jnp.sum(sharpness * (x - 1e-4 * centres) ** 2, 1)))


def hartmann3(x: Array) -> Array:
    centres = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    return _hartmann(x, np.array(2 * [[3, 10, 30], [0.1, 10, 35]]), np.array(centres))


def hartmann6(x: Array) -> Array:
    sharpness = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    return _hartmann(x, np.array(sharpness), np.array(centres))


def shekel5(x: Array) -> Array:
    centres = jnp.array([[4.0] * 4, [1] * 4, [8] * 4, [6] * 4, [3, 7, 3, 7]])
    return -jnp.sum(1 / (jnp.sum((x - centres) ** 2, 1) + jnp.array([0.1, 0.2, 0.2, 0.4, 0.4])))


def schwefel(x: Array) -> Array:
    return -jnp.sum(x * jnp.sin(jnp.sqrt(jnp.abs(x))))


def michalewicz(x: Array) -> Array:
    return -jnp.sum(jnp.sin(x) * jnp.sin(jnp.arange(1, len(x) + 1) * x**2 / jnp.pi) ** 20)


def rastrigin(x: Array) -> Array:
    return jnp.sum(x**2 + 10 * (1 - jnp.cos(2 * jnp.pi * x)))


def styblinski_tang(x: Array) -> Array:
    return jnp.sum(x**4 - 16 * x**2 + 5 * x) / 2


def levy(x: Array) -> Array:
    w = 1 + (x - 1) / 4
    inner = jnp.sum((w[:-1] - 1) ** 2 * (1 + 10 * jnp.sin(jnp.pi * w[:-1] + 1) ** 2))
    return jnp.sin(jnp.pi * w[0]) ** 2 + inner + (w[-1] - 1) ** 2 * (1 + jnp.sin(2 * jnp.pi * w[-1]) ** 2)


def rosenbrock(x: Array) -> Array:
    return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2)


FUNCTIONS = {
    "gramacy-lee-1d": TestFunction(gramacy_lee, Box(0.5, 2.5), -0.869011),
    "six-hump-camel-2d": TestFunction(six_hump_camel, Box([-3, -2], [3, 2]), -1.031628),
    "branin-2d": TestFunction(branin, Box([-5, 0], [10, 15]), 0.397887),
    "eggholder-2d": TestFunction(eggholder, Box(-512, 512, 2), -959.6407),
    "shubert-2d": TestFunction(shubert, Box(-10, 10, 2), -186.7309),
    "easom-2d": TestFunction(easom, Box(-100, 100, 2), -1.0),
    "hartmann-3d": TestFunction(hartmann3, Box(0, 1, 3), -3.86278),
    "shekel-4d": TestFunction(shekel5, Box(0, 10, 4), -10.1532),
    "schwefel-4d": TestFunction(schwefel, Box(-500, 500, 4), -4 * 418.9829),
    "michalewicz-5d": TestFunction(michalewicz, Box(0, np.pi, 5), -4.687658),
    "rastrigin-5d": TestFunction(rastrigin, Box(-5.12, 5.12, 5), 0.0),
    "hartmann-6d": TestFunction(hartmann6, Box(0, 1, 6), -3.322368),
    "styblinski-tang-10d": TestFunction(styblinski_tang, Box(-5, 5, 10), -391.6617),
    "michalewicz-10d": TestFunction(michalewicz, Box(0, np.pi, 10), -9.66015),
    "levy-20d": TestFunction(levy, Box(-10, 10, 20), 0.0),
    "rosenbrock-20d": TestFunction(rosenbrock, Box(-5, 10, 20), 0.0),
}
