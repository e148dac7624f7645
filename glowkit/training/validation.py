"""Paints known assets from noise, and compares the result with their true maps."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torchvision.utils import make_grid

from glowkit.core.arrays import Floats
from glowkit.geometry.cameras import AXIS_VIEWS
from glowkit.imaging.scores import emission_dice, psnr
from glowkit.manifests.reader import Asset
from glowkit.models import pictures
from glowkit.models.painter import Painter
from glowkit.training.maps import read_maps
from glowkit.training.references import draw_shots
from glowkit.training.settings import References


class Comparison(NamedTuple):
    scores: dict[str, float]  # Over the object's pixels in the six axis views.
    rows: Tensor  # (2, 13, 3, side, side): the reference and the truth; a normal map and ours.


def compare(painter: Painter, asset: Asset, picture: Floats, seed: int = 0) -> Comparison:
    maps = read_maps(asset, list(AXIS_VIEWS), painter.resolution)
    albedo, emission, normal, position, coverage = map(pictures.channels_last, maps)
    on_object = coverage[..., 0] > 0
    painted = painter.paint(normal, position, coverage[..., 0], picture, seed=seed)
    scores = {
        "emission_dice": emission_dice(painted["emission"], emission, on_object),
        "emission_psnr": psnr(painted["emission"][on_object], emission[on_object]),
        "albedo_psnr": psnr(painted["albedo"][on_object], albedo[on_object]),
    }
    ours = maps._replace(**{name: pictures.channels_first(it) for name, it in painted.items()})
    reference = pictures.over(pictures.framed(picture, painter.resolution), pictures.GREY)
    shape = pictures.geometry_image(maps.normal[0], maps.coverage[0])
    rows = [
        torch.cat([first[None], *shown.targets()])
        for first, shown in ((reference, maps), (shape, ours))
    ]
    return Comparison(scores, torch.stack(rows))


def fixed_reference(asset: Asset, seed: int = 0) -> Floats:
    [shot] = draw_shots(asset, 1, References(), np.random.default_rng(seed))
    return shot.of(asset)


def sheet(comparisons: list[Comparison]) -> Tensor:
    rows = torch.cat([comparison.rows for comparison in comparisons])
    return make_grid(rows.flatten(0, 1), nrow=rows.shape[1])


def paint_and_score(painter: Painter, assets: list[Asset]) -> tuple[dict[str, float], Tensor]:
    comparisons = [compare(painter, asset, fixed_reference(asset)) for asset in assets]
    means = {
        name: float(np.mean([comparison.scores[name] for comparison in comparisons]))
        for name in comparisons[0].scores
    }
    return means, sheet(comparisons)
