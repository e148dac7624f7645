"""Where a trained network runs."""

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
