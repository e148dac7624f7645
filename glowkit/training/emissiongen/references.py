"""Draws reference pictures, and augments them to look like users' pictures."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate
from torchvision.transforms.v2.functional import gaussian_blur, perspective

from glowkit.core.arrays import Floats
from glowkit.geometry.lights import LIGHT_NAMES, LightName
from glowkit.manifests.reader import Asset
from glowkit.models.preprocessing import BLACK, GREY, WHITE, framed, over
from glowkit.training.settings import References

_BLOOM_SIDE = 32  # Bloom is smooth, so it is blurred at a low resolution.
_BLOOM_KNEE = 0.7


@dataclass(frozen=True)
class Shot:
    """The view, light and emission strength of one reference picture."""

    view: str
    light: LightName
    strength: float

    def of(self, asset: Asset) -> Floats:
        return asset.views[self.view].reference(self.light, self.strength)


def draw_shots(
    asset: Asset, count: int, settings: References, random: np.random.Generator
) -> list[Shot]:
    """Draws shots of one view. Each has a different light, and a strength of its own."""
    strengths_by_view: dict[str, list[float]] = {}
    for strength, views in asset.reference_views.items():
        for view in views:
            strengths_by_view.setdefault(view, []).append(strength)
    views = list(strengths_by_view)
    if not settings.disentangle:
        # An asset that is too faint at strength 1 stays in, so that the ablation has the same data.
        views = asset.reference_views.get(1.0, views)
    view = views[random.integers(len(views))]
    valid = strengths_by_view[view]

    def draw_strength() -> float:
        if not settings.disentangle:
            return 1.0
        if settings.between_strengths:
            # The luminous area grows with strength, so all between two valid ones are valid.
            return random.uniform(min(valid), max(valid))
        return float(random.choice(valid))

    lights = random.permutation(len(LIGHT_NAMES))[:count]
    return [Shot(view, LIGHT_NAMES[light], draw_strength()) for light in lights]


def reference_images(
    asset: Asset,
    shots: list[Shot],
    resolution: int,
    settings: References,
    random: np.random.Generator,
) -> Annotated[Tensor, "shot 3 s s"]:
    """Frames and augments the shots. They share one background."""
    background = _random_background(resolution, random) if settings.backgrounds else GREY
    cut_outs = (framed(shot.of(asset), resolution) for shot in shots)
    return torch.stack([augmented(cut, background, settings.augment, random) for cut in cut_outs])


def augmented(
    cut_out: Tensor, background: Tensor | float, probability: float, random: np.random.Generator
) -> Tensor:
    """Puts a premultiplied (4, s, s) picture on `background`, perhaps with a warp and bloom."""
    if random.random() < probability:
        cut_out = _warped(cut_out, random)
    image = over(cut_out, background)
    if random.random() < probability:
        image = 1 - (1 - image) * (1 - _bloom(cut_out[:3], random))
    return image.clamp(0, 1)


def _random_background(resolution: int, random: np.random.Generator) -> Tensor | float:
    level = random.choice([GREY, BLACK, WHITE, np.nan], p=[0.4, 0.2, 0.2, 0.2])
    if not np.isnan(level):
        return float(level)
    side = random.integers(1, 5)
    return _enlarged(torch.from_numpy(random.random((3, side, side), np.float32)), resolution)


def _warped(image: Tensor, random: np.random.Generator) -> Tensor:
    """Rotates by up to 30 degrees, scales by 20%, shifts by 10%, and adds perspective."""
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
