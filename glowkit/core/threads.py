"""Run work in threads. Codecs, NumPy and network calls all release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypeVar

import numpy as np
from tqdm.contrib.concurrent import thread_map

from glowkit.core.arrays import Floats

Item = TypeVar("Item")
Result = TypeVar("Result")

# A chunk of this size keeps the arrays of one step in the CPU's cache.
CHUNK_ROWS = 2**16
# Embree and NumPy do not release the GIL for long enough to keep more threads busy.
MOST_THREADS = 8


def in_threads(
    job: Callable[[Item], Result], items: Sequence[Item], name: str = "", progress: bool = False
) -> list[Result]:
    """Returns the results in order. An error or Ctrl-C cancels the jobs that have not begun."""
    count = min((os.cpu_count() or 1) + 2, 16)
    return thread_map(job, items, max_workers=count, desc=name, delay=2, disable=not progress)


def in_chunks(work: Callable[[slice], None], rows: int) -> None:
    """`work` must write only to its own rows, so that the result does not depend on timing."""
    chunks = (slice(start, start + CHUNK_ROWS) for start in range(0, rows, CHUNK_ROWS))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        list(pool.map(work, chunks))


def dot(vectors: Annotated[Floats, "count 3"], axis: Floats) -> Annotated[Floats, "count"]:
    """Like `vectors @ axis`, but without BLAS, whose threads would compete with `in_chunks`."""
    x, y, z = axis.astype(np.float32)
    return vectors[:, 0] * x + vectors[:, 1] * y + vectors[:, 2] * z
