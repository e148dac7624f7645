"""What can be set for training. Defaults are the paper's, or Paint's where the paper is silent."""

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
    steps: PositiveInt = 50_000
    batch_size: PositiveInt = 8  # Examples in a step, over all processes.
    examples_at_once: PositiveInt = 1  # In one process. Gradients accumulate over the rest.
    learning_rate: float = Field(5e-5, gt=0)
    warmup_steps: NonNegativeInt = 1000
    cycle_steps: PositiveInt | None = 10_000  # None: one cycle, as long as the run.
    weight_decay: NonNegativeFloat = 0.01
    max_gradient_norm: float = Field(1.0, gt=0)
    checkpoint_every: PositiveInt = 1000
    validate_every: PositiveInt = 1000


class References(Settings):
    disentangle: bool = True  # False is the paper's ablation: every reference at strength 1.
    between_strengths: bool = True  # False: only the strengths that curation judged.
    augment: Probability = 0.5  # Of bloom and a warp.
    backgrounds: bool = True  # False: always the grey that cut-outs are put on in use.
    paired: bool = True  # False: one reference an example, at half the cost, and no consistency.

    @property
    def count(self) -> int:
        return 1 + self.paired


class Loss(Settings):
    dice_weight: NonNegativeFloat = 0.1  # 0 is the paper's ablation.
    dice_steepness: float = Field(50.0, gt=0)  # Ours: black becomes 0.007.
    consistency_weight: Probability = 0.15
    timestep_shift: float = Field(1.0, gt=0, le=100)  # Above 1, noisy timesteps come more often.


class Machine(Settings):
    """How the work is done, which a resumed run is free to change."""

    precision: Literal["auto", "bf16", "fp32"] = "auto"  # auto: bf16 on a GPU that has it.
    workers: NonNegativeInt = 4  # Loader processes, for each training process.
    gradient_checkpointing: bool = True
    parallel: Literal["ddp", "fsdp"] = "ddp"


class DataChoice(Machine):
    seed: NonNegativeInt = 0
    split: Literal["train", "all"] = "train"
    resolution: Resolution = 512


class Run(DataChoice):
    dino: str | None = DINO_OF_PAINT  # None: a miniature with random weights.
    references: References = References()


class AutoencoderFit(Optimisation, PatchAutoencoderConfig):
    pretrained: str | None = "stabilityai/sd-vae-ft-mse"  # None: fit one to the dataset.
    steps: PositiveInt = 2000
    batch_size: PositiveInt = 2
    examples_at_once: PositiveInt = 2
    learning_rate: float = Field(3e-3, gt=0)
    warmup_steps: NonNegativeInt = 50
    cycle_steps: PositiveInt | None = None


class StrengthFit(Optimisation):
    width: PositiveInt = 512
    dino_resolution: DinoResolution = 224
    # Ours: the levels of the brightest pixels too, which DINOv2 was trained to disregard.
    highlights: bool = False
    steps: PositiveInt = 10_000
    batch_size: PositiveInt = 64
    examples_at_once: PositiveInt = 16
    learning_rate: float = Field(1e-3, gt=0)
    warmup_steps: NonNegativeInt = 50
    cycle_steps: PositiveInt | None = None


class StrengthSettings(Run, StrengthFit):
    """Of `glowkit train strength`."""


class EmissionSettings(Run, Optimisation, Usage):
    """Of `glowkit train emission`."""

    # Paint, or a glowkit checkpoint. It decides the network and the autoencoder.
    start_from: str | None = PAINT
    views: PositiveInt = 6  # In one example.
    target_views: Literal["axes", "all"] = "axes"  # That they are drawn from.
    # Ours: swaps the colour channels of references and targets alike, so that an asset's colours
    # must be read from the picture, and cannot be learnt from its shape.
    recolour: bool = False
    compile: bool = False  # Takes minutes, which a long run on a GPU wins back.
    network: Architecture = Architecture()
    loss: Loss = Loss()
    autoencoder: AutoencoderFit = AutoencoderFit()
    strength: StrengthFit = StrengthFit()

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
        shared = self.model_dump(include=set(Run.model_fields))
        return StrengthSettings(**shared, **self.strength.model_dump())


class SegmenterSettings(SegmenterShape, DataChoice, Optimisation):
    # SAM, or a checkpoint of a segmenter. None: a miniature with random weights.
    start_from: str | None = "facebook/sam-vit-base"
    blocks: int | None = Field(None, ge=4)  # Of SAM, from the first. None: all.
    freeze_sam: bool = False
    steps: PositiveInt = 80_000
    learning_rate: float = Field(6e-5, gt=0)
    warmup_steps: NonNegativeInt = 1500
    cycle_steps: PositiveInt | None = None
    # Ours, from here on.
    balance: Probability = 0.5  # Of drawing a class first, and then a picture that shows it.
    augment: Probability = 0.8  # Of a flip, a turn, a zoom and a change of colour.
    prototypes: int = Field(12, ge=2, le=64)  # Classes, for a curated dataset.
    mio_encoding: Encoding | None = None  # None: told from the labels.
