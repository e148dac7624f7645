"""Between (count, 3, height, width) images in [0, 1] and latents of about unit variance."""

from abc import ABC, abstractmethod
from functools import partial
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.utils.checkpoint import checkpoint
from transformers import Dinov2Config, Dinov2Model

from glowkit.core import files
from glowkit.models.checkpoints import fetching, load_network, quietly, save_tensors
from glowkit.models.config import PatchAutoencoderConfig
from glowkit.models.preprocessing import geometry_image, standardised

VAE_FOLDER = "vae"
PATCH_AUTOENCODER_FILE = "autoencoder.safetensors"


class Autoencoder(nn.Module, ABC):
    latent_channels: int
    reduction: int  # Pixels along the side of one latent.
    # In the backward pass of a large decoder: a 512 px image's activations take gigabytes.
    recomputes = True

    @abstractmethod
    def encode(self, images: Tensor) -> Tensor: ...

    @abstractmethod
    def decode(self, latents: Tensor) -> Tensor: ...

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    def compile(self, **options: Any) -> None:
        """Only a large decoder is worth it."""

    def encode_geometry(self, normal: Tensor, position: Tensor, coverage: Tensor) -> Tensor:
        images = (geometry_image(maps, coverage) for maps in (normal, position))
        return torch.cat([self.encode(maps) for maps in images], dim=1)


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
        with files.staged(folder / VAE_FOLDER) as staged:
            self.vae.save_pretrained(staged)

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
    """Works on patches alone, never at full resolution, so it is fitted in minutes on a CPU."""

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
        """The latents, and the images that they give back once `noise` is added."""
        latents = self.encode(images)
        return latents, self.decode(latents + noise)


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


DINO_FOLDER = "dino"


class Dino(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model.requires_grad_(False).eval()
        self.width: int = model.config.hidden_size

    @classmethod
    def load(cls, name_or_folder: str | Path) -> "Dino":
        with fetching(name_or_folder), quietly():
            model, report = Dinov2Model.from_pretrained(name_or_folder, output_loading_info=True)
            if report["missing_keys"]:  # They would be left random.
                raise ValueError("it is not a DINOv2 model")
        return cls(model)

    @classmethod
    def untrained(cls) -> "Dino":
        """A miniature with random weights, which needs no download."""
        shape: dict[str, Any] = {
            "hidden_size": 32,
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
        }
        return cls(Dinov2Model(Dinov2Config(**shape)))

    def save(self, folder: Path) -> None:
        with files.staged(folder / DINO_FOLDER) as partial, quietly():
            self.model.save_pretrained(partial)

    def forward(self, images: Tensor, resolution: int) -> Tensor:
        """Square (count, 3, side, side) images in [0, 1] to (count, 1 + patches, width)."""
        margin = resolution // 14  # 224 px are cut from 256.
        side = resolution + 2 * margin
        resized = interpolate(images.float(), side, mode="bicubic", antialias=True).clamp(0, 1)
        centre = resized[..., margin:-margin, margin:-margin]
        return self.model(standardised(centre)).last_hidden_state
