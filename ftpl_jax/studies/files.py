"""Writing files so that each appears whole or not at all."""

import csv
import io
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ftpl_jax.results.export import as_text

UNFINISHED = ".unfinished"


@contextmanager
def replacing(path: Path, sync: bool = True) -> Iterator[Path]:
    """A place to write, which then becomes `path`. Only a file with a checksum may go without `sync`."""
    draft = path.with_name(f"{uuid.uuid4().hex}{UNFINISHED}")
    try:
        yield draft
        if sync:
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def write_bytes(path: Path, content: bytes, sync: bool = True) -> None:
    with replacing(path, sync) as draft:
        draft.write_bytes(content)


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """The columns are all that any row has. No text reaches a spreadsheet as a formula."""
    safe = [
        {as_text(name): as_text(cell) if isinstance(cell, str) else cell for name, cell in row.items()}
        for row in rows
    ]
    writer = csv.DictWriter(text := io.StringIO(), dict.fromkeys(name for row in safe for name in row))
    writer.writeheader()
    writer.writerows(safe)
    write_bytes(path, text.getvalue().encode())
