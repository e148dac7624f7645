"""Materials that glow: curate emissive 3D assets, train on them, and texture meshes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# `glowkit.report` is a function. Python binds a subpackage's name when it is first imported, so
# that is done here, and undone below.
from glowkit import report as _report_package  # noqa: F401
from glowkit.core.errors import GlowkitError

if TYPE_CHECKING:
    from glowkit.evaluation.cases import write_test_set
    from glowkit.evaluation.run import evaluate
    from glowkit.evaluation.study import study
    from glowkit.inference.materials.material_pipeline import MaterialPipeline, materials
    from glowkit.inference.texturing.texture_pipeline import TexturePipeline, texture
    from glowkit.manifests.export.images import export
    from glowkit.manifests.reader import open_dataset
    from glowkit.pipeline.run import curate
    from glowkit.report.publish import report
    from glowkit.samples import write_samples
    from glowkit.training.run import train

__version__ = "0.1.0"
__all__ = [
    "GlowkitError",
    "MaterialPipeline",
    "TexturePipeline",
    "curate",
    "evaluate",
    "export",
    "materials",
    "open_dataset",
    "report",
    "study",
    "texture",
    "train",
    "write_samples",
    "write_test_set",
]

CURATE_EXTRA = "glowkit with its `curate` extra, on Python 3.11"
_BASE, _MODEL = "glowkit again", "glowkit with its `model` extra"
# Loaded on first use, so that reading a dataset never imports Ray and `--help` stays quick.
_HOMES = {
    "MaterialPipeline": ("glowkit.inference.materials.material_pipeline", _MODEL),
    "TexturePipeline": ("glowkit.inference.texturing.texture_pipeline", _MODEL),
    "curate": ("glowkit.pipeline.run", CURATE_EXTRA),
    "evaluate": ("glowkit.evaluation.run", _MODEL),
    "export": ("glowkit.manifests.export.images", _BASE),
    "materials": ("glowkit.inference.materials.material_pipeline", _MODEL),
    "open_dataset": ("glowkit.manifests.reader", _BASE),
    "report": ("glowkit.report.publish", _BASE),
    "study": ("glowkit.evaluation.study", _MODEL),
    "texture": ("glowkit.inference.texturing.texture_pipeline", _MODEL),
    "train": ("glowkit.training.run", _MODEL),
    "write_samples": ("glowkit.samples", _BASE),
    "write_test_set": ("glowkit.evaluation.cases", _BASE),
}
del globals()["report"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'glowkit' has no attribute {name!r}")
    module, remedy = _HOMES[name]
    try:
        return getattr(import_module(module), name)
    except ModuleNotFoundError as error:
        raise GlowkitError(f"{name} needs {error.name}: install {remedy}") from error
