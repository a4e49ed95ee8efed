"""A study's output folder: what it has, what may replace that, and who may write to it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from ftpl_jax._core.files import OVERWRITE_ADVICE, refuse_to_replace, remove_abandoned_drafts, write_bytes
from ftpl_jax._jax.fingerprints import is_unknown
from ftpl_jax.results.stamps import MANIFEST, Stamp
from ftpl_jax.runtime.folder_store import delete_chunks
from ftpl_jax.studies.identity import VERSION
from ftpl_jax.studies.records import RECORD_TYPES, Record

REPORT = "report.html"
CHUNKS = "chunks"
_REPORT_MARK = b'<h2 id="study">Study file</h2>'


class Manifest(BaseModel):
    """The study last run here.

    Attributes:
        outdated: The records that `--overwrite` has set aside, and will delete once no cell fails.
    """

    ftpl_jax_study: Literal[1]
    title: str
    text: str
    cells: list[str]
    failures: dict[str, str] = {}
    outdated: list[str] = []


class Folder:
    """The stored records are the truth. The summary, plots and report are made from them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        stored = [kind.read(file) for kind in RECORD_TYPES for file in path.glob(f"{kind.subfolder}/*.nc")]
        self._records = {record.file: record for record in stored if record}
        try:
            self.manifest: Manifest | None = Manifest.model_validate_json((path / MANIFEST).read_bytes())
        except FileNotFoundError, ValidationError:
            self.manifest = None

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Iterator[Folder]:
        """Open the folder for this run alone. The system frees the lock however the process ends."""
        path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(path / ".ftpl-jax.lock").acquire(blocking=False)
        except Timeout:
            raise ValueError(f"another run is using {path}; wait for it, or choose another --out") from None
        with held:
            yield cls(path)

    @property
    def records(self) -> list[Record]:
        """The records that are not outdated, in the study's order."""
        outdated = self._outdated
        current = [record for file, record in self._records.items() if file not in outdated]
        return sorted(current, key=lambda record: record.stamp.position)

    @property
    def has_report(self) -> bool:
        """Whether a study wrote a report here. A user's own file of that name does not count."""
        return (self.path / REPORT).is_file() and _REPORT_MARK in (self.path / REPORT).read_bytes()

    def finished(self, stamps: Sequence[Stamp]) -> dict[int, Record]:
        """For each of these cells whose outcome is already stored, that record, by the cell's position."""
        by_numbers = {record.stamp.numbers: record for record in self._records.values()}
        own = {(record.stamp.numbers, record.stamp.name): record for record in self._records.values()}
        return {
            stamp.position: own.get((stamp.numbers, stamp.name), by_numbers[stamp.numbers])
            for stamp in stamps
            if stamp.numbers in by_numbers
        }

    def check_free(self, stamps: Sequence[Stamp], record_type: type[Record]) -> None:
        """Refuse a study that would lose anything here. It may only repeat or extend its own results."""
        if self.manifest is None and not self._records:
            names = (MANIFEST, *record_type.derived_files())
            refuse_to_replace((self.path / name for name in names), "was not written by a study")
        if dropped := _uncovered(self.records, stamps):
            old = dropped[0].stamp
            more = f" and {len(dropped) - 1} more" if len(dropped) > 1 else ""
            new = next((stamp for stamp in stamps if stamp.name == old.name), None)
            raise ValueError(
                f"{self.path} has results for {old.name!r}{more}, and {_difference(old, new)}; "
                f"{OVERWRITE_ADVICE} to replace the results that no longer fit"
            )

    def begin(
        self, manifest: Manifest, stamps: Sequence[Stamp], record_type: type[Record], overwrite: bool
    ) -> set[int]:
        """Bring the folder in line with a study. Returns the positions of the cells that are finished."""
        for record in self.records:
            if reason := manifest.failures.get(record.stamp.name):
                raise ValueError(
                    f"{self.path} has results for {record.stamp.name!r}, and it now fails: {reason}. "
                    "Nothing was changed; mend that cell or remove it from the study"
                )
        if not overwrite:
            self.check_free(stamps, record_type)
        dropped = _uncovered(self.records, stamps)
        for name in {name for record in dropped for name in record.derived_files()}:
            (self.path / name).unlink(missing_ok=True)
        if dropped and self.has_report:
            (self.path / REPORT).unlink()
        manifest.outdated = [record.file for record in _uncovered(self._records.values(), stamps)]
        self.describe(manifest)
        subfolders = [self.path / kind.subfolder for kind in RECORD_TYPES]
        for folder in (self.path, *subfolders, *self.path.glob(f"{CHUNKS}/*")):
            remove_abandoned_drafts(folder)
        finished = self.finished(stamps)
        for stamp in stamps:
            if (old := finished.get(stamp.position)) and old.stamp != stamp:
                self._add(replace(old, stamp=stamp))
        self._prune(stamps)
        return set(finished)

    def end(self, stamps: Sequence[Stamp], overwrite: bool) -> None:
        """Delete what the study has replaced, unless a cell failed: the change may yet be undone."""
        assert self.manifest is not None
        if self.manifest.failures or not (overwrite or self._outdated):
            return
        needed = {stamp.work for stamp in stamps}
        for chunks in self.path.glob(f"{CHUNKS}/*/"):
            if (named := re.fullmatch(r"([0-9a-f]{32})(-\w{8})?", chunks.name)) and named[1] not in needed:
                delete_chunks(chunks)
        for file in self._outdated & self._records.keys():
            self._delete(self._records[file])
        self.manifest.outdated = []
        self.describe(self.manifest)

    def describe(self, manifest: Manifest) -> None:
        self.manifest = manifest
        write_bytes(self.path / MANIFEST, manifest.model_dump_json(indent=2).encode())

    def add(self, record: Record, stamps: Sequence[Stamp]) -> None:
        self._add(record)
        self._prune([stamp for stamp in stamps if stamp.work == record.stamp.work])

    def _add(self, record: Record) -> None:
        record.write(self.path)
        self._records[record.file] = record

    def _prune(self, stamps: Sequence[Stamp]) -> None:
        """Delete the records that the current records of these cells have superseded."""
        wanted = {stamp.position: stamp for stamp in stamps}
        current = [r.stamp for r in self._records.values() if wanted.get(r.stamp.position) == r.stamp]
        kept = set(_uncovered(self.records, current))
        for record in self.records:
            if record not in kept and wanted.get(record.stamp.position) != record.stamp:
                self._delete(record)

    @property
    def _outdated(self) -> set[str]:
        return set(self.manifest.outdated if self.manifest else ())

    def _delete(self, record: Record) -> None:
        (self.path / record.file).unlink(missing_ok=True)
        del self._records[record.file]


def _uncovered(records: Iterable[Record], stamps: Sequence[Stamp]) -> list[Record]:
    by_work = defaultdict(list)
    for stamp in stamps:
        by_work[stamp.work].append(stamp)
    return [r for r in records if not any(stamp.covers(r.stamp) for stamp in by_work[r.stamp.work])]


def _difference(old: Stamp, new: Stamp | None) -> str:
    if new is None:
        return "this study has no such cell"
    if old.identity[VERSION] != new.identity[VERSION]:
        return f"another {VERSION}, {old.identity[VERSION]}, computed them"
    if unknown := [part for part, fingerprint in new.identity.items() if is_unknown(fingerprint)]:
        return f"its {unknown[0]} calls code outside JAX, such as a callback, which may have changed"
    if changed := [part for part in new.identity if new.identity[part] != old.identity.get(part)]:
        return f"this study differs in its {', '.join(changed)}"
    return "this study asks for fewer seeds or a larger tolerance"
