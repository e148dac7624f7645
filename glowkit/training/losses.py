"""EmissionGen's loss: v-prediction from two references, and Dice on where the emission glows."""

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from glowkit.imaging.scores import SRGB_GLOW_THRESHOLD


def velocity_losses(predicted: Tensor, velocity: Tensor, consistency: float) -> dict[str, Tensor]:
    """`predicted` is (batch, reference, material, ...), and `velocity` (batch, material, ...)."""
    errors = (predicted - velocity[:, None]).square()
    albedo, emission = errors[:, :, 0].mean(), errors[:, :, 1].mean()
    between = mse_loss(predicted[:, 0], predicted[:, -1])
    loss = (1 - consistency) * (albedo + emission) + consistency * between
    return {"loss": loss, "albedo": albedo, "emission": emission, "consistency": between}


def soft_glow(brightest: Tensor, steepness: float) -> Tensor:
    """Of an emission map's brightest sRGB channel. It is 0.5 at the threshold of emission Dice."""
    return torch.sigmoid(steepness * (brightest - SRGB_GLOW_THRESHOLD))


def dice_loss(predicted: Tensor, true: Tensor, on_object: Tensor, steepness: float) -> Tensor:
    """Of (batch, view, height, width) brightest channels, pooled over each example's views."""
    first, second = (
        (soft_glow(maps, steepness) * on_object).flatten(1) for maps in (predicted, true)
    )
    # With squares, equal soft masks lose nothing, and the little that black leaves vanishes.
    total = first.square().sum(dim=1) + second.square().sum(dim=1)
    return (1 - (2 * (first * second).sum(dim=1) + 1) / (total + 1)).mean()
