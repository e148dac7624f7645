"""Chooses the assets to train on, and gives them in a reproducible order."""

import hashlib
import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow.compute as pc
import torch

from glowkit.core.errors import GlowkitError
from glowkit.manifests.reader import Asset, Dataset
from glowkit.training.settings import DataChoice

Example = dict[str, Any]


class TrainingAssets:
    def __init__(self, dataset: Dataset, settings: DataChoice, must_glow: bool = True) -> None:
        self.dataset = dataset
        self._seed = settings.seed
        usable = dataset.usable_records(must_glow).sort_by("asset_id")
        is_all = settings.split == "all"
        chosen = usable if is_all else usable.filter(pc.field("split") == "train")
        if not len(chosen):
            raise GlowkitError(
                f"the train split of {dataset.folder} is empty: curate more assets, "
                "or train on every split with --set split=all"
            )
        rendered = dataset.settings["render"]["resolution"]
        if rendered < settings.resolution:
            raise GlowkitError(
                f"{dataset.folder} was rendered at {rendered} px, under the {settings.resolution} "
                "px of this training: choose a smaller preset, or set resolution"
            )
        self.ids: list[str] = chosen["asset_id"].to_pylist()
        self.strength_range = pc.min_max(pc.list_flatten(chosen["valid_strengths"])).as_py()
        held_out = [] if is_all else usable.filter(pc.field("split") == "validation")["asset_id"]
        # This name tells a reader of the curves which assets they were measured on.
        self.validation_name = "validation" if len(held_out) else "training_assets"
        self._validation_ids = [str(id_) for id_ in held_out] or self.ids
        drawn_from = chosen.select(["render_hash", "valid_strengths", "reference_views"])
        self.digest = hashlib.sha256(str(drawn_from.to_pydict()).encode()).hexdigest()[:16]

    def at(self, index: int) -> Asset:
        """The asset at `index` of an endless stream, which is reshuffled for each epoch."""
        epoch, place = divmod(index, len(self.ids))
        return self.dataset[self.ids[_order(self._seed, epoch, len(self.ids))[place]]]

    def for_validation(self, count: int = 4) -> list[Asset]:
        return [self.dataset[id_] for id_ in self._validation_ids[:count]]

    def random(self, purpose: str, index: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, zlib.crc32(purpose.encode()), index])


class Examples(torch.utils.data.Dataset[Example]):
    """Example i depends only on i and the seed.

    Any process can therefore make any example, and resuming needs only the step.
    """

    def __init__(
        self,
        assets: TrainingAssets,
        purpose: str,
        make: Callable[[Asset, np.random.Generator], Example],
    ) -> None:
        self._assets, self._purpose, self._make = assets, purpose, make

    def __getitem__(self, index: int) -> Example:
        return self._make(self._assets.at(index), self._assets.random(self._purpose, index))


@lru_cache(maxsize=4)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)
