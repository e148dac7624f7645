"""Segment Anything's image encoder, at any resolution and depth."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import interpolate
from transformers import SamVisionConfig, SamVisionModel

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.models.pretrained import fetching, quietly

SAM_FOLDER = "sam"


def load_sam(name_or_folder: str | Path) -> Any:
    with fetching(name_or_folder), quietly():
        sam, report = SamVisionModel.from_pretrained(
            name_or_folder, output_loading_info=True, use_safetensors=True, dtype=torch.float32
        )
        if report["missing_keys"]:  # They would be left random.
            raise ValueError("it is not a SAM model")
    return sam


def untrained_sam() -> Any:
    """A miniature with random weights, which needs no download."""
    shape: dict[str, Any] = {
        "hidden_size": 32,
        "output_channels": 8,
        "num_hidden_layers": 4,
        "num_attention_heads": 2,
        "global_attn_indexes": [1, 3],
        "patch_size": 8,
        "image_size": 64,
        "initializer_range": 0.02,
    }
    return SamVisionModel(SamVisionConfig(**shape))


def save_sam(sam: Any, weights: dict[str, Tensor], folder: Path) -> None:
    """In transformers' own format, which its later versions convert if they rename anything."""
    with files.staged(folder / SAM_FOLDER) as partial, quietly():
        sam.save_pretrained(partial, state_dict=weights)


def resized_sam(sam: Any, resolution: int, blocks: int | None) -> Any:
    """Its first `blocks`, with position tables for pictures of this size."""
    config = deepcopy(sam.config)
    if blocks and blocks > config.num_hidden_layers:
        raise GlowkitError(f"blocks is {blocks}, but this SAM has {config.num_hidden_layers}")
    grid = resolution // config.patch_size
    config.image_size, config.num_hidden_layers = resolution, blocks or config.num_hidden_layers
    # A larger window would be mostly padding.
    config.window_size = min(config.window_size, grid)
    with torch.device("meta"):
        resized = SamVisionModel(config)
    old = sam.state_dict()
    weights = {name: _fitted(old[name], new.shape) for name, new in resized.state_dict().items()}
    resized.load_state_dict(weights, assign=True)
    return resized


def _fitted(table: Tensor, shape: torch.Size) -> Tensor:
    if table.shape == shape:
        return table
    if table.ndim == 4:  # (1, row, column, width), of places in the picture.
        places = interpolate(table.movedim(3, 1), shape[1:3], mode="bicubic", antialias=True)
        return places.movedim(1, 3).contiguous()
    # (offset, width), with offset 0 in the middle. Neighbours stay neighbours at any resolution.
    return table[(torch.arange(shape[0]) + (len(table) - shape[0]) // 2).clamp(0, len(table) - 1)]
