"""Writes api.md from the docstrings. Run it as `python docs/make_api.py`."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import ftpl_jax as fj

PAGE = Path(__file__).with_name("api.md")
_INTRODUCTION = """# API reference

<!-- fmt:off -->

`python docs/make_api.py` builds this page from the docstrings. `fj` is `ftpl_jax`."""


def public(module: ModuleType = fj, path: str = "fj") -> Iterator[tuple[str, Any]]:
    """The module and its public names, then those of its public submodules."""
    own = [name for name, thing in vars(module).items() if _defined_in(thing, module) and name[0] != "_"]
    things = {f"{path}.{name}": getattr(module, name) for name in getattr(module, "__all__", own)}
    yield path, module
    yield from ((name, thing) for name, thing in things.items() if not inspect.ismodule(thing))
    for name, thing in things.items():
        if inspect.ismodule(thing):
            yield from public(thing, name)


def page() -> str:
    modules = [name for name, thing in public() if inspect.ismodule(thing)]
    parts = [_INTRODUCTION, ", ".join(f"[`{name}`](#{name.replace('.', '')})" for name in modules)]
    for name, thing in public():
        if inspect.ismodule(thing):
            parts += [f"## {name}", _markdown(thing)]
        elif isinstance(thing, Mapping):
            parts += [f"### {name}", f"A mapping with the keys {', '.join(f'`{key}`' for key in thing)}."]
        else:
            parts += [f"### {name}", f"`{name}{_signature(thing)}`", _markdown(thing), *_members(thing)]
    return "\n\n".join(parts) + "\n"


def _defined_in(thing: Any, module: ModuleType) -> bool:
    return callable(thing) and getattr(thing, "__module__", None) == module.__name__


def _members(thing: Any) -> Iterator[str]:
    """A class's own documented methods and properties."""
    for name, member in vars(thing).items() if inspect.isclass(thing) else ():
        is_method = inspect.isfunction(member) or isinstance(member, classmethod)
        is_field = name in (*getattr(thing, "_fields", ()), *getattr(thing, "__dataclass_fields__", ()))
        if name[0] != "_" and hasattr(member, "__get__") and member.__doc__ and not is_field:
            yield f"**`.{name}{_signature(getattr(thing, name)) if is_method else ''}`** {_markdown(member)}"


def _signature(thing: Any) -> str:
    """Names and defaults. Types are left out, since how they print depends on the libraries' versions."""
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    made = {field.name: field.default_factory for field in fields if callable(field.default_factory)}
    hidden = {"self"} | {field.name for field in fields if not field.repr}
    parameters = [
        each.replace(annotation=each.empty, default=made[name]() if name in made else each.default)
        for name, each in inspect.signature(thing).parameters.items()
        if name not in hidden
    ]
    return re.sub(r"<[^<>]* at 0x\w+>", "...", str(inspect.Signature(parameters)))


def _markdown(thing: Any) -> str:
    def section(match: re.Match[str]) -> str:
        title, body = match[1], textwrap.dedent(match[2]).strip()
        if title.startswith("Example"):
            return f"```pycon\n{body}\n```\n\n"
        body = re.sub(r"\n +", " ", body)
        return f"{title}:\n\n" + re.sub(r"(?m)^([*\w]+): ", r"- `\1`: ", body) + "\n\n"

    return re.sub(r"(?m)^(\w+):\n((?: {4}.*\n|\n)+)", section, inspect.cleandoc(thing.__doc__) + "\n").strip()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
