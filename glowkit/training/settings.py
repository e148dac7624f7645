"""The settings of `glowkit train`. This module imports no torch.

The defaults are the papers', or Paint's where EmissionGen's paper gives none.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from glowkit.core.settings import Settings
from glowkit.geometry.cameras import AXIS_VIEWS, VIEWS
from glowkit.manifests.mio_folder import Encoding
from glowkit.models.config import (
    DINO_OF_PAINT,
    PAINT,
    Architecture,
    DinoResolution,
    PatchAutoencoderConfig,
    Resolution,
    SegmenterShape,
    Usage,
)

Probability = Annotated[float, Field(ge=0, le=1)]


class Optimisation(Settings):
    """The settings of the training loop. Subclasses change some defaults."""

    steps: PositiveInt = 50_000
    """The number of optimiser steps."""
    batch_size: PositiveInt = 8
    """The examples in one step, over all processes."""
    examples_at_once: PositiveInt = 1
    """The examples in one pass of one process. Gradients accumulate over the rest."""
    learning_rate: float = Field(5e-5, gt=0)
    """AdamW's peak learning rate."""
    warmup_steps: NonNegativeInt = 1000
    """The steps of linear warm-up at the start of each cycle."""
    cycle_steps: PositiveInt | None = 10_000
    """The steps in each cosine cycle. Empty makes the whole run one cycle."""
    weight_decay: NonNegativeFloat = 0.01
    """AdamW's weight decay."""
    max_gradient_norm: float = Field(1.0, gt=0)
    """Gradients are clipped to this norm."""
    checkpoint_every: PositiveInt = 1000
    """The steps between checkpoints."""
    validate_every: PositiveInt = 1000
    """The steps between validations."""


class References(Settings):
    disentangle: bool = True
    """Varies the emission strength of references. False, the paper's ablation, keeps it at 1."""
    between_strengths: bool = True
    """Draws any valid strength. False draws only the strengths that curation judged."""
    augment: Probability = 0.5
    """The chance of a warp, and the chance of bloom."""
    backgrounds: bool = True
    """Varies the background. False always uses the grey that inference puts cut-outs on."""
    paired: bool = True
    """Gives an example two references. False halves the cost and drops the consistency loss."""

    @property
    def count(self) -> int:
        return 1 + self.paired


class Loss(Settings):
    dice_weight: NonNegativeFloat = 0.1
    """The weight of the Dice loss on where the emission glows. 0 is the paper's ablation."""
    dice_steepness: float = Field(50.0, gt=0)
    """The steepness of the Dice loss's sigmoid. At 50, black becomes 0.007."""
    consistency_weight: Probability = 0.15
    """The weight of the difference between the two references' predictions."""
    timestep_shift: float = Field(1.0, gt=0, le=100)
    """Above 1, noisy timesteps are drawn more often."""


class Machine(Settings):
    """How the work is done. A resumed run may change these."""

    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """The precision of the arithmetic. auto is bf16 on a GPU that has it, and else fp32."""
    workers: NonNegativeInt = 4
    """The loader processes of each training process."""
    gradient_checkpointing: bool = True
    """Recomputes activations to save memory. False is faster, where it fits."""
    parallel: Literal["ddp", "fsdp"] = "ddp"
    """How several processes share the work. fsdp shards the network and its optimiser."""


class DataChoice(Machine):
    seed: NonNegativeInt = 0
    """The seed of new weights and of every example."""
    split: Literal["train", "all"] = "train"
    """The assets to train on. all includes the held-out ones."""
    resolution: Resolution = 512
    """The side of each view, in pixels."""


class ReferenceInputs(DataChoice):
    """The settings that the UNet's and the strength estimator's training share."""

    dino: str | None = DINO_OF_PAINT
    """The name or folder of DINOv2. Empty is a miniature with random weights."""
    references: References = References()
    """How reference pictures are drawn."""


class AutoencoderFit(Optimisation, PatchAutoencoderConfig):
    pretrained: str | None = "stabilityai/sd-vae-ft-mse"
    """The name or folder of a VAE. Empty fits a small autoencoder to the dataset."""
    steps: PositiveInt = 2000
    batch_size: PositiveInt = 2
    examples_at_once: PositiveInt = 2
    learning_rate: float = Field(3e-3, gt=0)
    warmup_steps: NonNegativeInt = 50
    cycle_steps: PositiveInt | None = None


class StrengthFit(Optimisation):
    width: PositiveInt = 512
    """The channels of the estimator's hidden layers."""
    dino_resolution: DinoResolution = 224
    """The side of the picture that DINOv2 reads, in pixels."""
    highlights: bool = False
    """The estimator also reads the brightest pixels. The paper's does not."""
    steps: PositiveInt = 10_000
    batch_size: PositiveInt = 64
    examples_at_once: PositiveInt = 16
    learning_rate: float = Field(1e-3, gt=0)
    warmup_steps: NonNegativeInt = 50
    cycle_steps: PositiveInt | None = None


class StrengthSettings(ReferenceInputs, StrengthFit):
    """The settings of `glowkit train strength`."""


class EmissionSettings(ReferenceInputs, Optimisation, Usage):
    """The settings of `glowkit train emission`."""

    start_from: str | None = PAINT
    """Paint or a glowkit checkpoint, whose UNet and autoencoder are used. Empty makes new ones."""
    views: PositiveInt = 6
    """The views in one example."""
    target_views: Literal["axes", "all"] = "axes"
    """Whether an example's views are drawn from the six axis views or from all ten."""
    recolour: bool = False
    """Permutes each example's colour channels, so that colours cannot be learnt from shapes."""
    compile: bool = False
    """Compiles the generator and the decoder. It takes minutes, and suits a long run on a GPU."""
    network: Architecture = Architecture()
    """The shape of a new UNet."""
    loss: Loss = Loss()
    """The terms of the loss."""
    autoencoder: AutoencoderFit = AutoencoderFit()
    """The autoencoder of a new UNet."""
    strength: StrengthFit = StrengthFit()
    """The strength estimator, which is fitted after the UNet."""

    @property
    def usage(self) -> Usage:
        return Usage(**self.model_dump(include=set(Usage.model_fields)))

    @property
    def target_view_names(self) -> list[str]:
        return list(AXIS_VIEWS if self.target_views == "axes" else VIEWS)

    @model_validator(mode="after")
    def _views_exist(self) -> Self:
        if self.views > len(self.target_view_names):
            raise ValueError(f"views is more than target_views={self.target_views} holds")
        return self

    def for_strength(self) -> StrengthSettings:
        shared = self.model_dump(include=set(ReferenceInputs.model_fields))
        return StrengthSettings(**shared, **self.strength.model_dump())


class SegmenterSettings(SegmenterShape, DataChoice, Optimisation):
    """The settings of `glowkit train materials`."""

    start_from: str | None = "facebook/sam-vit-base"
    """SAM, or a segmenter's checkpoint. Empty is a miniature with random weights."""
    blocks: int | None = Field(None, ge=4)
    """How many of SAM's blocks are kept, from the first. Empty keeps all."""
    freeze_sam: bool = False
    """Trains only the head."""
    steps: PositiveInt = 80_000
    learning_rate: float = Field(6e-5, gt=0)
    warmup_steps: NonNegativeInt = 1500
    cycle_steps: PositiveInt | None = None
    # The paper gives no values for the settings below.
    balance: Probability = 0.5
    """The chance of drawing a class first, and then a picture that shows it."""
    augment: Probability = 0.8
    """The chance of a flip, a rotation, a zoom and a change of colour."""
    prototypes: int = Field(12, ge=2, le=64)
    """The number of classes that are fitted to a curated dataset."""
    mio_encoding: Encoding | None = None
    """The encoding of a MIO folder's labels. Empty infers it from the labels."""
