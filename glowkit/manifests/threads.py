"""Work on many assets at once. Codecs, NumPy and the network all release the interpreter."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from tqdm.contrib.concurrent import thread_map

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    job: Callable[[Item], Result], items: Sequence[Item], name: str = "", progress: bool = False
) -> list[Result]:
    """In order. The first error, or Ctrl-C, cancels what has not begun."""
    count = min((os.cpu_count() or 1) + 2, 16)
    return thread_map(job, items, max_workers=count, desc=name, delay=2, disable=not progress)
