"""Trains the dual-branch UNet."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from glowkit.manifests.reader import Asset
from glowkit.models.config import UNET_FILE
from glowkit.models.noise import TIMESTEP_COUNT, signal_and_spread
from glowkit.models.painter import Painter
from glowkit.models.trunk import Layer
from glowkit.models.unet import Conditions
from glowkit.training.assets import Example, Examples, TrainingAssets
from glowkit.training.latents import CHANNEL_ORDERS, LatentStore
from glowkit.training.loop import Task, Validation
from glowkit.training.losses import dice_loss, velocity_losses
from glowkit.training.references import draw_shots, reference_images
from glowkit.training.settings import EmissionSettings
from glowkit.training.validation import paint_and_score

# Paint's dropouts, which teach the unguided branch. Reference and multi-view attention:
_ATTENTIONS_KEPT = {(1, 1): 0.8, (0, 0): 0.1, (0, 1): 0.05, (1, 0): 0.05}
_DROPOUT = 0.1  # Of the rotary positions, and of each reference's DINO features.


class EmissionTask(Task):
    name = "emission"
    file_name = UNET_FILE

    def __init__(
        self,
        painter: Painter,
        assets: TrainingAssets,
        store: LatentStore,
        settings: EmissionSettings,
    ) -> None:
        self.network = painter.unet
        self.examples = Examples(assets, self.name, partial(_example, store, settings))
        self._painter, self._assets, self._settings = painter, assets, settings

    def shard_units(self) -> list[nn.Module]:
        return [module for module in self.network.modules() if isinstance(module, Layer)]

    def losses(self, network: nn.Module, batch: Example) -> dict[str, Tensor]:
        settings = self._settings.loss
        signal, spread = signal_and_spread(batch["timestep"])
        noisy = signal * batch["latents"] + spread * batch["noise"]
        velocity = signal * batch["noise"] - spread * batch["latents"]
        inputs = map(self._for_each_reference, (noisy, batch["timestep"]))
        predicted = network(*inputs, self._conditions(batch)).float().unflatten(0, (len(noisy), -1))
        losses = velocity_losses(predicted, velocity, settings.consistency_weight)
        if settings.dice_weight:
            # The two references are drawn alike, so decoding one gives the same loss on average.
            emission = (signal * noisy - spread * predicted[:, 0])[:, 1]
            decoded = self._painter.autoencoder.decode(emission.flatten(0, 1)).float()
            brightest = decoded.amax(dim=1).view_as(batch["brightest"])
            losses["dice"] = dice_loss(
                brightest, batch["brightest"], batch["on_object"], settings.dice_steepness
            )
            losses["loss"] = losses["loss"] + settings.dice_weight * losses["dice"]
        return losses

    def validate(self) -> Validation:
        scores, picture = paint_and_score(self._painter, self._assets.for_validation())
        return Validation(self._assets.validation_name, scores, picture)

    @torch.no_grad()
    def _conditions(self, batch: Example) -> Conditions:
        references = batch["references"].flatten(0, 1)
        dino = self._painter.dino(references, self._settings.dino_resolution)
        return Conditions(
            self._for_each_reference(batch["geometry"]),
            [self._for_each_reference(level) for level in batch["voxels"]],
            dino * batch["dino_kept"].view(-1, 1, 1),
            self._painter.autoencoder.encode(references),
            self._for_each_reference(batch["reference_scale"]),
            self._for_each_reference(batch["multiview_scale"]),
        )

    def _for_each_reference(self, tensor: Tensor) -> Tensor:
        return tensor.repeat_interleave(self._settings.references.count, dim=0)


def _example(
    store: LatentStore, settings: EmissionSettings, asset: Asset, random: np.random.Generator
) -> Example:
    views = random.permutation(len(settings.target_view_names))[: settings.views]
    order = int(random.integers(len(CHANNEL_ORDERS))) if settings.recolour else 0
    fixed = store.read(asset, views, order)
    uniform, shift = random.random(), settings.loss.timestep_shift
    timestep = int(TIMESTEP_COUNT * shift * uniform / (1 + (shift - 1) * uniform))
    noise = random.standard_normal(fixed["latents"].shape, np.float32)
    kept = random.choice(list(_ATTENTIONS_KEPT), p=list(_ATTENTIONS_KEPT.values()))
    if random.random() < _DROPOUT:
        fixed["voxels"] = [torch.zeros_like(level) for level in fixed["voxels"]]
    dino_kept = random.random(settings.references.count) >= _DROPOUT
    # Drawn last, so that an ablation of the references changes nothing else.
    shots = draw_shots(asset, settings.references.count, settings.references, random)
    references = reference_images(asset, shots, settings.resolution, settings.references, random)
    return fixed | {
        "references": references[:, CHANNEL_ORDERS[order]],
        "noise": noise,
        "timestep": timestep,
        "reference_scale": kept[0],
        "multiview_scale": kept[1],
        "dino_kept": dino_kept,
    }
