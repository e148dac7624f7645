"""Estimates the emission strength at which a picture was taken."""

import torch
from torch import Tensor, nn

from glowkit.models.config import StrengthConfig

STRENGTH_FILE = "strength.safetensors"


class StrengthEstimator(nn.Module):
    """Three fully connected layers on DINOv2's class token and the mean of its patches."""

    def __init__(self, config: StrengthConfig) -> None:
        super().__init__()
        self.config = config
        self.layers = nn.Sequential(
            nn.Linear(2 * config.dino_width, config.width),
            nn.GELU(),
            nn.Linear(config.width, config.width),
            nn.GELU(),
            nn.Linear(config.width, 1),
        )

    def forward(self, dino: Tensor) -> Tensor:
        """(count, token, channel) to (count,). Training starts from the middle of the range."""
        pooled = torch.cat([dino[:, 0], dino[:, 1:].mean(dim=1)], dim=-1)
        return self.layers(pooled)[:, 0].float() + (self.config.lowest + self.config.highest) / 2

    def estimate(self, dino: Tensor) -> Tensor:
        """Never outside the strengths that it was trained on."""
        return self(dino).clamp(self.config.lowest, self.config.highest)
