"""Ready-made problems, games and test functions.

`PROBLEMS` and `GAMES` map the names that study files use to functions, whose arguments all have defaults.
"""

from collections.abc import Callable

from ftpl_jax.catalog.fitting import engel, network, network_epochs, number_guessing, phase_retrieval
from ftpl_jax.catalog.functions import FUNCTIONS
from ftpl_jax.catalog.hard import alternating, probing, random_signs, ripples, tents
from ftpl_jax.catalog.markets import pricing
from ftpl_jax.catalog.payoffs import corners, distance, gan, half_pure
from ftpl_jax.catalog.places import drifting, facility, k_means, switching, wells
from ftpl_jax.games import Game
from ftpl_jax.problems.problem import Problem

PROBLEMS: dict[str, Callable[..., Problem]] = {
    "alternating": alternating,
    "drifting": drifting,
    "engel": engel,
    "facility": facility,
    "k-means": k_means,
    "network": network,
    "network-epochs": network_epochs,
    "number-guessing": number_guessing,
    "phase-retrieval": phase_retrieval,
    "pricing": pricing,
    "probing": probing,
    "random-signs": random_signs,
    "ripples": ripples,
    "switching": switching,
    "tents": tents,
    "wells": wells,
}
GAMES: dict[str, Callable[..., Game]] = {
    "corners": corners,
    "distance": distance,
    "gan": gan,
    "half-pure": half_pure,
}

__all__ = [
    "FUNCTIONS",
    "GAMES",
    "PROBLEMS",
    "alternating",
    "corners",
    "distance",
    "drifting",
    "engel",
    "facility",
    "gan",
    "half_pure",
    "k_means",
    "network",
    "network_epochs",
    "number_guessing",
    "phase_retrieval",
    "pricing",
    "probing",
    "random_signs",
    "ripples",
    "switching",
    "tents",
    "wells",
]
