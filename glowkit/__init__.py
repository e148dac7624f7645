"""Materials that glow: curate emissive 3D assets into training data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from glowkit.errors import GlowkitError

if TYPE_CHECKING:
    from glowkit.manifests.dataset import open_dataset
    from glowkit.pipeline.run import curate
    from glowkit.samples import write_samples

__version__ = "0.1.0"
__all__ = ["GlowkitError", "curate", "open_dataset", "write_samples"]

# Loaded on first use, so that reading a dataset never imports Ray and `--help` stays quick.
_HOMES = {
    "curate": "glowkit.pipeline.run",
    "open_dataset": "glowkit.manifests.dataset",
    "write_samples": "glowkit.samples",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'glowkit' has no attribute {name!r}")
    try:
        return getattr(import_module(_HOMES[name]), name)
    except ModuleNotFoundError as error:
        raise GlowkitError(
            f"{name} needs {error.name}: install glowkit with its `curate` extra, on Python 3.11"
        ) from error
