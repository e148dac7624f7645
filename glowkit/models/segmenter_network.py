"""MaterialSeg3D's network: SAM's image encoder under a UperNet head."""

from typing import Any

from torch import Tensor, nn
from torch.nn.functional import interpolate
from transformers import UperNetConfig
from transformers.models.upernet.modeling_upernet import UperNetConvModule, UperNetHead

from glowkit.models.config import SegmenterConfig
from glowkit.models.pictures import standardised

_NORM_GROUPS = 8


class SegmenterHead(nn.Module):
    def __init__(self, config: SegmenterConfig) -> None:
        super().__init__()
        self.config = config
        inner, width = config.sam_width, config.width
        # A ViT has one scale. These make four of it, as in ViTDet.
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
        shape: dict[str, Any] = {"hidden_size": width, "num_labels": outputs}
        self.upernet = UperNetHead(UperNetConfig(**shape), [width] * len(self.scales))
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

    def forward(self, pictures: Tensor, side: int) -> Tensor:
        """(count, 3, resolution, resolution) in [0, 1] to (count, 1 + classes, side, side)."""
        pixels = standardised(pictures)
        states = self.sam(pixels, output_hidden_states=True).hidden_states
        blocks = len(states) - 1
        logits = self.head([states[blocks * quarter // 4] for quarter in (1, 2, 3, 4)], pixels)
        return interpolate(logits.float(), side, mode="bilinear")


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
