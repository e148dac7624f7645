"""Fits the strength estimator to references of known strength."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from glowkit.manifests.reader import Asset
from glowkit.models.config import STRENGTH_FILE, StrengthConfig
from glowkit.models.emissiongen.encoders import Dino
from glowkit.models.emissiongen.strength import StrengthEstimator
from glowkit.training.data import Example, Examples, TrainingAssets
from glowkit.training.emissiongen.references import draw_shots, reference_images
from glowkit.training.loop import Task, Validation
from glowkit.training.settings import References, StrengthSettings

_VALIDATION_PICTURES = 64


class StrengthTask(Task):
    name = "strength"
    file_name = STRENGTH_FILE

    def __init__(self, dino: Dino, assets: TrainingAssets, settings: StrengthSettings) -> None:
        config = StrengthConfig(
            dino_width=dino.width,
            resolution=settings.resolution,
            dino_resolution=settings.dino_resolution,
            width=settings.width,
            lowest=assets.strength_range["min"],
            highest=assets.strength_range["max"],
            highlights=settings.highlights,
        )
        self.network = StrengthEstimator(config)
        # The ablation applies only to the UNet. With one strength there is nothing to estimate.
        references = settings.references.model_copy(update={"disentangle": True})
        self.examples = Examples(assets, self.name, partial(_example, config, references))
        self._dino, self._assets = dino, assets

    def losses(self, network: nn.Module, batch: Example) -> dict[str, Tensor]:
        return {"loss": mse_loss(network(*self._inputs(batch["image"])), batch["strength"])}

    def validate(self) -> Validation:
        chosen = self._assets.for_validation(_VALIDATION_PICTURES)
        random, errors = np.random.default_rng(0), []
        for index in range(_VALIDATION_PICTURES):
            asset = chosen[index % len(chosen)]
            example = _example(self.network.config, References(augment=0), asset, random)
            estimate = self.network.estimate(*self._inputs(example["image"][None]))
            errors.append(float(estimate) - example["strength"])
        rmse = float(np.sqrt(np.mean(np.square(errors))))
        return Validation(self._assets.validation_name, {"rmse": rmse})

    @torch.no_grad()
    def _inputs(self, images: Tensor) -> tuple[Tensor, Tensor]:
        images = images.to(self._dino.model.device)
        return self._dino(images, self.network.config.dino_resolution), images


def _example(
    config: StrengthConfig, settings: References, asset: Asset, random: np.random.Generator
) -> Example:
    [shot] = draw_shots(asset, 1, settings, random)
    [image] = reference_images(asset, [shot], config.resolution, settings, random)
    return {"image": image, "strength": np.float32(shot.strength)}
