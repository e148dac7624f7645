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
    """noisy = signal * clean + spread * noise. Shaped to multiply a batch of latents."""
    share = _signal_shares(timesteps.device)[timesteps].view(-1, 1, 1, 1, 1, 1)
    return share.sqrt(), (1 - share).sqrt()


def velocity_towards(clean: Tensor, noisy: Tensor, timesteps: Tensor) -> Tensor:
    signal, spread = alpha_and_sigma(timesteps)
    return (signal * noisy - clean) / spread


@cache
def _signal_shares(device: torch.device) -> Tensor:
    return DDIMScheduler(**SCHEDULE).alphas_cumprod.to(device)
