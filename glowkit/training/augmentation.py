"""Makes references look like users' pictures. Targets and geometry are never augmented."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate
from torchvision.transforms.v2.functional import gaussian_blur, perspective

from glowkit.models.pictures import BLACK, GREY, WHITE, over

_BLOOM_SIDE = 32  # Bloom is smooth, so it is blurred at a low resolution.
_BLOOM_KNEE = 0.7


def random_background(resolution: int, random: np.random.Generator) -> Tensor | float:
    level = random.choice([GREY, BLACK, WHITE, np.nan], p=[0.4, 0.2, 0.2, 0.2])
    if not np.isnan(level):
        return float(level)
    side = random.integers(1, 5)
    return _enlarged(torch.from_numpy(random.random((3, side, side), np.float32)), resolution)


def augmented(
    cut_out: Tensor, background: Tensor | float, probability: float, random: np.random.Generator
) -> Tensor:
    """A premultiplied (4, side, side) picture, on `background`."""
    if random.random() < probability:
        cut_out = _warped(cut_out, random)
    image = over(cut_out, background)
    if random.random() < probability:
        image = 1 - (1 - image) * (1 - _bloom(cut_out[:3], random))
    return image.clamp(0, 1)


def _warped(image: Tensor, random: np.random.Generator) -> Tensor:
    """Turned by up to 30 degrees, scaled by 20%, moved by 10%, and seen in perspective."""
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2
    moved = corners * random.uniform(0.8, 1.2) * np.exp(1j * np.radians(random.uniform(-30, 30)))
    moved += random.uniform(-0.1, 0.1, 2) @ [1, 1j] + random.uniform(-0.08, 0.08, (4, 2)) @ [1, 1j]
    start, end = (
        ((np.column_stack([points.real, points.imag]) + 0.5) * image.shape[-1]).tolist()
        for points in (corners, moved)
    )
    return perspective(image, start, end)


def _bloom(colours: Tensor, random: np.random.Generator) -> Tensor:
    excess = ((colours.amax(dim=0) - _BLOOM_KNEE) / (1 - _BLOOM_KNEE)).clamp(min=0)
    bright = adaptive_avg_pool2d(colours * excess, _BLOOM_SIDE)
    halo = gaussian_blur(bright, [13, 13], [random.uniform(0.5, 2)] * 2)
    return _enlarged(halo * random.uniform(0.2, 1), colours.shape[-1])


def _enlarged(image: Tensor, side: int) -> Tensor:
    return interpolate(image[None], side, mode="bilinear")[0]
