"""The words that name the package's parts in a study file. They follow from what it exports."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from ftpl_jax import learners, oracles
from ftpl_jax.learners import guesses, noise
from ftpl_jax.problems import adversaries, domains
from ftpl_jax.simulation import measures
from ftpl_jax.studies.faults import unknown

FAMILIES: dict[type, Any] = {
    learners.Learner: learners,
    oracles.Oracle: oracles,
    noise.Noise: noise,
    guesses.Guess: guesses,
    adversaries.Adversary: adversaries,
    domains.Domain: domains,
    measures.Measure: measures,
}
_BASES = (*FAMILIES, learners.Wrapper)
DEFAULT_KINDS: dict[type | None, str] = {domains.Domain: "box", oracles.Oracle: "multi-start"}


@cache
def kinds_of(family: type) -> dict[str, Callable[..., Any]]:
    """The family's classes, and the functions that return one of them."""
    module = FAMILIES[family]
    kinds = {}
    for name in module.__all__:
        part = getattr(module, name)
        made = inspect.signature(part).return_annotation if inspect.isfunction(part) else part
        if made not in _BASES and family_of(made) is family and not inspect.isabstract(made):
            kinds[re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).lower()] = part
    return kinds


def family_of(kind: Any) -> type | None:
    return next((family for family in FAMILIES if family in getattr(kind, "__mro__", ())), None)


def look_up(word: str, kinds: Mapping[str, Callable[..., Any]], place: str) -> Callable[..., Any]:
    """Letter case, hyphens and underscores do not count, so a class's name in Python serves too."""
    for name, make in kinds.items():
        if _bare(name) == _bare(word):
            return make
    raise unknown(place, "name", word, [*kinds, '"file.py:name"'])


def _bare(word: str) -> str:
    return re.sub("[-_]", "", word).lower()
