"""`fj.load`: a stored result, comparison or sweep, or the results in a study's folder."""

import json
from contextlib import suppress
from pathlib import Path

from ftpl_jax.results import storage
from ftpl_jax.results.comparison import Comparison
from ftpl_jax.results.result import Result
from ftpl_jax.results.stamps import CELL_FILE, MANIFEST, RESULTS, Stamp
from ftpl_jax.results.sweep import Sweep


def load(path: str | Path) -> Result | Comparison:
    """Read what a `save` wrote, or the current results in the folder that `ftpl-jax run` wrote."""
    path = Path(path)
    if path.is_dir():
        return _of_study(path)
    stored = storage.read(path)
    if not isinstance(stored, storage.Collection):
        return Result(**stored)
    results = {name: Result(**fields) for name, fields in stored.results.items()}
    return Comparison(results) if stored.settings is None else Sweep(results, stored.settings)


def _of_study(folder: Path) -> Comparison:
    outdated = []
    with suppress(FileNotFoundError, ValueError):  # the results alone may have been copied from a cluster
        outdated = json.loads((folder / MANIFEST).read_bytes()).get("outdated", [])
    current: dict[str, tuple[Stamp, Result]] = {}
    for file in sorted(folder.glob(f"{RESULTS}/*.nc")):
        if not CELL_FILE.fullmatch(file.name) or f"{RESULTS}/{file.name}" in outdated:
            continue
        result = load(file)
        if not isinstance(result, Result) or "study" not in result.settings:
            continue
        stamp = Stamp(**result.settings["study"]["cell"])
        if stamp.file_name != file.name:
            continue
        # A run that is killed can leave a result beside the one that extends it.
        earlier = current[stamp.name][0] if stamp.name in current else stamp
        if stamp.covers(earlier):
            current[stamp.name] = stamp, result
        elif not earlier.covers(stamp):
            raise ValueError(
                f"{file} and {earlier.file_name} are different results of the cell {stamp.name!r}; "
                "move or rename the one that is not current"
            )
    if not current:
        raise FileNotFoundError(f"{folder} has no current results of a study in {RESULTS}/")
    by_position = sorted(current.values(), key=lambda pair: pair[0].position)
    return Comparison({stamp.name: result for stamp, result in by_position})
