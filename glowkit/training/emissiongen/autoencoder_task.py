"""Fits the small autoencoder to every kind of image that it will be given."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from glowkit.geometry.cameras import VIEWS
from glowkit.imaging.scores import psnr
from glowkit.imaging.sheets import contact_sheet
from glowkit.manifests.reader import Asset
from glowkit.models.config import PatchAutoencoderConfig
from glowkit.models.emissiongen.encoders import PatchAutoencoder
from glowkit.models.preprocessing import channels_last, geometry_image
from glowkit.training.data import Example, Examples, TrainingAssets
from glowkit.training.emissiongen.references import draw_shots, reference_images
from glowkit.training.emissiongen.targets import read_maps
from glowkit.training.loop import Task, Validation
from glowkit.training.settings import EmissionSettings, References

# Noise on the latents, whose variance is 1, makes the decoder tolerate the sampler's errors.
_LATENT_NOISE = 0.1


class AutoencoderTask(Task):
    name = "autoencoder"

    def __init__(self, assets: TrainingAssets, settings: EmissionSettings) -> None:
        shape = settings.autoencoder.model_dump(include=set(PatchAutoencoderConfig.model_fields))
        self.network = PatchAutoencoder(PatchAutoencoderConfig(**shape))
        self._assets = assets
        self._make = partial(_example, self.network.config, settings.resolution)
        self.examples = Examples(assets, self.name, self._make)

    def losses(self, network: nn.Module, batch: Example) -> dict[str, Tensor]:
        images = batch["images"].flatten(0, 1)
        latents, decoded = network(images, batch["noise"].flatten(0, 1))
        error = decoded.float() - images
        # The absolute error keeps black clean, and the squared error keeps thin lines.
        reconstruction = error.abs().mean() + 10 * error.square().mean()
        variances = latents.float().square().view(len(batch["images"]), -1).mean(dim=1)
        loss = reconstruction + 0.01 * (variances - 1).square().mean()
        return {"loss": loss, "reconstruction": reconstruction, "variance": variances.mean()}

    def validate(self) -> Validation:
        chosen = self._assets.for_validation()
        true = torch.cat([self._make(one, np.random.default_rng(0))["images"] for one in chosen])
        device = next(self.network.parameters()).device
        decoded = self.network(true.to(device), 0)[1].clamp(0, 1).float().cpu()
        grid = contact_sheet(channels_last(torch.stack([true, decoded])))
        scores = {"psnr": psnr(decoded.numpy(), true.numpy())}
        return Validation(self._assets.validation_name, scores, grid)

    def write(self, folder: Path, weights: dict[str, Tensor], config: dict[str, Any]) -> None:
        """Writes nothing. The run saves the autoencoder with the other frozen networks."""


def _example(
    config: PatchAutoencoderConfig, resolution: int, asset: Asset, random: np.random.Generator
) -> Example:
    maps = read_maps(asset, [str(random.choice(list(VIEWS)))], resolution)
    shots = draw_shots(asset, 1, References(), random)
    geometry = maps.normal if random.random() < 0.5 else maps.position
    images = torch.cat(
        [
            maps.targets()[:, 0],
            geometry_image(geometry, maps.coverage),
            reference_images(asset, shots, resolution, References(), random),
        ]
    )
    # Users' meshes will have other colours and directions than the dataset's.
    images = images[:, random.permutation(3)].rot90(int(random.integers(4)), (2, 3))
    side = resolution // config.patch_size
    noise = random.standard_normal((len(images), config.latent_channels, side, side), np.float32)
    return {"images": images, "noise": _LATENT_NOISE * torch.from_numpy(noise)}
