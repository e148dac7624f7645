"""An asset's fixed maps, at the resolution of training."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from glowkit.core.arrays import Floats
from glowkit.imaging.colour import linear_to_srgb, srgb_to_linear
from glowkit.manifests.reader import Asset
from glowkit.models import pictures


class Maps(NamedTuple):
    """Each is (view, channel, height, width), with straight colours."""

    albedo: Tensor
    emission: Tensor
    normal: Tensor
    position: Tensor
    coverage: Tensor

    def targets(self) -> Tensor:
        """(material, view, 3, height, width). On black, emission gains no rim from its backdrop."""
        albedo = pictures.material_image(self.albedo, self.coverage, pictures.GREY)
        emission = pictures.material_image(self.emission, self.coverage, pictures.BLACK)
        return torch.stack([albedo, emission])


def read_maps(asset: Asset, view_names: list[str], resolution: int) -> Maps:
    views = [asset.views[name] for name in view_names]
    mask = pictures.channels_first(np.stack([view.mask[..., None] for view in views]))
    coverage = adaptive_avg_pool2d(mask, resolution)

    def averaged(images: Floats) -> Tensor:
        pooled = adaptive_avg_pool2d(pictures.channels_first(images) * mask, resolution)
        return pooled / coverage.clamp(min=1e-6)

    def read(name: str) -> Tensor:
        images = np.stack([getattr(view, name) for view in views])
        if images.shape[1] == resolution:
            return pictures.channels_first(images)
        if name in ("normal", "position"):
            return averaged(images)
        # As light, the way a render at this size would average them.
        return torch.from_numpy(linear_to_srgb(averaged(srgb_to_linear(images)).numpy()))

    return Maps(read("albedo"), read("emission"), read("normal"), read("position"), coverage)
