"""Reads an asset's maps at the resolution of training, and caches their latents on disk."""

from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d
from tqdm import tqdm

from glowkit.core import files
from glowkit.core.arrays import Floats
from glowkit.imaging.colour import linear_to_srgb, srgb_to_linear
from glowkit.manifests.reader import Asset
from glowkit.models.checkpoints import migrate_latents, weights_digest
from glowkit.models.emissiongen.predictor import EmissionGen
from glowkit.models.preprocessing import BLACK, GREY, channels_first, material_image
from glowkit.training.context import TrainContext
from glowkit.training.data import Example, TrainingAssets
from glowkit.training.settings import EmissionSettings

# Raise this whenever the maps are read or encoded differently, or the cache holds other arrays.
_CACHE_VERSION = 1
# Light treats red, green and blue alike, so a render stays true in any order of them.
CHANNEL_ORDERS = [list(order) for order in permutations(range(3))]


class Maps(NamedTuple):
    """The maps of some views. Their colours are not premultiplied by the coverage."""

    albedo: Annotated[Tensor, "view 3 h w"]
    emission: Annotated[Tensor, "view 3 h w"]
    normal: Annotated[Tensor, "view 3 h w"]
    position: Annotated[Tensor, "view 3 h w"]
    coverage: Annotated[Tensor, "view 1 h w"]

    def targets(self) -> Annotated[Tensor, "material view 3 h w"]:
        """Emission is on black, so that its background adds no glowing rim."""
        albedo = material_image(self.albedo, self.coverage, GREY)
        emission = material_image(self.emission, self.coverage, BLACK)
        return torch.stack([albedo, emission])


def read_maps(asset: Asset, view_names: list[str], resolution: int) -> Maps:
    views = [asset.views[name] for name in view_names]
    mask = channels_first(np.stack([view.mask[..., None] for view in views]))
    coverage = adaptive_avg_pool2d(mask, resolution)

    def averaged(images: Floats) -> Tensor:
        pooled = adaptive_avg_pool2d(channels_first(images) * mask, resolution)
        return pooled / coverage.clamp(min=1e-6)

    def read(name: str) -> Tensor:
        images = np.stack([getattr(view, name) for view in views])
        if images.shape[1] == resolution:
            return channels_first(images)
        if name in ("normal", "position"):
            return averaged(images)
        # Colours are averaged in linear light, as a render at this size would average them.
        return torch.from_numpy(linear_to_srgb(averaged(srgb_to_linear(images)).numpy()))

    return Maps(read("albedo"), read("emission"), read("normal"), read("position"), coverage)


class LatentCache:
    """One file for each asset, in a folder named after everything that decides its content."""

    def __init__(self, root: Path, model: EmissionGen, settings: EmissionSettings) -> None:
        self._view_names, self._resolution = settings.target_view_names, settings.resolution
        self._levels = len(model.unet.config.architecture.widths)
        self._orders = CHANNEL_ORDERS if settings.recolour else CHANNEL_ORDERS[:1]
        key = f"v{_CACHE_VERSION}-{weights_digest(model.autoencoder)}-{settings.resolution}"
        key += f"-{settings.target_views}-{self._levels}" + "-recoloured" * settings.recolour
        self._folder = root / key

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
        self, assets: TrainingAssets, draws: int, model: EmissionGen, context: TrainContext
    ) -> None:
        """Encodes the assets of the first `draws` examples. The processes share the work."""
        if context.is_main:
            migrate_latents(self._folder.parent)
        context.wait()
        places = range(min(draws, len(assets.ids)))[context.rank :: context.process_count]
        missing = [place for place in places if not self._path(assets.at(place)).exists()]
        reader = _MapReader(assets, self._view_names, self._resolution)
        loaded: Iterator[Maps] = context.load(reader, sampler=missing, batch_size=None)
        is_quiet = not (context.shows_progress and missing)
        for place in tqdm(missing, "latents", unit="asset", disable=is_quiet):
            with context.autocast():
                arrays = self._encoded(next(loaded), model)
            with files.writing(str(self._path(assets.at(place)))) as file:
                np.savez_compressed(file, **{key: it.cpu().numpy() for key, it in arrays.items()})
        context.wait()

    def _encoded(self, maps: Maps, model: EmissionGen) -> Example:
        targets = maps.targets()
        geometry, voxels = model.encode_geometry(maps.normal, maps.position, maps.coverage)
        latents = {
            _latents_name(index): torch.stack(
                [model.autoencoder.encode(images[:, order]) for images in targets], 1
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
