"""The problems that speed is judged on. Each is FTPL, with the loss as a user writes it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import ftpl_jax as fj

STARTS, STEPS = 8, 20
SHARPNESS = 12.5  # a well of width 0.2


@dataclass(frozen=True)
class Workload:
    loss: Callable[[jax.Array, jax.Array], jax.Array]
    data: np.ndarray  # [rounds, features]
    dim: int
    eta: float
    step: float  # the textbook oracle's step is step / (past rounds + 1)
    ball: bool = False  # the unit ball, in place of [-1, 1]^d
    respond: Callable | None = None  # a seed's own data, from `data`, the round, its last action and a key

    @property
    def rounds(self) -> int:
        return len(self.data)

    def problem(self) -> fj.Problem:
        domain = fj.Ball(1.0, dim=self.dim) if self.ball else fj.Box(-1, 1, dim=self.dim)
        if self.respond is None:
            return fj.Problem(self.loss, domain, self.data)
        respond = partial(self.respond, jnp.asarray(self.data))
        adversary = (
            fj.adversaries.IID(partial(respond, None, None))
            if self.respond is resampled
            else fj.adversaries.Adaptive(0, lambda t, last, key: (t + 1, respond(t, last, key)))
        )
        return fj.Problem(self.loss, domain, adversary=adversary, rounds=self.rounds)


def resampled(data, t, last_action, key):
    return jax.random.choice(key, data)


def evasive(data, t, last_action, key):
    return data[t] - 0.3 * last_action


def well(x, centre):
    return -jnp.exp(-SHARPNESS * jnp.sum((x - centre) ** 2))


def sigmoid(x, signed_features):
    return jax.nn.sigmoid(-x @ signed_features)


def wells(dim, rounds, seed=1):
    """One facility and three clusters of customers, so three basins compete."""
    rng = np.random.default_rng(seed)
    clusters = np.array([[-0.5, -0.4], [0.5, 0.3], [-0.1, 0.6]])[:, np.arange(dim) % 2]
    centres = clusters[rng.integers(0, 3, rounds)] + 0.15 * rng.standard_normal((rounds, dim))
    return Workload(well, centres.astype(np.float32), dim, eta=3.2 / rounds**0.5, step=0.2)


def classifier(dim, rounds, seed=1):
    """One sigmoid unit, with a fifth of the labels flipped."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((rounds, dim))
    labels = np.sign(features @ rng.standard_normal(dim))
    labels *= np.where(rng.random(rounds) < 0.2, -1, 1)
    signed = (features * labels[:, None]).astype(np.float32)
    return Workload(sigmoid, signed, dim, eta=11.3 / rounds**0.5, step=24.0)


def _on_normal_data(loss, dim, features, rounds=512):
    data = np.random.default_rng(2).standard_normal((rounds, features)).astype(np.float32)
    return Workload(loss, data, dim, eta=3.2 / rounds**0.5, step=0.2)


def _tukey(x, z):
    return 1 - jnp.maximum(1 - (z[1:] @ x - z[0]) ** 2 / 4, 0) ** 3


def _phase_retrieval(x, z):
    return jnp.abs((z[1:] @ x) ** 2 - z[0] ** 2)


def _ripple(x, z):
    return jnp.sum(jnp.cos(5 * x + z) + 0.1 * x**2)


def _softplus_bump(x, z):
    return -jax.nn.softplus(1 - jnp.linalg.norm(x - z))


def _cauchy(x, z):
    return jnp.log1p((z[1:] @ x - z[0]) ** 2) / 4


def _neuron(x, z):
    return (jnp.tanh(z[1:] @ x) - jnp.tanh(z[0] + z[1])) ** 2 / 4


def _lamp(x, z):
    return -1 / (1 + 4 * jnp.sum((x - z / 2) ** 2))


YARDSTICK = {"wells-1d": wells(1, 2048), "wells-2d": wells(2, 1024), "classifier-16d": classifier(16, 512)}

# Other losses and sizes. Of these, only the two classifiers had a say in how the kernels are arranged.
HELD_OUT = {
    "wells-2d-short": wells(2, 64),
    "wells-3d": wells(3, 700),
    "wells-40d": wells(40, 256),
    "classifier-7d": classifier(7, 700),
    "classifier-100d": classifier(100, 256),
    "tukey-5d": _on_normal_data(_tukey, 5, 6),
    "phase-10d": _on_normal_data(_phase_retrieval, 10, 11),
    "ripple-3d": _on_normal_data(_ripple, 3, 3),
    "softplus-4d": _on_normal_data(_softplus_bump, 4, 4),
}

# For the time to an answer. The methods were tuned on none of these.
OTHER_SHAPES = {
    "lamps-3d": _on_normal_data(_lamp, 3, 3, 256),
    "wells-3d": HELD_OUT["wells-3d"],
    "cauchy-5d": _on_normal_data(_cauchy, 5, 6, 256),
    "neuron-8d-ball": replace(_on_normal_data(_neuron, 8, 9, 256), ball=True),
    "neuron-50d-ball": replace(_on_normal_data(_neuron, 50, 51, 256), ball=True),
}

# Short runs in which the comparator's proof could outweigh the play.
PROVED = {
    "cauchy-3d": _on_normal_data(_cauchy, 3, 4, 256),
    "cauchy-4d": _on_normal_data(_cauchy, 4, 5, 256),
    "lamps-3d": OTHER_SHAPES["lamps-3d"],
    "lamps-4d": _on_normal_data(_lamp, 4, 4, 256),
}

# More weights than the rounds can fix, and so many basins that every search misses often.
RUGGED = {"classifier-50d": classifier(50, 128)}

OWN_SEQUENCES = {
    f"{name}-{kind}": replace(work, respond=respond)
    for name, work in (("wells-2d", wells(2, 512)), ("classifier-16d", classifier(16, 512)))
    for kind, respond in (("iid", resampled), ("adaptive", evasive))
}

GROUPS = {
    "held-out": HELD_OUT,
    "other-shapes": OTHER_SHAPES,
    "proved": PROVED,
    "own-sequences": OWN_SEQUENCES,
}


def named(names):
    """The workloads with these names, or in these groups; with no names, the yardstick."""
    every = YARDSTICK | HELD_OUT | OTHER_SHAPES | PROVED | RUGGED | OWN_SEQUENCES
    chosen = [member for name in names or YARDSTICK for member in GROUPS.get(name, [name])]
    return {name: every[name] for name in chosen}
