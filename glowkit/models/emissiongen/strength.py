"""Estimates the emission strength at which a picture was taken."""

from typing import Annotated

import torch
from torch import Tensor, nn

from glowkit.models.config import StrengthConfig

_HIGHLIGHT_SHARE = 1 / 64  # The share of a picture's pixels that count as highlights.
_HIGHLIGHT_WIDTH = 32
_BACKDROP_WHITE = 0.995  # Only a backdrop is this bright. Tone mapping keeps a glow below it.
# At full weight, DINOv2's many features would outweigh the highlights and memorise assets.
_DINO_WEIGHT = 0.1


class StrengthEstimator(nn.Module):
    """Three fully connected layers on DINOv2's class token and the mean of its patches."""

    def __init__(self, config: StrengthConfig) -> None:
        super().__init__()
        self.config = config
        self.layers = nn.Sequential(
            nn.Linear(2 * (config.dino_width + config.highlights * _HIGHLIGHT_WIDTH), config.width),
            nn.GELU(),
            nn.Linear(config.width, config.width),
            nn.GELU(),
            nn.Linear(config.width, 1),
        )
        if config.highlights:
            self.highlights = nn.Sequential(
                nn.Linear(6, _HIGHLIGHT_WIDTH),
                nn.GELU(),
                nn.Linear(_HIGHLIGHT_WIDTH, _HIGHLIGHT_WIDTH),
            )

    def forward(
        self,
        dino: Annotated[Tensor, "image token channel"],
        images: Annotated[Tensor, "image 3 s s"],
    ) -> Annotated[Tensor, "image"]:
        """The layers give an offset from the middle of the range, so training starts there."""
        pooled = torch.cat([dino[:, 0], dino[:, 1:].mean(dim=1)], dim=-1)
        if self.config.highlights:
            pixels = self.highlights(_brightest_pixels(images))
            pooled = torch.cat([_DINO_WEIGHT * pooled, pixels.amax(1), pixels.mean(1)], dim=-1)
        return self.layers(pooled)[:, 0].float() + (self.config.lowest + self.config.highest) / 2

    def estimate(self, dino: Tensor, images: Tensor) -> Tensor:
        """The prediction, clamped to the strengths that the network was trained on."""
        return self(dino, images).clamp(self.config.lowest, self.config.highest)


def _brightest_pixels(images: Tensor) -> Annotated[Tensor, "image pixel 6"]:
    """Sorting the channels removes hue. The logarithm undoes tone mapping's squeeze near white."""
    levels = images.flatten(2).mT.sort(dim=2).values
    brightness = levels[..., 2] * (levels[..., 2] < _BACKDROP_WHITE)
    chosen = brightness.topk(round(_HIGHLIGHT_SHARE * brightness.shape[1])).indices
    levels = levels.take_along_dim(chosen[..., None], dim=1).clamp(max=1)
    return torch.cat([4 * levels - 2, -(1.002 - levels).log() - 2], dim=2)
