"""The folder that `ftpl-jax hints` writes."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path

from ftpl_jax._core.files import OVERWRITE_ADVICE, refuse_to_replace, remove_abandoned_drafts, replacing
from ftpl_jax._jax.fingerprints import digest_of_arrays
from ftpl_jax.results.export import draw
from ftpl_jax.training.corpus import Corpus
from ftpl_jax.training.presets import Preset
from ftpl_jax.training.table import BASELINE, HintTable

CHECKPOINTS = "hints-checkpoints"
_SETTINGS = "hints.json"
_COSINE = "hints-cosine.png"
_WRITERS: dict[str, Callable[[HintTable, Path], object]] = {
    "hints.csv": lambda table, path: table.table().to_csv(path, index=False),
    "hints-rates.csv": lambda table, path: table.training.table().to_csv(path, index=False),
    "hints.nc": lambda table, path: table.training.save(path),
    "hints-loss.png": lambda table, path: draw(path, partial(table.training.plot, "loss", None)),
    "hints-difference.png": lambda table, path: draw(path, partial(table.training.plot, "loss", BASELINE)),
    _COSINE: lambda table, path: draw(path, partial(table.training.plot, "cosine", None)),
}


def settings(preset: Preset, corpus: Corpus) -> bytes:
    text = {"tokens": len(corpus.tokens), "text_hash": digest_of_arrays(corpus.tokens)}
    return json.dumps(asdict(preset) | text, indent=2).encode() + b"\n"


def check_free(folder: Path, settings: bytes) -> None:
    """Refuse to replace anything but the output of the same settings and text."""
    if not (folder / _SETTINGS).exists() or (folder / _SETTINGS).read_bytes() != settings:
        refuse_to_replace(
            (folder / name for name in (*_WRITERS, _SETTINGS)),
            "comes from other settings or text",
            f"{OVERWRITE_ADVICE}, which reuses the runs that still apply",
        )


def write(folder: Path, table: HintTable, settings: bytes) -> list[str]:
    """Write the table's files and return their names. An earlier table's files are replaced or removed."""
    names = [name for name in _WRITERS if name != _COSINE or "cosine" in table.training.data]
    if (folder / _SETTINGS).exists() and _COSINE not in names:
        (folder / _COSINE).unlink(missing_ok=True)
    remove_abandoned_drafts(folder)
    # No file takes an earlier one's place until all are written.
    with ExitStack() as drafts:
        for name in names:
            _WRITERS[name](table, drafts.enter_context(replacing(folder / name)))
        drafts.enter_context(replacing(folder / _SETTINGS)).write_bytes(settings)
    return names
