"""Paint's noise schedule."""

from functools import cache
from typing import Any

import torch
from diffusers import DDIMScheduler
from torch import Tensor

TIMESTEP_COUNT = 1000
SCHEDULE: dict[str, Any] = {
    "num_train_timesteps": TIMESTEP_COUNT,
    "beta_schedule": "scaled_linear",
    "beta_start": 0.00085,
    "beta_end": 0.012,
    "rescale_betas_zero_snr": True,
    "prediction_type": "v_prediction",
    "timestep_spacing": "trailing",
    "steps_offset": 1,
}


def alpha_and_sigma(timesteps: Tensor) -> tuple[Tensor, Tensor]:
    """The factors in noisy = alpha * clean + sigma * noise, shaped for a batch of latents."""
    alpha_squared = _alphas_cumprod(timesteps.device)[timesteps].view(-1, 1, 1, 1, 1, 1)
    return alpha_squared.sqrt(), (1 - alpha_squared).sqrt()


def velocity_towards(clean: Tensor, noisy: Tensor, timesteps: Tensor) -> Tensor:
    alpha, sigma = alpha_and_sigma(timesteps)
    return (alpha * noisy - clean) / sigma


@cache
def _alphas_cumprod(device: torch.device) -> Tensor:
    return DDIMScheduler(**SCHEDULE).alphas_cumprod.to(device)
