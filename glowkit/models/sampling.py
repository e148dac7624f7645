"""Guided sampling, with Paint's solver."""

from dataclasses import replace

import torch
from diffusers import UniPCMultistepScheduler
from torch import Tensor

from glowkit.models.blocks import MATERIAL_COUNT
from glowkit.models.noise import SCHEDULE
from glowkit.models.unet import Conditions, DualBranchUNet


@torch.no_grad()
def sample(
    unet: DualBranchUNet,
    conditions: Conditions,
    steps: int,
    guidance: float,
    seed: int,
) -> Tensor:
    """(batch, material, view, channel, height, width) latents, from noise."""
    batch, views, channels, *size = conditions.geometry.shape
    device = conditions.geometry.device
    # Drawn on the CPU, so that a seed means the same on every device.
    shape = (batch, MATERIAL_COUNT, views, channels // 2, *size)
    latents = torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(device)
    unguided = without_picture(conditions)  # Paint's third branch cancels out.

    scheduler = UniPCMultistepScheduler(**SCHEDULE)
    scheduler.set_timesteps(steps, device)
    for timestep in scheduler.timesteps:
        velocity = unet(latents, timestep.expand(batch), conditions).float()
        if guidance != 1:
            baseline = unet(latents, timestep.expand(batch), unguided).float()
            velocity = baseline + guidance * (velocity - baseline)
        latents = scheduler.step(velocity.flatten(0, 2), timestep, latents.flatten(0, 2))[0]
        latents = latents.view(shape)
    return latents


def without_picture(conditions: Conditions) -> Conditions:
    """Equal tokens are attended to as one is, so one will do."""
    nothing = torch.zeros_like(conditions.dino[:, :1])
    return replace(conditions, reference=None, dino=nothing, contexts=[])
