"""The manual's and the docstrings' examples run, its links lead somewhere, and its reference is whole."""

import doctest
import importlib
import pkgutil
import re
import sys
import textwrap
import tomllib
from collections.abc import Mapping
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import optax
import pytest

import ftpl_jax as fj
from docs import make_api

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def test_the_readmes_call_never_calls_a_higher_row_of_the_layout(tmp_path, monkeypatch):
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    rows = {folder: row for row, names in enumerate(contract["layers"]) for folder in names.split(" : ")}
    calls = set()
    list(make_api.public())  # importing defines classes, which is no part of a call

    def folder_of(frame):
        package, _, path = frame.f_globals.get("__name__", "").partition(".")
        return path.split(".")[0] if package == "ftpl_jax" else None

    def note_call(code, offset):
        frame = sys._getframe(1)
        if not (callee := folder_of(frame)):
            return sys.monitoring.DISABLE
        while frame := frame.f_back:
            if caller := folder_of(frame):
                calls.add((caller, callee, code.co_qualname))
                break

    tool, start = sys.monitoring.PROFILER_ID, sys.monitoring.events.PY_START
    sys.monitoring.use_tool_id(tool, "layout")
    sys.monitoring.register_callback(tool, start, note_call)
    sys.monitoring.set_events(tool, start)
    try:
        test_a_pages_examples_run(README, tmp_path, monkeypatch)
    finally:
        sys.monitoring.free_tool_id(tool)
    assert ("simulation", "results") in {call[:2] for call in calls}
    run_what_they_are_handed = ("runtime", "_jax")
    upwards = [
        call for call in calls if rows[call[1]] < rows[call[0]] and call[0] not in run_what_they_are_handed
    ]
    assert not upwards, upwards


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=() if page == README else pytest.mark.slow)
        for page in PAGES
        if page == README or examples(page)
    ],
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    assert examples(page)
    exec("\n".join(map(textwrap.dedent, examples(page))), {"__name__": __name__})
    plt.close("all")


def test_links_lead_to_files_and_headings():
    broken = []
    for page in [*PAGES, *ROOT.glob("notebooks/*.ipynb")]:
        for file, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([\w-]+))?\)", prose(page)):
            target = page.parent / file if file else page
            headings = re.findall(r"(?m)^#+ (.*)", prose(target)) if anchor and target.exists() else []
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken, "\n".join(broken)


@pytest.mark.slow
def test_docstring_examples_print_what_they_say():
    names = {"fj": fj, "jax": jax, "jnp": jnp, "optax": optax}
    modules = [
        importlib.import_module(found.name) for found in pkgutil.walk_packages(fj.__path__, "ftpl_jax.")
    ]
    outcomes = [doctest.testmod(module, extraglobs=names) for module in modules]
    assert sum(outcome.attempted for outcome in outcomes) > 20
    assert sum(outcome.failed for outcome in outcomes) == 0


def test_every_public_name_has_a_docstring():
    public = {name: thing for name, thing in make_api.public() if not isinstance(thing, Mapping)}
    assert {"fj.simulate", "fj.theory.sn_bound", "fj.optim.hints.EMA", "fj.training.text.files"} < set(public)
    # A dataclass or named tuple with no docstring is given its signature as one.
    assert [
        name
        for name, thing in public.items()
        if not thing.__doc__ or thing.__doc__.startswith(f"{thing.__name__}(")
    ] == []


def test_the_reference_is_current():
    assert make_api.PAGE.read_text("utf-8") == make_api.page(), "run: python docs/make_api.py"


def test_ci_runs_the_readmes_test_line():
    (line,) = [line for line in README.read_text("utf-8").splitlines() if "bin/pytest" in line]
    assert line in (ROOT / ".ci" / "run").read_text()
