"""One line in the place of torch's report of a full GPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from glowkit.core.errors import GlowkitError


@contextmanager
def when_gpu_is_full(remedy: str) -> Iterator[None]:
    """Works as a decorator too."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise GlowkitError(f"the GPU ran out of memory: {remedy}") from error
