"""Materials that glow: curate emissive 3D assets, train on them, and texture meshes."""

import ast
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

from glowkit.core.errors import GlowkitError as GlowkitError

__version__ = "0.2.0"

CURATE_EXTRA = "glowkit with its `curate` extra, on Python 3.11"
_MODEL_EXTRA = "glowkit with its `model` extra"

# This block is the list of public names. Editors and type checkers read it as written. At run time
# each name is imported on first use, so that reading a dataset never imports Ray or torch.
if TYPE_CHECKING:
    from glowkit.core.limits import Limits as Limits
    from glowkit.core.limits import MeshLimits as MeshLimits
    from glowkit.core.settings import Settings as Settings
    from glowkit.curation_stages.coarse import CoarseSettings as CoarseSettings
    from glowkit.curation_stages.luminous import LuminousSettings as LuminousSettings
    from glowkit.curation_stages.render import RenderSettings as RenderSettings
    from glowkit.curation_stages.screen import ScreenSettings as ScreenSettings
    from glowkit.curation_stages.stage import Check as Check
    from glowkit.curation_stages.stage import Rejection as Rejection
    from glowkit.curation_stages.stage import Resources as Resources
    from glowkit.curation_stages.stage import Stage as Stage
    from glowkit.curation_stages.standard import WorkerSettings as WorkerSettings
    from glowkit.evaluation.cases import write_test_set as write_test_set
    from glowkit.evaluation.results import Evaluation as Evaluation
    from glowkit.evaluation.run import evaluate as evaluate
    from glowkit.evaluation.settings import CaseSettings as CaseSettings
    from glowkit.evaluation.settings import EvaluationSettings as EvaluationSettings
    from glowkit.evaluation.settings import Networks as Networks
    from glowkit.evaluation.settings import Relighting as Relighting
    from glowkit.evaluation.settings import StudySettings as StudySettings
    from glowkit.evaluation.study import study as study
    from glowkit.geometry.cameras import Camera as Camera
    from glowkit.geometry.lights import Lights as Lights
    from glowkit.geometry.mesh import Mesh as Mesh
    from glowkit.inference.materials.material_pipeline import MaterialPipeline as MaterialPipeline
    from glowkit.inference.materials.material_pipeline import materials as materials
    from glowkit.inference.materials.segmented import Segmented as Segmented
    from glowkit.inference.settings import MaterialSettings as MaterialSettings
    from glowkit.inference.settings import TextureSettings as TextureSettings
    from glowkit.inference.settings import VotingSettings as VotingSettings
    from glowkit.inference.texturing.texture_pipeline import TextureJob as TextureJob
    from glowkit.inference.texturing.texture_pipeline import TexturePipeline as TexturePipeline
    from glowkit.inference.texturing.texture_pipeline import texture as texture
    from glowkit.inference.texturing.textured import Textured as Textured
    from glowkit.manifests.export.images import export as export
    from glowkit.manifests.reader import Asset as Asset
    from glowkit.manifests.reader import Dataset as Dataset
    from glowkit.manifests.reader import open_dataset as open_dataset
    from glowkit.manifests.torch_dataset import TorchDataset as TorchDataset
    from glowkit.manifests.view import View as View
    from glowkit.models.config import Architecture as Architecture
    from glowkit.pipeline.run import curate as curate
    from glowkit.pipeline.settings import CurationSettings as CurationSettings
    from glowkit.pipeline.settings import DownloadSettings as DownloadSettings
    from glowkit.pipeline.settings import SplitSettings as SplitSettings
    from glowkit.report.publish import report as report
    from glowkit.samples.generate import Sample as Sample
    from glowkit.samples.generate import write_samples as write_samples
    from glowkit.training.run import train as train
    from glowkit.training.settings import AutoencoderFit as AutoencoderFit
    from glowkit.training.settings import EmissionSettings as EmissionSettings
    from glowkit.training.settings import Loss as Loss
    from glowkit.training.settings import References as References
    from glowkit.training.settings import SegmenterSettings as SegmenterSettings
    from glowkit.training.settings import StrengthFit as StrengthFit
    from glowkit.training.settings import StrengthSettings as StrengthSettings


class _NotInstalled:
    """Stands for a public name whose extra is missing. Listing it is harmless; using it raises."""

    def __init__(self, message: str) -> None:
        self._message = message

    def __repr__(self) -> str:
        return f"<{self._message}>"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise GlowkitError(self._message)

    __mro_entries__ = __call__  # Python calls this to make a subclass.

    def __getattr__(self, name: str) -> NoReturn:
        # Introspection probes for private names, and expects AttributeError.
        raise AttributeError(name) if name.startswith("_") else GlowkitError(self._message)


def _public_modules() -> dict[str, str]:
    """The module of each name that the TYPE_CHECKING block above imports."""
    tree = ast.parse(globals()["__loader__"].get_source(__name__))
    block = next(node for node in tree.body if isinstance(node, ast.If))
    imports = (node for node in block.body if isinstance(node, ast.ImportFrom))
    return {alias.name: str(node.module) for node in imports for alias in node.names}


def _load(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'glowkit' has no attribute {name!r}")
    try:
        return getattr(import_module(_MODULES[name]), name)
    except ModuleNotFoundError as error:
        curates = _MODULES[name].startswith(("glowkit.pipeline", "glowkit.curation_stages"))
        extra = CURATE_EXTRA if curates else _MODEL_EXTRA
        return _NotInstalled(f"{name} needs {error.name}: install {extra}")


_MODULES = _public_modules()

# Type checkers must not see this part, or they would accept any misspelt name.
if not TYPE_CHECKING:
    __all__ = sorted(["GlowkitError", *_MODULES])
    __getattr__ = _load

    def __dir__() -> list[str]:
        return [*__all__, *(name for name in globals() if name.startswith("__"))]

    # `glowkit.report` is a function and also a subpackage. Python binds the subpackage's name only
    # when it is first imported, so importing it here and unbinding it lets the function win.
    import_module("glowkit.report")
    del report
