"""A curated dataset as a PyTorch dataset. No other module of this package imports torch."""

import hashlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from glowkit.core.errors import GlowkitError
from glowkit.geometry.cameras import VIEWS
from glowkit.geometry.lights import LIGHT_NAMES, LightName
from glowkit.manifests.reader import Asset, Dataset, open_dataset
from glowkit.manifests.schemas import MAP_NAMES
from glowkit.manifests.stored_render import damage_named

# Each map that can be asked for, and the column that it is decoded from.
_COLUMN_OF_MAP = {name: name for name in (*MAP_NAMES, "mask", "alpha", "material_id")} | {
    "depth": "position"
}


class TorchDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """One example for each accepted asset: its maps, and random references.

    An example is a dict. Images are float32, with the values that `View` gives.

        asset_id            str
        each of `maps`      (view, channel, height, width)
        camera_to_world     (view, 4, 4)
        reference           (reference, 4, height, width), sRGB with straight alpha
        strength            (reference,)
        light               (reference,), an index into `light_names`
        reference_view      (reference,), an index into `view_names`

    Each reference has a random light, a valid strength, and a view that is fit for that strength.
    The materials recipe keeps assets with no valid strength. Their references are at strength 1.

    Without a `seed`, every read draws from torch's generator, so `torch.manual_seed` repeats a
    run. With one, references depend only on the seed, the asset and `set_epoch`.
    """

    light_names = LIGHT_NAMES
    view_names = tuple(VIEWS)

    def __init__(
        self,
        data: Dataset | str | Path,
        split: str | None = None,
        *,
        maps: Sequence[str] = (*MAP_NAMES, "mask"),
        views: Sequence[str] = view_names,
        references: int = 1,
        seed: int | None = None,
    ) -> None:
        self.maps = _checked_names("maps", maps, _COLUMN_OF_MAP)
        self.views = _checked_names("views", views, VIEWS)
        if not self.views:
            raise GlowkitError("views must name at least one view")
        self.references = _checked_count("references", references)
        self.seed = None if seed is None else _checked_count("seed", seed)
        self.dataset = open_dataset(data, split)
        # Reading the records here spares each worker from decoding the manifest again.
        self.asset_ids: list[str] = self.dataset.records["asset_id"].to_pylist()
        # Persistent workers keep their copy of this object, so the epoch lies in shared memory.
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._epoch.share_memory_()  # A plain pickle or a deep copy leaves it private.

    def set_epoch(self, epoch: int) -> None:
        """Call this before each pass over a loader, so that a seeded dataset draws anew."""
        self._epoch.fill_(_checked_count("epoch", epoch))

    def __len__(self) -> int:
        return len(self.asset_ids)

    def __getitem__(self, index: int) -> dict[str, Any]:
        asset = self.dataset[self.asset_ids[index]]
        with damage_named(f"the asset {asset.asset_id} of {self.dataset.folder}"):
            return self._example(asset)

    def _example(self, asset: Asset) -> dict[str, Any]:
        drawn = self._draw_references(asset)
        columns = {_COLUMN_OF_MAP[name] for name in self.maps}
        columns.update(column for _, light, _ in drawn for column in (light, "glow", "alpha"))
        stored = asset.read_views(columns)
        views = [stored[name] for name in self.views]
        cameras = np.array([view.camera.camera_to_world for view in views], np.float32)
        example = {"asset_id": asset.asset_id, "camera_to_world": torch.from_numpy(cameras)}
        for name in self.maps:
            example[name] = _channels_first([getattr(view, name) for view in views])
        if drawn:
            names, lights, strengths = zip(*drawn, strict=True)
            pictures = [stored[name].reference(light, strength) for name, light, strength in drawn]
            example["reference"] = _channels_first(pictures)
            example["strength"] = torch.tensor(strengths, dtype=torch.float32)
            example["light"] = torch.tensor([*map(self.light_names.index, lights)])
            example["reference_view"] = torch.tensor([*map(self.view_names.index, names)])
        return example

    def _draw_references(self, asset: Asset) -> list[tuple[str, LightName, float]]:
        # The asset is part of the key, so ranks that were seeded alike still draw differently.
        seed = int(torch.randint(2**62, ())) if self.seed is None else self.seed
        key = f"{seed} {int(self._epoch)} {asset.asset_id}"
        random = np.random.default_rng(int.from_bytes(hashlib.sha256(key.encode()).digest()))

        def pick(choices: Sequence[Any]) -> Any:
            return choices[random.integers(len(choices))]

        fit_views = asset.reference_views or {1.0: _views_that_show(asset)}
        strengths = [pick(list(fit_views)) for _ in range(self.references)]
        return [(pick(fit_views[each]), pick(LIGHT_NAMES), each) for each in strengths]


def _views_that_show(asset: Asset) -> list[str]:
    """A flat asset is invisible from its edge."""
    coverage = zip(VIEWS, asset.record["coverage"] or (), strict=False)
    return [name for name, share in coverage if share] or list(VIEWS)


def _channels_first(images: list[np.ndarray]) -> torch.Tensor:
    planes = [np.moveaxis(np.atleast_3d(image), -1, 0) for image in images]
    return torch.from_numpy(np.array(planes, np.float32, order="C"))


def _checked_names(what: str, names: Sequence[str], known: Collection[str]) -> tuple[str, ...]:
    names = (names,) if isinstance(names, str) else tuple(names)
    if unknown := [name for name in names if name not in known]:
        raise GlowkitError(f"{what} must be among {', '.join(known)}, not {unknown[0]!r}")
    return names


def _checked_count(what: str, value: int) -> int:
    if not isinstance(value, int | np.integer) or value < 0:
        raise GlowkitError(f"{what} must be a whole number of 0 or more, not {value!r}")
    return int(value)
