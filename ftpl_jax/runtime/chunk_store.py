"""The record of a run's decisions and finished work.

A run is a sequence of decisions and of requests for rows. Both depend only on the problem, the learner, the
options and the key, so a store that kept them can replay an interrupted run and extend a finished one.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from ftpl_jax.runtime.workers import in_parallel, joined

Rows = dict[str, np.ndarray]  # arrays with one leading length


class Work(NamedTuple):
    """A request for the first `rows` rows of a stream, such as one row for each seed."""

    stream: str  # letters, digits and hyphens
    rows: int
    step: int  # the most rows to compute at once
    compute: Callable[[int, int, Any], Rows]  # from the first row's number, the count and a device


class Chunk(NamedTuple):
    """Consecutive rows of a stream that are still to be computed."""

    stream: str
    first: int
    size: int
    job: Callable[[Any], Rows]  # from a device


class ChunkStore:
    """Keeps everything in memory. Subclasses keep it elsewhere too, or share the work out.

    Attributes:
        chunks: The finished rows, by stream and by the number of their first row.
    """

    def __init__(self) -> None:
        self.decisions: dict[str, Any] = {}
        self.chunks: dict[str, dict[int, Rows]] = {}

    def decided(self, name: str, decide: Callable[[], Any]) -> Any:
        """The decision of this name, made now if it has not been. It is a value that JSON can hold."""
        if name not in self.decisions:
            self.decisions[name] = decide()
        return self.decisions[name]

    def gather(self, requests: Sequence[Work], title: str | None = None) -> list[Rows]:
        """The rows requested, computing only those not yet known. A `title` asks for a progress bar."""
        layouts = [self._layout(work) for work in requests]
        missing = [
            Chunk(work.stream, first, size, partial(work.compute, first, size))
            for work, layout in zip(requests, layouts, strict=True)
            for first, size in layout
            if first not in self.chunks[work.stream]
        ]
        bar = tqdm(desc=title, total=len(missing), unit="chunk", delay=2, leave=False, disable=title is None)
        with bar, closing(self.computed(missing)) as finished:
            for chunk, rows in finished:
                self.chunks[chunk.stream][chunk.first] = rows
                bar.update()
        return [self._rows(work, layout) for work, layout in zip(requests, layouts, strict=True)]

    def computed(self, chunks: Sequence[Chunk]) -> Generator[tuple[Chunk, Rows]]:
        """Each chunk with its rows, in any order."""
        with closing(in_parallel([chunk.job for chunk in chunks])) as finished:
            yield from zip(chunks, finished, strict=True)

    def _rows(self, work: Work, layout: list[tuple[int, int]]) -> Rows:
        """The rows of a request, once all its chunks are known. The last chunk may hold more than it asks."""
        if not layout:
            return {}
        whole = joined([self.chunks[work.stream][first] for first, _ in layout])
        return {name: values[: work.rows] for name, values in whole.items()}

    def _layout(self, work: Work) -> list[tuple[int, int]]:
        """The first row and size of each chunk of the request, using known chunks where there are any."""
        known = self.chunks.setdefault(work.stream, {})
        layout = []
        first = 0
        while first < work.rows:
            if first in known:
                size = len(next(iter(known[first].values())))
            else:
                end = min(first + work.step, work.rows)
                size = min([end, *(start for start in known if start > first)]) - first
            layout.append((first, size))
            first += size
        return layout
