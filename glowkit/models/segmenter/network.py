"""MaterialSeg3D's network: SAM's image encoder under a UperNet head."""

from copy import deepcopy
from pathlib import Path
from typing import Annotated, Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from transformers import SamVisionConfig, SamVisionModel, UperNetConfig
from transformers.models.upernet.modeling_upernet import UperNetConvModule, UperNetHead

from glowkit.core.errors import GlowkitError
from glowkit.models.checkpoints import load_pretrained
from glowkit.models.config import SegmenterConfig
from glowkit.models.preprocessing import standardised

_NORM_GROUPS = 8


class SegmenterHead(nn.Module):
    def __init__(self, config: SegmenterConfig) -> None:
        super().__init__()
        self.config = config
        inner, width = config.sam_width, config.width
        # A ViT has one scale. These layers make four from it, as in ViTDet.
        self.scales = nn.ModuleList(
            [
                nn.ConvTranspose2d(inner, width, 4, stride=4),
                nn.ConvTranspose2d(inner, width, 2, stride=2),
                nn.Conv2d(inner, width, 1),
                nn.Conv2d(inner, width, 2, stride=2),
            ]
        )
        self.norms = nn.ModuleList(nn.LayerNorm(inner) for _ in self.scales)
        outputs = len(config.labels.classes) + 1
        upernet = UperNetConfig(hidden_size=width, num_labels=outputs)
        self.upernet = UperNetHead(upernet, [width] * len(self.scales))
        for module in list(self.upernet.modules()):
            if isinstance(module, UperNetConvModule):
                # Batch norm would tie the result to how a batch is shared between devices.
                module.add_module("batch_norm", nn.GroupNorm(_NORM_GROUPS, width))
        self.colour_path = _colour_path(outputs) if config.colour_path else None

    def forward(self, tokens: list[Tensor], pixels: Tensor) -> Tensor:
        """`tokens` are four (count, row, column, sam_width) grids, from shallow to deep."""
        levels = zip(self.scales, self.norms, tokens, strict=True)
        logits = self.upernet([scale(norm(grid).movedim(3, 1)) for scale, norm, grid in levels])
        if self.colour_path:
            return logits + interpolate(self.colour_path(pixels), logits.shape[2:], mode="bilinear")
        return logits


class SegmenterNetwork(nn.Module):
    def __init__(self, sam: Any, head: SegmenterHead) -> None:
        super().__init__()
        self.sam, self.head, self.config = sam, head, head.config

    def forward(
        self, pictures: Annotated[Tensor, "image 3 s s"], side: int
    ) -> Annotated[Tensor, "image 1+classes side side"]:
        """Returns logits for pictures in [0, 1]. Class 0 is the background."""
        pixels = standardised(pictures)
        states = self.sam(pixels, output_hidden_states=True).hidden_states
        blocks = len(states) - 1
        logits = self.head([states[blocks * quarter // 4] for quarter in (1, 2, 3, 4)], pixels)
        return interpolate(logits.float(), side, mode="bilinear")


def load_sam(name_or_folder: str | Path) -> Any:
    options = {"use_safetensors": True, "dtype": torch.float32}
    return load_pretrained(SamVisionModel, name_or_folder, "SAM", **options)


def untrained_sam() -> Any:
    """A miniature with random weights, which needs no download."""
    config = SamVisionConfig(
        hidden_size=32,
        output_channels=8,
        num_hidden_layers=4,
        num_attention_heads=2,
        global_attn_indexes=[1, 3],
        patch_size=8,
        image_size=64,
        initializer_range=0.02,
    )
    return SamVisionModel(config)


def resized_sam(sam: Any, resolution: int, blocks: int | None) -> Any:
    """Keeps SAM's first `blocks`, and fits its position embeddings to `resolution`."""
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
    weights = {
        name: _resized_embedding(old[name], new.shape) for name, new in resized.state_dict().items()
    }
    resized.load_state_dict(weights, assign=True)
    return resized


def _colour_path(outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(3, 32, 4, stride=2, padding=1),
        nn.GELU(),
        nn.Conv2d(32, 64, 4, stride=2, padding=1),
        nn.GELU(),
        nn.Conv2d(64, 64, 1),
        nn.GELU(),
        nn.Conv2d(64, outputs, 1),
    )


def _resized_embedding(table: Tensor, shape: torch.Size) -> Tensor:
    if table.shape == shape:
        return table
    if table.ndim == 4:  # Absolute positions, as (1, row, column, width).
        places = interpolate(table.movedim(3, 1), shape[1:3], mode="bicubic", antialias=True)
        return places.movedim(1, 3).contiguous()
    # Relative positions, as (offset, width). Cropping around offset 0 keeps near offsets exact.
    return table[(torch.arange(shape[0]) + (len(table) - shape[0]) // 2).clamp(0, len(table) - 1)]
