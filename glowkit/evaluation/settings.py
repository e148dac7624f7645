"""The settings of `glowkit evaluate`, `glowkit test-set` and `glowkit study`."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from glowkit.core.settings import Settings
from glowkit.geometry.lights import LightName
from glowkit.manifests.mio_folder import Encoding

Split = Literal["test", "validation", "all"]


class CaseSettings(Settings):
    """With the dataset and the split, these fix the test list."""

    count: PositiveInt = 500  # the paper's
    seed: NonNegativeInt = 0
    glare: bool = True  # Two more references an asset: at its lowest strength, and its highest.


class Networks(Settings):
    """Of the perceptual metrics. One with no name is left out."""

    lpips: str | None = "timm/vgg16.tv_in1k"  # torchvision's VGG-16, as safetensors
    clip: str | None = "openai/clip-vit-base-patch32"
    inception: bool = True  # FID's own, from torch-fidelity, which has no name to give


class Relighting(Settings):
    light: LightName | None = "environment"  # None: no relit scores
    samples: int = Field(16, ge=1, le=16_384)


class EvaluationSettings(CaseSettings):
    networks: Networks = Networks()
    relight: Relighting = Relighting()  # for a segmenter
    mio_encoding: Encoding | None = None  # None: told from the labels
    # Of a checkpoint's maps. None: four times the side of the dataset's views, from 256 to 2048.
    texture_size: int | None = Field(None, ge=64, le=8192)

    def texture_size_for(self, resolution: int) -> int:
        return self.texture_size or min(max(4 * resolution, 256), 2048)


class StudySettings(Settings):
    count: PositiveInt = 360  # of generated samples
    preset: Literal["tiny", "small"] = "small"
    # Changes to the settings of `glowkit curate` and `glowkit train emission`.
    curation: dict[str, Any] = Field(default_factory=dict)
    training: dict[str, Any] = Field(default_factory=dict)
    evaluation: EvaluationSettings = EvaluationSettings()
