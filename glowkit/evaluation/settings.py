"""The settings of `glowkit evaluate`, `glowkit test-set` and `glowkit study`."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from glowkit.core.settings import Settings
from glowkit.geometry.lights import LightName
from glowkit.manifests.mio_folder import Encoding

Split = Literal["test", "validation", "all"]


class CaseSettings(Settings):
    """The settings of `glowkit test-set`. With the dataset and the split, they fix the list."""

    count: PositiveInt = 500
    """The most assets to list. The default is the paper's."""
    seed: NonNegativeInt = 0
    """The seed that draws the assets and their references."""
    glare: bool = True
    """Add a dim and a bright reference for each asset, to measure glare leakage."""


class Networks(Settings):
    """The networks of the perceptual metrics."""

    lpips: str | None = "timm/vgg16.tv_in1k"
    """The Hub name or folder of torchvision's VGG-16, as safetensors. Empty leaves LPIPS out."""
    clip: str | None = "openai/clip-vit-base-patch32"
    """The Hub name or folder of CLIP. Empty leaves CLIP-I and CLIP-FID out."""
    inception: bool = True
    """Score FID, with the Inception network that torch-fidelity downloads."""


class Relighting(Settings):
    """The Blender renders that compare a segmenter's maps with the true ones."""

    light: LightName | None = "environment"
    """The kind of light. Empty leaves the relit scores out."""
    samples: int = Field(16, ge=1, le=16_384)
    """The number of Cycles samples for each pixel."""


class EvaluationSettings(CaseSettings):
    """The settings of `glowkit evaluate`."""

    networks: Networks = Networks()
    """The networks of the perceptual metrics."""
    relight: Relighting = Relighting()
    """The renders for a segmenter's relit scores."""
    mio_encoding: Encoding | None = None
    """The label encoding of a MIO folder. By default it is detected from the labels."""
    texture_size: int | None = Field(None, ge=64, le=8192)
    """The side of a checkpoint's maps. The default is 4 times the views', from 256 to 2048."""

    def texture_size_for(self, resolution: int) -> int:
        return self.texture_size or min(max(4 * resolution, 256), 2048)


class StudySettings(Settings):
    """The settings of `glowkit study`."""

    count: PositiveInt = 360
    """The number of samples to generate."""
    preset: Literal["tiny", "small"] = "small"
    """The training preset."""
    curation: dict[str, Any] = Field(default_factory=dict)
    """Changes to the settings of `glowkit curate`."""
    training: dict[str, Any] = Field(default_factory=dict)
    """Changes to the settings of `glowkit train emission`."""
    evaluation: EvaluationSettings = EvaluationSettings()
    """The settings of each evaluation."""
