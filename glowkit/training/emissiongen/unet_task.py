"""Trains the dual-branch UNet."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from PIL.Image import Image
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from glowkit.core.arrays import Floats
from glowkit.geometry.cameras import AXIS_VIEWS
from glowkit.imaging.scores import SRGB_GLOW_THRESHOLD, emission_dice, psnr
from glowkit.imaging.sheets import contact_sheet
from glowkit.manifests.reader import Asset
from glowkit.models import preprocessing
from glowkit.models.config import UNET_FILE
from glowkit.models.emissiongen.diffusion import TIMESTEP_COUNT, alpha_and_sigma
from glowkit.models.emissiongen.predictor import EmissionGen
from glowkit.models.emissiongen.unet import Conditions, Layer
from glowkit.training.data import Example, Examples, TrainingAssets
from glowkit.training.emissiongen.references import draw_shots, reference_images
from glowkit.training.emissiongen.targets import CHANNEL_ORDERS, LatentStore, read_maps
from glowkit.training.loop import Task, Validation
from glowkit.training.settings import EmissionSettings, References

# Paint's dropouts, which teach the unguided branch. Reference and multi-view attention:
_ATTENTIONS_KEPT = {(1, 1): 0.8, (0, 0): 0.1, (0, 1): 0.05, (1, 0): 0.05}
_DROPOUT = 0.1  # Of the rotary positions, and of each reference's DINO features.


class EmissionTask(Task):
    name = "emission"
    file_name = UNET_FILE

    def __init__(
        self,
        model: EmissionGen,
        assets: TrainingAssets,
        store: LatentStore,
        settings: EmissionSettings,
    ) -> None:
        self.network = model.unet
        self.examples = Examples(assets, self.name, partial(_example, store, settings))
        self._model, self._assets, self._settings = model, assets, settings

    def shard_units(self) -> list[nn.Module]:
        return [module for module in self.network.modules() if isinstance(module, Layer)]

    def losses(self, network: nn.Module, batch: Example) -> dict[str, Tensor]:
        settings = self._settings.loss
        signal, spread = alpha_and_sigma(batch["timestep"])
        noisy = signal * batch["latents"] + spread * batch["noise"]
        velocity = signal * batch["noise"] - spread * batch["latents"]
        inputs = map(self._for_each_reference, (noisy, batch["timestep"]))
        predicted = network(*inputs, self._conditions(batch)).float().unflatten(0, (len(noisy), -1))
        losses = velocity_losses(predicted, velocity, settings.consistency_weight)
        if settings.dice_weight:
            # The two references are drawn alike, so decoding one gives the same loss on average.
            emission = (signal * noisy - spread * predicted[:, 0])[:, 1]
            decoded = self._model.autoencoder.decode(emission.flatten(0, 1)).float()
            brightest = decoded.amax(dim=1).view_as(batch["brightest"])
            losses["dice"] = dice_loss(
                brightest, batch["brightest"], batch["on_object"], settings.dice_steepness
            )
            losses["loss"] = losses["loss"] + settings.dice_weight * losses["dice"]
        return losses

    def validate(self) -> Validation:
        scores, picture = generate_and_score(self._model, self._assets.for_validation())
        return Validation(self._assets.validation_name, scores, picture)

    @torch.no_grad()
    def _conditions(self, batch: Example) -> Conditions:
        references = batch["references"].flatten(0, 1)
        dino = self._model.dino(references, self._settings.dino_resolution)
        return Conditions(
            self._for_each_reference(batch["geometry"]),
            [self._for_each_reference(level) for level in batch["voxels"]],
            dino * batch["dino_kept"].view(-1, 1, 1),
            self._model.autoencoder.encode(references),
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


def velocity_losses(predicted: Tensor, velocity: Tensor, consistency: float) -> dict[str, Tensor]:
    """`predicted` is (batch, reference, material, ...), and `velocity` (batch, material, ...)."""
    errors = (predicted - velocity[:, None]).square()
    albedo, emission = errors[:, :, 0].mean(), errors[:, :, 1].mean()
    between = mse_loss(predicted[:, 0], predicted[:, -1])
    loss = (1 - consistency) * (albedo + emission) + consistency * between
    return {"loss": loss, "albedo": albedo, "emission": emission, "consistency": between}


def soft_glow(brightest: Tensor, steepness: float) -> Tensor:
    """Of an emission map's brightest sRGB channel. It is 0.5 at the threshold of emission Dice."""
    return torch.sigmoid(steepness * (brightest - SRGB_GLOW_THRESHOLD))


def dice_loss(predicted: Tensor, true: Tensor, on_object: Tensor, steepness: float) -> Tensor:
    """Of (batch, view, height, width) brightest channels, pooled over each example's views."""
    first, second = (
        (soft_glow(maps, steepness) * on_object).flatten(1) for maps in (predicted, true)
    )
    # With squares, equal soft masks lose nothing, and the little that black leaves vanishes.
    total = first.square().sum(dim=1) + second.square().sum(dim=1)
    return (1 - (2 * (first * second).sum(dim=1) + 1) / (total + 1)).mean()


class Comparison(NamedTuple):
    scores: dict[str, float]  # Over the object's pixels in the six axis views.
    rows: Tensor  # (2, 13, 3, side, side): the reference and the truth; a normal map and ours.


def compare(model: EmissionGen, asset: Asset, picture: Floats, seed: int = 0) -> Comparison:
    maps = read_maps(asset, list(AXIS_VIEWS), model.resolution)
    albedo, emission, normal, position, coverage = map(preprocessing.channels_last, maps)
    on_object = coverage[..., 0] > 0
    painted = model.generate(normal, position, coverage[..., 0], picture, seed=seed)
    scores = {
        "emission_dice": emission_dice(painted["emission"], emission, on_object),
        "emission_psnr": psnr(painted["emission"][on_object], emission[on_object]),
        "albedo_psnr": psnr(painted["albedo"][on_object], albedo[on_object]),
    }
    ours = maps._replace(**{name: preprocessing.channels_first(it) for name, it in painted.items()})
    reference = preprocessing.over(
        preprocessing.framed(picture, model.resolution), preprocessing.GREY
    )
    shape = preprocessing.geometry_image(maps.normal[0], maps.coverage[0])
    rows = [
        torch.cat([first[None], *shown.targets()])
        for first, shown in ((reference, maps), (shape, ours))
    ]
    return Comparison(scores, torch.stack(rows))


def fixed_reference(asset: Asset, seed: int = 0) -> Floats:
    [shot] = draw_shots(asset, 1, References(), np.random.default_rng(seed))
    return shot.of(asset)


def sheet(comparisons: list[Comparison]) -> Image:
    rows = torch.cat([comparison.rows for comparison in comparisons])
    return contact_sheet(preprocessing.channels_last(rows))


def generate_and_score(model: EmissionGen, assets: list[Asset]) -> tuple[dict[str, float], Image]:
    comparisons = [compare(model, asset, fixed_reference(asset)) for asset in assets]
    means = {
        name: float(np.mean([comparison.scores[name] for comparison in comparisons]))
        for name in comparisons[0].scores
    }
    return means, sheet(comparisons)
