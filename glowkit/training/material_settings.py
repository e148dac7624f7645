"""What can be set for `glowkit train materials`. Defaults are the MaterialSeg3D paper's."""

from pydantic import Field, NonNegativeInt, PositiveInt

from glowkit.manifests.mio_folder import Encoding
from glowkit.models.config import SegmenterShape
from glowkit.training.settings import DataChoice, Optimisation, Probability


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
