"""A chunk store that is kept in a folder, and whose work the team's processes share."""

import json
import re
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import jax

from ftpl_jax._core.files import remove_abandoned_drafts, write_bytes
from ftpl_jax._core.npz import pack, unpack
from ftpl_jax.runtime import team
from ftpl_jax.runtime.chunk_store import Chunk, ChunkStore, Rows

_DECISIONS = "decisions.json"
_CHUNK_FILE = re.compile(r"([a-zA-Z0-9-]+)\.(\d+)\.npz")


class FolderStore(ChunkStore):
    """Every process has the same decisions and chunks at every step, and so makes the same requests.

    Attributes:
        found: How many chunks the folder had.
        added: How many have been computed since.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        stored = {path.name: path.read_bytes() for path in _own_files(folder)} if team.leads() else {}
        stored = team.share(stored)[0]
        try:
            self.decisions = json.loads(stored[_DECISIONS]) if any(map(_CHUNK_FILE.fullmatch, stored)) else {}
        except (KeyError, ValueError) as error:
            raise ValueError(f"{folder / _DECISIONS} is damaged or gone; delete its folder") from error
        for name, content in stored.items():
            # A power cut can leave a chunk that fails its checksum. It is then computed again.
            if named := _CHUNK_FILE.fullmatch(name):
                with suppress(ValueError):
                    self.chunks.setdefault(named[1], {})[int(named[2])] = unpack(content)
        self.found = sum(map(len, self.chunks.values()))
        self.added = 0
        self._unsaved = False

    def decided(self, name: str, decide: Callable[[], Any]) -> Any:
        if name not in self.decisions:
            # Every process decides, since deciding may gather rows. Machines can differ, so all then take
            # the first process's decision.
            self.decisions[name] = json.loads(team.share({name: json.dumps(decide()).encode()})[0][name])
            self._unsaved = True
        return self.decisions[name]

    def computed(self, chunks: Sequence[Chunk]) -> Generator[tuple[Chunk, Rows]]:
        if not chunks:
            return
        if self._unsaved:  # no chunk is stored before the decisions that it rests on
            if team.leads():
                write_bytes(self._folder / _DECISIONS, json.dumps(self.decisions, indent=2).encode())
            self._unsaved = False
            team.share({})
        ours = chunks[jax.process_index() :: jax.process_count()]
        storing = [chunk._replace(job=partial(self._stored, chunk)) for chunk in ours]
        finished = {}
        with closing(super().computed(storing)) as results:
            for chunk, rows in results:
                if jax.process_count() > 1:
                    finished[_file_name(chunk)] = pack(rows)
                yield chunk, rows
        theirs = {name: content for files in team.share(finished) for name, content in files.items()}
        for chunk in chunks:
            if (name := _file_name(chunk)) in theirs and name not in finished:
                if team.leads() and not (self._folder / name).exists():  # the disk is not shared
                    write_bytes(self._folder / name, theirs[name], sync=False)
                yield chunk, unpack(theirs[name])
        self.added += len(chunks)

    def _stored(self, chunk: Chunk, device: Any) -> Rows:
        """Compute a chunk and store it at once, so that it waits for no other and survives an interrupt."""
        rows = chunk.job(device)
        write_bytes(self._folder / _file_name(chunk), pack(rows), sync=False)
        return rows


def delete_chunks(folder: Path) -> None:
    """Delete a `FolderStore`'s files. The folder stays if the user has put anything there."""
    for path in _own_files(folder):
        path.unlink()
    remove_abandoned_drafts(folder)
    with suppress(OSError):
        folder.rmdir()


def _own_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name == _DECISIONS or _CHUNK_FILE.fullmatch(path.name)]


def _file_name(chunk: Chunk) -> str:
    return f"{chunk.stream}.{chunk.first}.npz"
