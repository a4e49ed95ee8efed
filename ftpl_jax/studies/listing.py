"""`ftpl-jax list`: all that a study file can name."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ftpl_jax import catalog
from ftpl_jax.results.display import as_table
from ftpl_jax.studies.arguments import arguments_of
from ftpl_jax.studies.kinds import FAMILIES, kinds_of
from ftpl_jax.studies.library import bundled_studies
from ftpl_jax.studies.schema import read_study


def listing() -> str:
    sections = {
        "Bundled studies": [(name, read_study(path)[0].title) for name, path in bundled_studies().items()],
        "Problems, and their keys": _with_keys(catalog.PROBLEMS),
        "Games": _with_keys(catalog.GAMES),
        **{f"Kinds of {family.__name__.lower()}": _with_keys(kinds_of(family)) for family in FAMILIES},
    }
    return "\n\n".join(
        f"{title}\n{as_table([(f'  {name}', text) for name, text in rows])}"
        for title, rows in sections.items()
    )


def _with_keys(makers: Mapping[str, Callable[..., Any]]) -> list[tuple[str, str]]:
    def key(make: Callable[..., Any], name: str) -> str:
        default = inspect.signature(make).parameters[name].default
        return f"{name}={str(default).lower()}" if isinstance(default, int | float) else name

    return [
        (name, ", ".join(key(make, word) for word in arguments_of(make))) for name, make in makers.items()
    ]
