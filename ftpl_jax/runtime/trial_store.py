"""A chunk store that estimates how long a run would take."""

import os
import time
from collections import defaultdict
from collections.abc import Generator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ftpl_jax.runtime.chunk_store import Chunk, ChunkStore, Rows


class TrialStore(ChunkStore):
    """Computes a few chunks of each stream, and passes off copies of them as the rest.

    Attributes:
        skipped: The seconds that the rest would have taken.
    """

    skipped = 0.0

    def computed(self, chunks: Sequence[Chunk]) -> Generator[tuple[Chunk, Rows]]:
        streams = defaultdict(list)
        for chunk in chunks:
            streams[chunk.stream].append(chunk)
        # The first chunks compile, so the next ones are timed: enough of them to keep every core busy.
        yield from super().computed([stream[0] for stream in streams.values()])
        enough = 1 + -(-(os.cpu_count() or 1) // max(len(streams), 1))
        timed = [chunk for stream in streams.values() for chunk in stream[1:enough]]
        seconds: dict[tuple[str, int], float] = {}
        began = time.perf_counter()
        timing = [chunk._replace(job=partial(_timed, chunk, seconds)) for chunk in timed]
        samples = list(super().computed(timing))
        overlap = (time.perf_counter() - began) / (sum(seconds.values()) or 1)
        yield from samples
        for name, stream in streams.items():
            own = [(chunk, rows) for chunk, rows in samples if chunk.stream == name]
            for number, chunk in enumerate(stream[enough:]):
                sample, rows = own[number % len(own)]
                self.skipped += overlap * seconds[name, sample.first] * chunk.size / sample.size
                copies = {key: np.resize(part, (chunk.size, *part.shape[1:])) for key, part in rows.items()}
                yield chunk, copies


def _timed(chunk: Chunk, seconds: dict[tuple[str, int], float], device: Any) -> Rows:
    began = time.perf_counter()
    rows = chunk.job(device)
    seconds[chunk.stream, chunk.first] = time.perf_counter() - began
    return rows
