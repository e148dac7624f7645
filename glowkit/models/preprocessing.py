"""Prepares pictures and maps for the networks, in the same way for training and inference."""

from typing import Annotated

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from glowkit.core.arrays import Floats
from glowkit.core.errors import GlowkitError

BLACK, GREY, WHITE = 0.0, 127 / 255, 1.0
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_OBJECT_SHARE = 0.85  # The object then fits inside DINOv2's centre crop.
_FAINTEST_ALPHA = 0.1  # A share of the highest alpha, so that haze does not widen the frame.
_VOXELS_PER_TOKEN = 8


def channels_first(images: Floats) -> Tensor:
    return torch.from_numpy(np.array(images, np.float32)).movedim(-1, -3)


def channels_last(images: Tensor) -> Floats:
    return images.movedim(-3, -1).float().cpu().numpy()


def standardised(images: Tensor) -> Tensor:
    """Normalises by ImageNet's statistics, as DINOv2 and SAM expect."""
    mean, deviation = (images.new_tensor(rgb)[:, None, None] for rgb in (_MEAN, _DEVIATION))
    return (images - mean) / deviation


def resampled(image: Tensor, side: int) -> Tensor:
    """Resizes a square picture. Shrinking averages each pixel's area, as a render does."""
    return interpolate(image[None], side, mode="area" if image.shape[-1] > side else "bilinear")[0]


def framed(picture: Annotated[Floats, "h w 4"], resolution: int) -> Annotated[Tensor, "4 s s"]:
    """Fits a picture with straight alpha into a square, and premultiplies it.

    A cut-out is centred at one size. An opaque picture is kept whole, and padded with the colour
    of its border.
    """
    image = channels_first(picture)
    if not image[3].max() > 0:
        raise GlowkitError("the picture is wholly transparent")
    image[:3] *= image[3]
    visible = image[3] > _FAINTEST_ALPHA * image[3].max()
    if image[3].min() > 0.9:
        edges = [image[:, 0], image[:, -1], image[:, :, 0], image[:, :, -1]]
        share, padding = 1.0, torch.cat(edges, dim=1).median(dim=1).values[:, None, None]
    else:
        rows, columns = visible.any(dim=1).nonzero(), visible.any(dim=0).nonzero()
        image = image[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        share, padding = _OBJECT_SHARE, image.new_zeros(())
    scale = share * resolution / max(image.shape[1:])
    height, width = (max(round(side * scale), 1) for side in image.shape[1:])
    resized = interpolate(image[None], (height, width), mode="bilinear", antialias=True)[0]
    left, top = (resolution - width) // 2, (resolution - height) // 2
    margins = left, resolution - width - left, top, resolution - height - top
    return pad(resized - padding, margins) + padding


def over(premultiplied: Tensor, background: Tensor | float) -> Tensor:
    return premultiplied[:3] + (1 - premultiplied[3:]) * background


def geometry_image(colours: Tensor, coverage: Tensor) -> Tensor:
    """Blends a normal or position map onto white."""
    return colours * coverage + WHITE * (1 - coverage)


def material_image(colours: Tensor, coverage: Tensor, background: float) -> Tensor:
    """Puts a map on a background without blending, so that edges keep the surface's colour."""
    return torch.where(coverage > 0, colours, background)


def level_voxels(position: Tensor, coverage: Tensor, latent_side: int, levels: int) -> list[Tensor]:
    on_white = material_image(position, coverage, WHITE)
    return [voxel_indices(on_white, latent_side >> level) for level in range(levels)]


def voxel_indices(
    position: Annotated[Tensor, "... 3 h w"], grid: int
) -> Annotated[Tensor, "... grid*grid 3"]:
    """The voxel that each token shows, from position maps on white. RoPE uses it as a position.

    The arithmetic is in half precision, as Paint's is. In single precision a few indices differ.
    """
    cells = position.half().unflatten(-1, (grid, -1)).unflatten(-3, (grid, -1))
    on_object = (cells != 1).all(dim=-5, keepdim=True)
    count = on_object.sum(dim=(-3, -1))
    # With no dtype, a GPU's autocast would sum in single precision.
    total = (cells * on_object).sum(dim=(-3, -1), dtype=torch.float16)
    mean = total / count.clamp(min=1)
    is_covered = count >= cells.shape[-3] * cells.shape[-1] // 16
    indices = (mean * is_covered * (_VOXELS_PER_TOKEN * grid - 1)).round()
    return indices.flatten(-2).transpose(-1, -2).to(torch.int16)
