"""Finds what `"file.py:name"` and `"module:name"` refer to."""

import importlib
import re
import sys
import types
from operator import attrgetter
from pathlib import Path
from typing import Any

from ftpl_jax.studies.faults import blame, unknown

_REFERENCE = re.compile(r"(.+\.py|\w+(?:\.\w+)*):(\w+(?:\.\w+)*)")


def is_reference(text: str) -> bool:
    return bool(_REFERENCE.fullmatch(text))


class References:
    """Runs each file once, so that all cells share its functions and the code compiled from them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._modules: dict[Path, types.ModuleType] = {}

    def resolve(self, reference: str, place: str) -> Any:
        source, _, name = reference.rpartition(":")
        with blame(place):
            module = self._run(source) if source.endswith(".py") else importlib.import_module(source)
        try:
            return attrgetter(name)(module)
        except AttributeError:
            public = [known for known in dir(module) if not known.startswith("_")]
            raise unknown(place, f"name in {source},", name, public) from None

    def _run(self, file: str) -> types.ModuleType:
        path = (self._folder / file).resolve()
        if path not in self._modules:
            if not path.is_file():
                raise ValueError(f"{path} does not exist")
            if str(path.parent) not in sys.path:
                sys.path.append(str(path.parent))  # so that it can import the files beside it
            module = types.ModuleType(f"study_{path.stem}")
            module.__file__ = str(path)
            sys.modules[module.__name__] = module
            try:
                # An import could take stale bytecode for a file that was edited within a second.
                exec(compile(path.read_bytes(), path, "exec"), vars(module))
            except (Exception, SystemExit) as error:
                raise ValueError(f"{file} failed when run: {type(error).__name__}: {error}") from error
            self._modules[path] = module
        return self._modules[path]
