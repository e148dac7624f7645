"""Trains the dual-branch UNet: its examples, its loss and its validation."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from glowkit.geometry.cameras import AXIS_VIEWS
from glowkit.imaging.scores import SRGB_GLOW_THRESHOLD, emission_dice, psnr
from glowkit.imaging.sheets import contact_sheet
from glowkit.manifests.reader import Asset
from glowkit.models.config import UNET_FILE
from glowkit.models.emissiongen.diffusion import TIMESTEP_COUNT, alpha_and_sigma
from glowkit.models.emissiongen.predictor import EmissionGen
from glowkit.models.emissiongen.unet import Conditions, Layer
from glowkit.models.preprocessing import (
    GREY,
    channels_first,
    channels_last,
    framed,
    geometry_image,
    over,
)
from glowkit.training.data import Example, Examples, TrainingAssets
from glowkit.training.emissiongen.references import draw_shots, reference_images
from glowkit.training.emissiongen.targets import CHANNEL_ORDERS, LatentCache, read_maps
from glowkit.training.loop import Task, Validation
from glowkit.training.settings import EmissionSettings, References

# Paint's dropouts teach the unguided branch. Keys are the (reference, multi-view) scales.
_ATTENTIONS_KEPT = {(1, 1): 0.8, (0, 0): 0.1, (0, 1): 0.05, (1, 0): 0.05}
_DROPOUT = 0.1  # The chance of dropping RoPE, and each reference's DINOv2 features.


class EmissionTask(Task):
    name = "emission"
    file_name = UNET_FILE

    def __init__(
        self,
        model: EmissionGen,
        assets: TrainingAssets,
        cache: LatentCache,
        settings: EmissionSettings,
    ) -> None:
        self.network = model.unet
        self.examples = Examples(assets, self.name, partial(_example, cache, settings))
        self._model, self._assets, self._settings = model, assets, settings

    def shard_units(self) -> list[nn.Module]:
        return [module for module in self.network.modules() if isinstance(module, Layer)]

    def losses(self, network: nn.Module, batch: Example) -> dict[str, Tensor]:
        settings = self._settings.loss
        alpha, sigma = alpha_and_sigma(batch["timestep"])
        noisy = alpha * batch["latents"] + sigma * batch["noise"]
        velocity = alpha * batch["noise"] - sigma * batch["latents"]
        inputs = map(self._for_each_reference, (noisy, batch["timestep"]))
        predicted = network(*inputs, self._conditions(batch)).float().unflatten(0, (len(noisy), -1))
        losses = velocity_losses(predicted, velocity, settings.consistency_weight)
        if settings.dice_weight:
            # The two references are drawn alike, so decoding one gives the same loss on average.
            emission = (alpha * noisy - sigma * predicted[:, 0])[:, 1]
            decoded = self._model.autoencoder.decode(emission.flatten(0, 1)).float()
            brightest = decoded.amax(dim=1).view_as(batch["brightest"])
            losses["dice"] = dice_loss(
                brightest, batch["brightest"], batch["on_object"], settings.dice_steepness
            )
            losses["loss"] = losses["loss"] + settings.dice_weight * losses["dice"]
        return losses

    def validate(self) -> Validation:
        results = [generate_and_score(self._model, it, it) for it in self._assets.for_validation()]
        scores, rows = zip(*results, strict=True)
        means = {name: float(np.mean([each[name] for each in scores])) for name in scores[0]}
        picture = contact_sheet(channels_last(torch.cat(rows)))
        return Validation(self._assets.validation_name, means, picture)

    @torch.no_grad()
    def _conditions(self, batch: Example) -> Conditions:
        conditions = self._model.conditions(
            geometry=self._for_each_reference(batch["geometry"]),
            voxels=[self._for_each_reference(level) for level in batch["voxels"]],
            references=batch["references"].flatten(0, 1),
        )
        return replace(
            conditions,
            dino=conditions.dino * batch["dino_kept"].view(-1, 1, 1),
            reference_scale=self._for_each_reference(batch["reference_scale"]),
            multiview_scale=self._for_each_reference(batch["multiview_scale"]),
        )

    def _for_each_reference(self, tensor: Tensor) -> Tensor:
        return tensor.repeat_interleave(self._settings.references.count, dim=0)


def velocity_losses(predicted: Tensor, velocity: Tensor, consistency: float) -> dict[str, Tensor]:
    """`predicted` is (batch, reference, material, ...), and `velocity` (batch, material, ...)."""
    errors = (predicted - velocity[:, None]).square()
    albedo, emission = errors[:, :, 0].mean(), errors[:, :, 1].mean()
    between = mse_loss(predicted[:, 0], predicted[:, -1])
    loss = (1 - consistency) * (albedo + emission) + consistency * between
    return {"loss": loss, "albedo": albedo, "emission": emission, "consistency": between}


def soft_glow(brightest: Tensor, steepness: float) -> Tensor:
    """A soft mask from emission's brightest sRGB channel. It is 0.5 at the glow threshold."""
    return torch.sigmoid(steepness * (brightest - SRGB_GLOW_THRESHOLD))


def dice_loss(predicted: Tensor, true: Tensor, on_object: Tensor, steepness: float) -> Tensor:
    """Compares (batch, view, h, w) brightest channels, pooled over each example's views."""
    first, second = (
        (soft_glow(maps, steepness) * on_object).flatten(1) for maps in (predicted, true)
    )
    # Squaring gives equal soft masks a loss of 0, and makes black pixels count for nothing.
    total = first.square().sum(dim=1) + second.square().sum(dim=1)
    return (1 - (2 * (first * second).sum(dim=1) + 1) / (total + 1)).mean()


def _example(
    cache: LatentCache, settings: EmissionSettings, asset: Asset, random: np.random.Generator
) -> Example:
    views = random.permutation(len(settings.target_view_names))[: settings.views]
    order = int(random.integers(len(CHANNEL_ORDERS))) if settings.recolour else 0
    fixed = cache.read(asset, views, order)
    uniform, shift = random.random(), settings.loss.timestep_shift
    timestep = int(TIMESTEP_COUNT * shift * uniform / (1 + (shift - 1) * uniform))
    noise = random.standard_normal(fixed["latents"].shape, np.float32)
    kept = random.choice(list(_ATTENTIONS_KEPT), p=list(_ATTENTIONS_KEPT.values()))
    if random.random() < _DROPOUT:
        fixed["voxels"] = [torch.zeros_like(level) for level in fixed["voxels"]]
    dino_kept = random.random(settings.references.count) >= _DROPOUT
    # The references are drawn last, so that an ablation of them changes nothing else.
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


def generate_and_score(
    model: EmissionGen, asset: Asset, pictured: Asset, seed: int = 0
) -> tuple[dict[str, float], Tensor]:
    """Scores the six axis views on the object's pixels, and returns two rows of pictures.

    The reference shows `pictured`. The first row is that reference and the true maps. The second
    is a normal map and the model's maps.
    """
    [shot] = draw_shots(pictured, 1, References(), np.random.default_rng(seed))
    picture, maps = shot.of(pictured), read_maps(asset, list(AXIS_VIEWS), model.resolution)
    albedo, emission, normal, position, coverage = map(channels_last, maps)
    on_object = coverage[..., 0] > 0
    generated = model.generate(normal, position, coverage[..., 0], picture, seed=seed)
    scores = {
        "emission_dice": emission_dice(generated["emission"], emission, on_object),
        "emission_psnr": psnr(generated["emission"][on_object], emission[on_object]),
        "albedo_psnr": psnr(generated["albedo"][on_object], albedo[on_object]),
    }
    ours = maps._replace(**{name: channels_first(it) for name, it in generated.items()})
    reference = over(framed(picture, model.resolution), GREY)
    shape = geometry_image(maps.normal[0], maps.coverage[0])
    rows = [
        torch.cat([first[None], *shown.targets()])
        for first, shown in ((reference, maps), (shape, ours))
    ]
    return scores, torch.stack(rows)
