"""A short way from the reference's colours to the output, for networks trained from nothing.

Through the reference branch alone, a small network still paints in greys after ten thousand
examples. Here it copies colours from its first step, and has only to learn where from.
"""

import torch
from torch import Tensor, nn

from glowkit.models.attention import attend, split_heads

_HEADS, _WIDTH = 2, 64


class ColourCopier(nn.Module):
    def __init__(self, feature_width: int, channels: int) -> None:
        super().__init__()
        self.describe = nn.Sequential(
            nn.Conv2d(channels + 2, _WIDTH, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(_WIDTH, _WIDTH, 1),
            nn.SiLU(),
            nn.Conv2d(_WIDTH, _WIDTH, 1),
        )
        self.norm = nn.LayerNorm(_WIDTH)
        self.query = nn.Linear(feature_width, _WIDTH)
        self.key = nn.Linear(_WIDTH, _WIDTH)
        self.value = nn.Linear(_WIDTH, _HEADS * channels)
        self.correct = nn.Sequential(
            nn.Linear(2 * _HEADS * channels + feature_width, 2 * _WIDTH),
            nn.SiLU(),
            nn.Linear(2 * _WIDTH, channels),
        )

    def forward(self, features: Tensor, reference: Tensor) -> Tensor:
        """Latents for (batch, material, view, channel, height, width) generator features."""
        batch, channels, side, _ = reference.shape
        # An upright picture shows at its top what the mesh has at its top.
        steps = torch.linspace(-2, 2, side).to(reference)
        places = torch.stack(torch.meshgrid(steps, steps, indexing="ij")).expand(batch, -1, -1, -1)
        described = self.norm(self.describe(torch.cat([reference, places], dim=1)).flatten(2).mT)
        latents = reference.flatten(2).mT[:, None].expand(-1, _HEADS, -1, -1)
        values = torch.cat([latents, split_heads(self.value(described), channels)], dim=-1)

        features = features.movedim(3, -1)
        tokens = features.flatten(1, -2)
        queries = split_heads(self.query(tokens), _WIDTH // _HEADS)
        read = attend(queries, split_heads(self.key(described), _WIDTH // _HEADS), values)
        output = read[..., :channels] + self.correct(torch.cat([read, tokens], dim=-1))
        return output.unflatten(1, features.shape[1:-1]).movedim(-1, 3)
