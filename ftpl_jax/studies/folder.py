"""A study's output folder: what it has, what may replace that, and who may write to it."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from ftpl_jax.studies.files import UNFINISHED, write_bytes
from ftpl_jax.studies.records import GAMES, RESULTS, Record, Stamp

MANIFEST, SUMMARY, REPORT, CHUNKS = "study.json", "summary.csv", "report.html", "chunks"
REGRET_PLOT, GAP_PLOT, GAPS, STRATEGIES = "regret.png", "gap.png", "gap.csv", "strategies.csv"
DERIVED = (SUMMARY, REPORT, REGRET_PLOT, GAP_PLOT, GAPS, STRATEGIES)
_WAY_OUT = "choose another --out, or pass --overwrite"


class Manifest(BaseModel):
    """The study last run here."""

    ftpl_jax_study: Literal[1]
    title: str
    text: str
    cells: list[str]
    failures: dict[str, str] = {}


class Folder:
    """The stored records are the truth. The summary, plots and report are made from them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        files = [*path.glob(f"{RESULTS}/*.nc"), *path.glob(f"{GAMES}/*.nc")]
        self._records = {record.file: record for record in map(Record.read, files) if record}
        try:
            self.manifest: Manifest | None = Manifest.model_validate_json((path / MANIFEST).read_bytes())
        except (FileNotFoundError, ValidationError):
            self.manifest = None

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Iterator["Folder"]:
        """The system frees the lock when its process ends, however it ends."""
        path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(path / ".lock").acquire(blocking=False)
        except Timeout:
            raise ValueError(f"another run is using {path}; wait for it, or choose another --out") from None
        with held:
            yield cls(path)

    @property
    def records(self) -> list[Record]:
        return sorted(self._records.values(), key=lambda record: record.stamp.position)

    def finished(self, stamps: Sequence[Stamp]) -> dict[int, Record]:
        """A record with the numbers of each of these cells that has one, by the cell's position."""
        by_numbers = {record.stamp.numbers: record for record in self.records}
        own = {(record.stamp.numbers, record.stamp.name): record for record in self.records}
        return {
            stamp.position: own.get((stamp.numbers, stamp.name), by_numbers[stamp.numbers])
            for stamp in stamps
            if stamp.numbers in by_numbers
        }

    def check_free(self, stamps: Sequence[Stamp], failures: Mapping[str, str]) -> None:
        """Refuse a study that would replace anything but its own results by the same or better ones."""
        if self.manifest is None and not self._records:
            for name in (MANIFEST, *DERIVED):
                if (self.path / name).exists():
                    raise ValueError(f"{self.path / name} was not written by a study; {_WAY_OUT}")
        if dropped := self._uncovered(stamps):
            old, more = dropped[0].stamp, f" and {len(dropped) - 1} more" * (len(dropped) > 1)
            new = next((stamp for stamp in stamps if stamp.name == old.name), None)
            reason = f"it now fails: {failures[old.name]}" if old.name in failures else _difference(old, new)
            raise ValueError(
                f"{self.path} has results for {old.name!r}{more}, and {reason}; "
                f"{_WAY_OUT} to delete the results that no longer fit"
            )

    def begin(self, manifest: Manifest, stamps: Sequence[Stamp], overwrite: bool) -> set[int]:
        """Bring the folder in line with a study. Returns the positions of the cells that are finished."""
        if not overwrite:
            self.check_free(stamps, manifest.failures)
        self.describe(manifest)
        for pattern in ("", f"{RESULTS}/", f"{GAMES}/", f"{CHUNKS}/*/"):
            for draft in self.path.glob(f"{pattern}*{UNFINISHED}*"):
                draft.unlink(missing_ok=True)
        if overwrite:
            self._drop_others(stamps)
        finished = self.finished(stamps)
        for stamp in stamps:
            if (old := finished.get(stamp.position)) and old.stamp != stamp:
                self._add(Record(stamp, old.outcome, old.notes))
        self._prune(stamps)
        return set(finished)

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
        """Delete each record that one of these cells' own has taken the place of."""
        wanted = {stamp.position: stamp for stamp in stamps}
        current = [r.stamp for r in self._records.values() if wanted.get(r.stamp.position) == r.stamp]
        kept = set(self._uncovered(current))
        for record in self.records:
            if record not in kept and wanted.get(record.stamp.position) != record.stamp:
                self._delete(record)

    def _drop_others(self, stamps: Sequence[Stamp]) -> None:
        if (dropped := self._uncovered(stamps)) or not self._records:
            for name in DERIVED:
                (self.path / name).unlink(missing_ok=True)
        for record in dropped:
            self._delete(record)
        needed = {stamp.work for stamp in stamps}
        for chunks in self.path.glob(f"{CHUNKS}/*"):
            if (named := re.fullmatch(r"([0-9a-f]{32})(-\w{8})?", chunks.name)) and named[1] not in needed:
                shutil.rmtree(chunks)

    def _uncovered(self, stamps: Sequence[Stamp]) -> list[Record]:
        by_work = defaultdict(list)
        for stamp in stamps:
            by_work[stamp.work].append(stamp)
        return [r for r in self.records if not any(stamp.covers(r.stamp) for stamp in by_work[r.stamp.work])]

    def _delete(self, record: Record) -> None:
        (self.path / record.file).unlink(missing_ok=True)
        del self._records[record.file]


def _difference(old: Stamp, new: Stamp | None) -> str:
    if new is None:
        return "this study has no such cell"
    if changed := [part for part in new.identity if new.identity[part] != old.identity.get(part)]:
        return f"this study differs in its {', '.join(changed)}"
    return "this study asks for fewer seeds or a larger tolerance"
