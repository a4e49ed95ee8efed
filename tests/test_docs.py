"""The manual's and the docstrings' examples run, and every public name is documented."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib
import optax
import pytest

import ftpl_jax as fj

ROOT = Path(__file__).parent.parent
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), names)
    assert isinstance(names["problem"], fj.Problem)


def test_docstring_examples_print_what_they_say():
    names = {"fj": fj, "jax": jax, "jnp": jnp, "optax": optax}
    modules = [
        importlib.import_module(found.name) for found in pkgutil.walk_packages(fj.__path__, "ftpl_jax.")
    ]
    outcomes = [doctest.testmod(module, extraglobs=names) for module in modules]
    assert sum(outcome.attempted for outcome in outcomes) > 20
    assert sum(outcome.failed for outcome in outcomes) == 0


def test_every_public_name_has_a_docstring():
    public = [getattr(module, name) for module in (fj, fj.oracles, fj.adversaries) for name in module.__all__]
    assert [
        thing for thing in public if not thing.__doc__ or thing.__doc__.startswith(f"{thing.__name__}(")
    ] == []


def test_ci_runs_the_readmes_test_line():
    (line,) = [line for line in (ROOT / "README.md").read_text().splitlines() if "bin/pytest" in line]
    assert line in (ROOT / ".ci" / "run").read_text()
