"""An asset's fixed maps, at the resolution of training."""

from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d
from tqdm import tqdm

from glowkit.core import files
from glowkit.core.arrays import Floats
from glowkit.imaging.colour import linear_to_srgb, srgb_to_linear
from glowkit.manifests.reader import Asset
from glowkit.models import preprocessing
from glowkit.models.checkpoints import weights_digest
from glowkit.models.emissiongen.encoders import Autoencoder
from glowkit.models.preprocessing import level_voxels
from glowkit.training.context import TrainContext
from glowkit.training.data import Example, TrainingAssets
from glowkit.training.settings import EmissionSettings


class Maps(NamedTuple):
    """Each is (view, channel, height, width), with straight colours."""

    albedo: Tensor
    emission: Tensor
    normal: Tensor
    position: Tensor
    coverage: Tensor

    def targets(self) -> Tensor:
        """(material, view, 3, height, width). On black, emission gains no rim from its backdrop."""
        albedo = preprocessing.material_image(self.albedo, self.coverage, preprocessing.GREY)
        emission = preprocessing.material_image(self.emission, self.coverage, preprocessing.BLACK)
        return torch.stack([albedo, emission])


def read_maps(asset: Asset, view_names: list[str], resolution: int) -> Maps:
    views = [asset.views[name] for name in view_names]
    mask = preprocessing.channels_first(np.stack([view.mask[..., None] for view in views]))
    coverage = adaptive_avg_pool2d(mask, resolution)

    def averaged(images: Floats) -> Tensor:
        pooled = adaptive_avg_pool2d(preprocessing.channels_first(images) * mask, resolution)
        return pooled / coverage.clamp(min=1e-6)

    def read(name: str) -> Tensor:
        images = np.stack([getattr(view, name) for view in views])
        if images.shape[1] == resolution:
            return preprocessing.channels_first(images)
        if name in ("normal", "position"):
            return averaged(images)
        # As light, the way a render at this size would average them.
        return torch.from_numpy(linear_to_srgb(averaged(srgb_to_linear(images)).numpy()))

    return Maps(read("albedo"), read("emission"), read("normal"), read("position"), coverage)


# Of red, green and blue. Light treats each alike, so a render stays true in any order.
CHANNEL_ORDERS = [list(order) for order in permutations(range(3))]


class LatentStore:
    def __init__(
        self, root: Path, autoencoder: Autoencoder, levels: int, settings: EmissionSettings
    ) -> None:
        self._view_names, self._resolution = settings.target_view_names, settings.resolution
        self._levels = levels
        self._orders = CHANNEL_ORDERS if settings.recolour else CHANNEL_ORDERS[:1]
        key = weights_digest(autoencoder), settings.resolution, settings.target_views, levels
        self._folder = root / ("-".join(map(str, key)) + "-recoloured" * settings.recolour)

    def read(self, asset: Asset, views: np.ndarray, order: int = 0) -> Example:
        """`order` is an index into `CHANNEL_ORDERS`."""
        with np.load(self._path(asset)) as stored:
            names = {name: name for name in stored if not name.startswith("latents")}
            names["latents"] = _latents_name(order)
            chosen = {key: torch.from_numpy(stored[name][views]) for key, name in names.items()}
        return {
            "latents": chosen["latents"].transpose(0, 1).float(),
            "geometry": chosen["geometry"].float(),
            "voxels": [chosen[f"voxels_{level}"] for level in range(self._levels)],
            "brightest": chosen["brightest"] / 255,
            "on_object": chosen["on_object"],
        }

    @torch.no_grad()
    def fill(
        self, assets: TrainingAssets, draws: int, autoencoder: Autoencoder, context: TrainContext
    ) -> None:
        """For the assets among the first `draws`. Processes share the work."""
        places = range(min(draws, len(assets.ids)))[context.rank :: context.process_count]
        missing = [place for place in places if not self._path(assets.at(place)).exists()]
        reader = _MapReader(assets, self._view_names, self._resolution)
        loaded: Iterator[Maps] = context.load(reader, sampler=missing, batch_size=None)
        is_quiet = not (context.shows_progress and missing)
        for place in tqdm(missing, "latents", unit="asset", disable=is_quiet):
            with context.autocast():
                arrays = self._encoded(next(loaded), autoencoder)
            with files.writing(str(self._path(assets.at(place)))) as file:
                np.savez_compressed(file, **{key: it.cpu().numpy() for key, it in arrays.items()})
        context.wait()

    def _encoded(self, maps: Maps, autoencoder: Autoencoder) -> Example:
        targets = maps.targets()
        geometry = autoencoder.encode_geometry(maps.normal, maps.position, maps.coverage)
        voxels = level_voxels(maps.position, maps.coverage, geometry.shape[-1], self._levels)
        latents = {
            _latents_name(index): torch.stack(
                [autoencoder.encode(images[:, order]) for images in targets], 1
            ).half()
            for index, order in enumerate(self._orders)
        }
        return latents | {
            "geometry": geometry.half(),
            "brightest": (targets[1].amax(dim=1) * 255).round().byte(),
            "on_object": maps.coverage[:, 0] > 0,
            **{f"voxels_{level}": indices for level, indices in enumerate(voxels)},
        }

    def _path(self, asset: Asset) -> Path:
        return self._folder / f"{asset.record['render_hash']}.npz"


def _latents_name(order: int) -> str:
    return f"latents_{order}" if order else "latents"


class _MapReader(torch.utils.data.Dataset[Maps]):
    def __init__(self, assets: TrainingAssets, view_names: list[str], resolution: int) -> None:
        self._assets, self._view_names, self._resolution = assets, view_names, resolution

    def __getitem__(self, place: int) -> Maps:
        return read_maps(self._assets.at(place), self._view_names, self._resolution)
