"""What a checkpoint records of each network. Free of torch, so that settings are checked first."""

import re
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from glowkit.core.settings import Settings
from glowkit.manifests.labels import LabelTable, Share

UNET_FILE, SEGMENTER_FILE = "unet.safetensors", "segmenter.safetensors"
PAINT = "tencent/Hunyuan3D-2.1"
DINO_OF_PAINT = "facebook/dinov2-giant"
ROTARY_HEAD_MULTIPLE = 16  # A head splits 3:3:2 between the axes, in pairs of channels.

# `--set` gives a list as text, such as "64,128" or "[64, 128]".
_listed = BeforeValidator(lambda it: re.findall(r"[^][(),\s]+", it) if isinstance(it, str) else it)
Resolution = Annotated[int, Field(ge=8, le=2048)]
DinoResolution = Annotated[int, Field(gt=0, le=1036, multiple_of=14)]


class Architecture(Settings):
    """The shape of both UNets. The defaults are Paint's."""

    widths: Annotated[tuple[PositiveInt, ...], _listed] = Field(
        (320, 640, 1280, 1280), min_length=1
    )
    attention_levels: Annotated[tuple[NonNegativeInt, ...], _listed] = (0, 1, 2)
    layers: PositiveInt = 2
    head_size: int = Field(64, gt=0, multiple_of=ROTARY_HEAD_MULTIPLE)
    norm_groups: PositiveInt = 32
    context_width: PositiveInt = 1024
    text_tokens: PositiveInt = 77
    tokens_per_dino_feature: PositiveInt = 4
    # The last layer gives the clean latent, and the velocity follows by formula. A small new
    # network would otherwise spend its training learning to pass the noise through.
    outputs_clean: bool = False
    copies_colours: bool = False  # The last layer also attends to the reference's own latents.

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if any(level >= len(self.widths) for level in self.attention_levels):
            raise ValueError("attention_levels must be indices into widths")
        if any(width % self.norm_groups for width in self.widths):
            raise ValueError("every width must be a multiple of norm_groups")
        if any(self.widths[level] % self.head_size for level in (*self.attention_levels, -1)):
            raise ValueError("every width with attention must be a multiple of head_size")
        if self.copies_colours and not self.outputs_clean:
            raise ValueError("copies_colours needs outputs_clean")
        return self


class Usage(Settings):
    """How a trained UNet is fed and sampled. The defaults are Paint's."""

    resolution: Resolution = 512
    dino_resolution: DinoResolution = 224
    sampling_steps: int = Field(15, ge=1, le=1000)
    guidance: float = Field(3.0, ge=0)


class UNetConfig(Settings):
    architecture: Architecture = Architecture()
    usage: Usage = Usage()
    latent_channels: PositiveInt = 4
    dino_width: PositiveInt = 1536
    is_from_paint: bool = False


class PatchAutoencoderConfig(Settings):
    patch_size: PositiveInt = 4
    latent_channels: PositiveInt = 16
    width: PositiveInt = 64
    layers: PositiveInt = 2


class StrengthConfig(Settings):
    dino_width: PositiveInt
    resolution: Resolution
    dino_resolution: DinoResolution
    width: PositiveInt
    lowest: float
    highest: float
    highlights: bool = False


class SegmenterShape(Settings):
    resolution: int = Field(1024, ge=32, le=2048, multiple_of=32)
    width: int = Field(512, gt=0, multiple_of=16)  # Of the UperNet head.
    # Not the paper's: layers that go from nearby pixels straight to the classes. On little data,
    # the head alone learns its assets by heart before it learns what colours mean.
    colour_path: bool = False


class SegmenterConfig(SegmenterShape):
    sam_width: PositiveInt
    labels: LabelTable
    # A prototype's vote is `trust` parts the network's, and for the rest its share in `prior`.
    trust: Share = 1.0
    prior: tuple[Share, ...] = ()
