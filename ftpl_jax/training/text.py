"""Sources of text. Each yields documents, and reads no more than is asked of it."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ftpl_jax.training.extra import needs_extra

with needs_extra():
    from xopen import xopen

__all__ = ["builtin", "dataset", "files"]

_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_DOCUMENT_CHARACTERS = 2**20


def builtin() -> Iterator[str]:
    """The language reference that comes with Python, by the Python Software Foundation: about 0.4 MB."""
    from pydoc_data.topics import topics

    # Some topics include others, which would leak training text into the held-out part.
    paragraphs = dict.fromkeys(part for topic in topics.values() for part in topic.split("\n\n"))
    yield "\n\n".join(paragraphs)


def files(*paths: str | Path, field: str = "text") -> Iterator[str]:
    """The documents of UTF-8 files, which may be compressed with gzip, bzip2, xz or Zstandard.

    Args:
        paths: A name with .jsonl, .ndjson or .json among its last two suffixes has a JSON object on each
            line, as the Pile does. Any other is plain text, cut at line ends into documents of about 1 MB.
        field: The key of the text in a JSON object.
    """
    for path in paths:
        if not Path(path).is_file():
            raise FileNotFoundError(f"{path} is not a file")
    return (document for path in paths for document in _file(Path(path), field))


def dataset(name: str, subset: str | None = None, split: str = "train", field: str = "text") -> Iterator[str]:
    """The documents of a Hugging Face data set, streamed.

    Args:
        name: Its name on the Hub, or a folder of data files. One that needs a script is refused.
        subset: Its configuration, if it has several.
        split: The split to read.
        field: The column of the text.
    """
    for number, row in enumerate(_rows(name, subset, split), 1):
        yield _text_of(row, field, f"{name}, row {number}")


def _rows(name: str, subset: str | None, split: str) -> Iterator[Any]:
    with needs_extra():
        from datasets import load_dataset

    try:
        yield from load_dataset(name, subset, split=split, streaming=True)
    except OSError, ValueError:
        raise  # these say what is missing or wrong
    except Exception as error:  # each file format and the Hub's client have errors of their own
        if "scripts are no longer supported" in str(error):
            raise ValueError(
                f"{name} needs a loading script, which the datasets library does not run; name a copy "
                "made of data files, or download its files and read them with --text or text.files"
            ) from error
        raise OSError(f"{name} cannot be read: {error}") from error


def _file(path: Path, field: str) -> Iterator[str]:
    as_json = _JSON_SUFFIXES & {suffix.lower() for suffix in path.suffixes[-2:]}
    for number, piece in enumerate(_pieces(path, 0 if as_json else _DOCUMENT_CHARACTERS), 1):
        if "\0" in piece:  # UTF-16 and archives are full of them, and may still decode
            raise ValueError(f"{path} is not UTF-8 text (it has NUL bytes); save it as UTF-8")
        if not as_json:
            yield piece
        elif piece.strip():
            place = f"{path}, line {number}"
            try:
                row = json.loads(piece)
            except json.JSONDecodeError as error:
                raise ValueError(f"{place}: expected one JSON object on each line ({error.msg})") from error
            yield _text_of(row, field, place)


def _pieces(path: Path, characters: int) -> Iterator[str]:
    """The text in pieces. Each has `characters` characters, and then runs on to the end of its line."""
    try:
        with xopen(path, "rt", encoding="utf-8-sig", threads=0) as file:
            while piece := file.read(characters) + file.readline():
                yield piece
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text ({error.reason}); save it as UTF-8") from error
    except Exception as error:  # each decompressor has errors of its own
        raise OSError(f"{path} cannot be read: {error}") from error


def _text_of(row: Any, field: str, place: str) -> str:
    if not isinstance(row, Mapping):
        raise ValueError(f"{place}: expected one JSON object on each line, got {type(row).__name__}")
    if field not in row:
        raise ValueError(f"{place} has no field {field!r}; choose one of {', '.join(map(repr, row))}")
    if not isinstance(row[field], str):
        raise ValueError(f"{place}: the field {field!r} must be text, got {row[field]!r:.40}")
    if re.search("[\ud800-\udfff]", row[field]):
        raise ValueError(f"{place}: the text has half of a surrogate pair, which is no character")
    return row[field]
