"""The files of a checkpoint and the config of each network. This module imports no torch."""

import re
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from glowkit.core.settings import Settings
from glowkit.manifests.labels import LabelTable, Share

UNET_FILE, STRENGTH_FILE = "unet.safetensors", "strength.safetensors"
PATCH_AUTOENCODER_FILE, SEGMENTER_FILE = "autoencoder.safetensors", "segmenter.safetensors"
VAE_FOLDER, DINO_FOLDER, SAM_FOLDER = "vae", "dino", "sam"
PAINT = "tencent/Hunyuan3D-2.1"
DINO_OF_PAINT = "facebook/dinov2-giant"

# `--set` gives a list as text, such as "64,128" or "[64, 128]".
_listed = BeforeValidator(lambda it: re.findall(r"[^][(),\s]+", it) if isinstance(it, str) else it)
Widths = Annotated[tuple[PositiveInt, ...], _listed, Field(min_length=1)]
Resolution = Annotated[int, Field(ge=8, le=2048)]
DinoResolution = Annotated[int, Field(gt=0, le=1036, multiple_of=14)]


class Architecture(Settings):
    """The shape of both branches of the UNet. The defaults are Paint's."""

    widths: Widths = (320, 640, 1280, 1280)
    """The channels of each level, from the finest to the coarsest."""
    attention_levels: Annotated[tuple[NonNegativeInt, ...], _listed] = (0, 1, 2)
    """The levels that have transformer blocks, as indices into widths."""
    layers: PositiveInt = 2
    """The layers in each level."""
    # RoPE splits a head 3:3:2 between the axes, in pairs of channels.
    head_size: int = Field(64, gt=0, multiple_of=16)
    """The channels of an attention head."""
    norm_groups: PositiveInt = 32
    """The groups of each group norm."""
    context_width: PositiveInt = 1024
    """The channels of the learned tokens and of the projected DINOv2 tokens."""
    text_tokens: PositiveInt = 77
    """The learned tokens that stand in for each material's text prompt."""
    tokens_per_dino_feature: PositiveInt = 4
    """The tokens that each DINOv2 feature is projected to."""
    # A small new network would otherwise spend its training learning to pass the noise through.
    outputs_clean: bool = False
    """The last layer predicts the clean latent, and the velocity is computed from it."""
    copies_colours: bool = False
    """The last layer also attends to the reference's latents. It needs outputs_clean."""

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
    """The side of each view, in pixels."""
    dino_resolution: DinoResolution = 224
    """The side of the picture that DINOv2 reads, in pixels."""
    sampling_steps: int = Field(15, ge=1, le=1000)
    """The checkpoint's default number of sampling steps."""
    guidance: float = Field(3.0, ge=0)
    """The checkpoint's default scale of classifier-free guidance."""


class UNetConfig(Settings):
    architecture: Architecture = Architecture()
    usage: Usage = Usage()
    latent_channels: PositiveInt = 4
    dino_width: PositiveInt = 1536
    is_from_paint: bool = False


class PatchAutoencoderConfig(Settings):
    patch_size: PositiveInt = 4
    """The side of the patch that one latent covers, in pixels."""
    latent_channels: PositiveInt = 16
    """The channels of a latent."""
    width: PositiveInt = 64
    """The channels of the hidden layers."""
    layers: PositiveInt = 2
    """The residual blocks of the encoder, and of the decoder."""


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
    """The side of the picture that SAM reads, in pixels."""
    width: int = Field(512, gt=0, multiple_of=16)
    """The channels of the UperNet head."""
    # On little data, the head alone memorises its assets before it learns what colours mean.
    colour_path: bool = False
    """Adds small layers from nearby pixels straight to the classes. The paper has none."""


class SegmenterConfig(SegmenterShape):
    sam_width: PositiveInt
    labels: LabelTable
    # A prototype's vote is trust * the network's probability + (1 - trust) * its prior.
    trust: Share = 1.0
    prior: tuple[Share, ...] = ()
