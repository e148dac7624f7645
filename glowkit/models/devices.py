"""Chooses the device that a network runs on, and reports a full GPU in one line."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from glowkit.core.errors import GlowkitError


def chosen_device(name: str | None) -> torch.device:
    """The named device. The default is a GPU if there is one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=device)
    except (AssertionError, RuntimeError) as error:
        raise GlowkitError(f"there is no device {name!r} here") from error
    return device


@contextmanager
def when_gpu_is_full(remedy: str = "free some of it, or use --device cpu") -> Iterator[None]:
    """Replaces torch's long out-of-memory report. It also works as a decorator."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise GlowkitError(f"the GPU ran out of memory: {remedy}") from error
