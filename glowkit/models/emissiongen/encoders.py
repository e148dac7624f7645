"""The networks that stay frozen while the UNet trains: the autoencoder and DINOv2."""

from abc import ABC, abstractmethod
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import torch
from diffusers import AutoencoderKL
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.utils.checkpoint import checkpoint
from transformers import Dinov2Config, Dinov2Model

from glowkit.models.checkpoints import (
    fetching,
    load_network,
    load_pretrained,
    save_pretrained,
    save_tensors,
)
from glowkit.models.config import (
    DINO_FOLDER,
    PATCH_AUTOENCODER_FILE,
    VAE_FOLDER,
    PatchAutoencoderConfig,
)
from glowkit.models.preprocessing import standardised


class Autoencoder(nn.Module, ABC):
    """Converts between (image, 3, h, w) in [0, 1] and latents of about unit variance."""

    latent_channels: int
    reduction: int  # The pixels along the side of one latent.
    # A large decoder recomputes its activations, which take gigabytes for one 512 px image.
    recomputes = True

    @abstractmethod
    def encode(self, images: Tensor) -> Tensor: ...

    @abstractmethod
    def decode(self, latents: Tensor) -> Tensor: ...

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    def compile(self, **options: Any) -> None:
        """Does nothing by default, because only a large decoder gains from it."""


class PretrainedAutoencoder(Autoencoder):
    """Stable Diffusion's VAE, which is Paint's. It takes one image at a time, to save memory."""

    def __init__(self, vae: Any) -> None:
        super().__init__()
        self.vae = vae.requires_grad_(False)
        self.vae.enable_slicing()
        self.latent_channels = vae.config.latent_channels
        self.reduction = 2 ** (len(vae.config.block_out_channels) - 1)

    @classmethod
    def load(cls, name_or_folder: str | Path, is_pickled: bool = False) -> "PretrainedAutoencoder":
        """diffusers reads a pickle, such as Paint's, as plain tensors only."""
        with fetching(name_or_folder):
            return cls(
                AutoencoderKL.from_pretrained(name_or_folder, use_safetensors=not is_pickled)
            )

    def save(self, folder: Path) -> None:
        save_pretrained(self.vae, folder / VAE_FOLDER)

    def compile(self, **options: Any) -> None:
        self.vae.decoder.to(memory_format=torch.channels_last).compile(**options)

    def encode(self, images: Tensor) -> Tensor:
        return self.vae.encode(2 * images - 1).latent_dist.mode() * self.vae.config.scaling_factor

    def decode(self, latents: Tensor) -> Tensor:
        def decode(latent: Tensor) -> Tensor:
            return self.vae.decode(latent / self.vae.config.scaling_factor).sample / 2 + 0.5

        run = partial(checkpoint, decode, use_reentrant=False) if self.recomputes else decode
        return torch.cat([run(part) for part in latents.split(1)])


class PatchAutoencoder(Autoencoder):
    """A small autoencoder with no layer at full resolution, which a CPU fits in minutes."""

    def __init__(self, config: PatchAutoencoderConfig) -> None:
        super().__init__()
        self.config = config
        self.latent_channels = config.latent_channels
        self.reduction = config.patch_size
        patch, latent = 3 * config.patch_size**2, config.latent_channels
        self.encoder = nn.Sequential(
            nn.PixelUnshuffle(config.patch_size), _residual_stack(patch, latent, config)
        )
        self.decoder = nn.Sequential(
            _residual_stack(latent, patch, config), nn.PixelShuffle(config.patch_size)
        )

    def save(self, folder: Path) -> None:
        save_tensors(folder / PATCH_AUTOENCODER_FILE, self.state_dict(), self.config.model_dump())

    def encode(self, images: Tensor) -> Tensor:
        return self.encoder(2 * images - 1)

    def decode(self, latents: Tensor) -> Tensor:
        return self.decoder(latents) / 2 + 0.5

    def forward(self, images: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the latents, and the images decoded from them after `noise` is added."""
        latents = self.encode(images)
        return latents, self.decode(latents + noise)


class Dino(nn.Module):
    """DINOv2, which describes the reference picture by a class token and patch tokens."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model.requires_grad_(False).eval()
        self.width: int = model.config.hidden_size

    @classmethod
    def load(cls, name_or_folder: str | Path) -> "Dino":
        return cls(load_pretrained(Dinov2Model, name_or_folder, "DINOv2"))

    @classmethod
    def untrained(cls) -> "Dino":
        """A miniature with random weights, which needs no download."""
        config = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2)
        return cls(Dinov2Model(config))

    def save(self, folder: Path) -> None:
        save_pretrained(self.model, folder / DINO_FOLDER)

    def forward(
        self, images: Annotated[Tensor, "image 3 s s"], resolution: int
    ) -> Annotated[Tensor, "image token channel"]:
        margin = resolution // 14  # DINOv2's own processor crops 224 px from 256.
        side = resolution + 2 * margin
        resized = interpolate(images.float(), side, mode="bicubic", antialias=True).clamp(0, 1)
        centre = resized[..., margin:-margin, margin:-margin]
        return self.model(standardised(centre)).last_hidden_state


def load_autoencoder(folder: Path) -> Autoencoder:
    if (folder / VAE_FOLDER).is_dir():
        return PretrainedAutoencoder.load(folder / VAE_FOLDER)
    path = folder / PATCH_AUTOENCODER_FILE
    return load_network(path, PatchAutoencoder, PatchAutoencoderConfig).requires_grad_(False)


class _Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


def _residual_stack(width_in: int, width_out: int, config: PatchAutoencoderConfig) -> nn.Module:
    width = config.width
    blocks = (
        _Residual(
            nn.SiLU(), nn.Conv2d(width, width, 3, padding=1), nn.SiLU(), nn.Conv2d(width, width, 1)
        )
        for _ in range(config.layers)
    )
    return nn.Sequential(nn.Conv2d(width_in, width, 1), *blocks, nn.Conv2d(width, width_out, 1))
