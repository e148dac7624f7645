"""Paint's noise schedule, and guided sampling with it."""

from dataclasses import replace
from functools import cache
from typing import Any

import torch
from diffusers import DDIMScheduler, UniPCMultistepScheduler
from torch import Tensor

from glowkit.models.blocks import MATERIAL_COUNT
from glowkit.models.unet import Conditions, DualBranchUNet

TIMESTEP_COUNT = 1000
_SCHEDULE: dict[str, Any] = {
    "num_train_timesteps": TIMESTEP_COUNT,
    "beta_schedule": "scaled_linear",
    "beta_start": 0.00085,
    "beta_end": 0.012,
    "rescale_betas_zero_snr": True,
    "prediction_type": "v_prediction",
    "timestep_spacing": "trailing",
    "steps_offset": 1,
}


@cache
def signal_shares() -> Tensor:
    """For each timestep, the share of a noisy latent's variance that is signal."""
    return DDIMScheduler(**_SCHEDULE).alphas_cumprod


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
    # Paint's third branch cancels out. Equal tokens are attended to as one is, so one will do.
    no_picture = torch.zeros_like(conditions.dino[:, :1])
    unguided = replace(conditions, reference=None, dino=no_picture, contexts=[])

    scheduler = UniPCMultistepScheduler(**_SCHEDULE)
    scheduler.set_timesteps(steps, device)
    for timestep in scheduler.timesteps:
        velocity = unet(latents, timestep.expand(batch), conditions).float()
        if guidance != 1:
            baseline = unet(latents, timestep.expand(batch), unguided).float()
            velocity = baseline + guidance * (velocity - baseline)
        latents = scheduler.step(velocity.flatten(0, 2), timestep, latents.flatten(0, 2))[0]
        latents = latents.view(shape)
    return latents
