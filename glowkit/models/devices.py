"""Where a trained network runs."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from glowkit.core.errors import GlowkitError


def chosen_device(name: str | None) -> torch.device:
    """By default a GPU, if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=device)
    except (AssertionError, RuntimeError) as error:
        raise GlowkitError(f"there is no device {name!r} here") from error
    return device


@contextmanager
def when_gpu_is_full(remedy: str) -> Iterator[None]:
    """Works as a decorator too."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise GlowkitError(f"the GPU ran out of memory: {remedy}") from error
