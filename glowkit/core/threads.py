"""Work on many assets at once. Codecs, NumPy and the network all release the interpreter."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from tqdm.contrib.concurrent import thread_map

from glowkit.core.arrays import Floats

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    job: Callable[[Item], Result], items: Sequence[Item], name: str = "", progress: bool = False
) -> list[Result]:
    """In order. The first error, or Ctrl-C, cancels what has not begun."""
    count = min((os.cpu_count() or 1) + 2, 16)
    return thread_map(job, items, max_workers=count, desc=name, delay=2, disable=not progress)


# Small enough for the arrays of one step to stay in the processor's cache.
CHUNK_ROWS = 2**16
# Embree and NumPy release the interpreter's lock, but not for long enough to feed more threads.
MOST_THREADS = 8


def in_chunks(work: Callable[[slice], None], rows: int) -> None:
    """`work` must write only to its own rows, so that the result does not depend on timing."""
    chunks = (slice(start, start + CHUNK_ROWS) for start in range(0, rows, CHUNK_ROWS))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        list(pool.map(work, chunks))


def dot(vectors: Floats, axis: Floats) -> Floats:
    """(count, 3) by (3,). `@` would start BLAS's threads, which then fight these for the cores."""
    x, y, z = axis.astype(np.float32)
    return vectors[:, 0] * x + vectors[:, 1] * y + vectors[:, 2] * z
