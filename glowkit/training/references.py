"""Draws reference pictures: the view, the light and the strength vary while targets stay fixed."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from glowkit.core.arrays import Floats
from glowkit.geometry.lights import LIGHT_NAMES, LightName
from glowkit.manifests.reader import Asset
from glowkit.models.pictures import GREY, framed
from glowkit.training.augmentation import augmented, random_background
from glowkit.training.settings import References


@dataclass(frozen=True)
class Shot:
    view: str
    light: LightName
    strength: float

    def of(self, asset: Asset) -> Floats:
        return asset.views[self.view].reference(self.light, self.strength)


def draw_shots(
    asset: Asset, count: int, settings: References, random: np.random.Generator
) -> list[Shot]:
    """Of one view, each under a different light and at a strength of its own."""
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
) -> Tensor:
    """(shot, 3, resolution, resolution), on one background."""
    background = random_background(resolution, random) if settings.backgrounds else GREY
    cut_outs = (framed(shot.of(asset), resolution) for shot in shots)
    return torch.stack([augmented(cut, background, settings.augment, random) for cut in cut_outs])
