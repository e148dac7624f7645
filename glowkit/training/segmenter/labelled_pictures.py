"""The segmenter's examples: labelled pictures from a curated dataset or a MIO folder."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from scipy.cluster.vq import kmeans
from torch import Tensor
from torch.nn.functional import interpolate, pad
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

from glowkit.core import files
from glowkit.core.arrays import Floats, Integers
from glowkit.core.errors import GlowkitError
from glowkit.core.threads import in_threads
from glowkit.geometry.cameras import VIEWS
from glowkit.imaging.pictures import load_picture, stored_shape
from glowkit.imaging.shading import studio_picture
from glowkit.manifests import mio_folder
from glowkit.manifests.labels import BACKGROUND, IGNORE, MIO, LabelTable, MaterialClass
from glowkit.manifests.reader import Asset, Dataset, open_dataset
from glowkit.manifests.schemas import DESCRIPTION_FILE
from glowkit.manifests.view import View
from glowkit.models.preprocessing import WHITE, channels_first, resampled
from glowkit.training.data import Example, TrainingAssets
from glowkit.training.settings import SegmenterSettings

_VALIDATION_PICTURES = 160
# Curation's default is enough, because inference also enlarges views of this size.
_ENOUGH_RESOLUTION = 512
_PROTOTYPE_ASSETS = 500
_PIXELS_PER_ASSET = 200
_LEAST_SHARE = 0.03  # MaterialSeg3D's threshold for a class in a picture.


class LabelledPictures(ABC):
    labels: LabelTable
    training: Sequence[Any]  # The items that `read` takes.
    validation: Sequence[Any]
    validation_name: str
    counts: Annotated[Integers, "picture class"]  # The pixels in each training picture.
    digest: str

    @abstractmethod
    def read(self, item: Any) -> tuple[Annotated[Floats, "h w 3"], Integers]:
        """Returns an sRGB picture and its labels, which may be at another scale."""


class DatasetPictures(LabelledPictures):
    """Each pixel's class is the prototype nearest to its true metallic and roughness."""

    def __init__(self, dataset: Dataset, settings: SegmenterSettings) -> None:
        needed = {"resolution": min(settings.resolution, _ENOUGH_RESOLUTION)}
        assets = TrainingAssets(dataset, settings.model_copy(update=needed), must_glow=False)
        self._dataset = dataset
        self.labels = _fit_prototypes(assets, settings.prototypes)
        self.training = [(id_, view) for id_ in assets.ids for view in VIEWS]
        held_out = assets.for_validation(_VALIDATION_PICTURES // len(VIEWS))
        self.validation = [(asset.asset_id, view) for asset in held_out for view in VIEWS]
        self.validation_name, self.digest = assets.validation_name, assets.digest
        self.counts = np.concatenate(in_threads(self._counts_of, assets.ids))

    def read(self, item: tuple[str, str]) -> tuple[Floats, Integers]:
        view = self._dataset[item[0]].views[item[1]]
        picture = studio_picture(view.albedo, view.normal, view.mask, view.camera)
        return picture, self._labels_of(view)

    def _labels_of(self, view: View) -> Integers:
        return np.where(view.mask > 0, self.labels.nearest(view.metallic_roughness), BACKGROUND)

    def _counts_of(self, asset_id: str) -> Integers:
        views = self._dataset[asset_id].views
        return np.stack(
            [_class_counts(self._labels_of(views[name]), self.labels) for name in VIEWS]
        )


class MioPictures(LabelledPictures):
    labels = MIO
    encoding: mio_folder.Encoding  # From the settings, or else inferred.

    def __init__(self, folder: Path, settings: SegmenterSettings) -> None:
        is_all = settings.split == "all"
        splits = mio_folder.SPLIT_FOLDERS if is_all else ["train"]
        pairs = [pair for split in splits for pair in mio_folder.find_pairs(folder, split)]
        if not pairs:
            raise GlowkitError(
                f"the train split of {folder} is empty: train on every split with --set split=all"
            )
        held_out = [] if is_all else mio_folder.find_pairs(folder, "validation")
        self.validation_name = "validation" if held_out else "training_assets"
        held_out = held_out or pairs
        self.training = pairs
        self.validation = held_out[:: -(-len(held_out) // _VALIDATION_PICTURES)]

        id_counts = np.stack(in_threads(_id_counts, [*pairs, *self.validation]))[: len(pairs)]
        self.encoding = settings.mio_encoding or mio_folder.guess_encoding(pairs, id_counts)
        self._lookup = mio_folder.label_lookup(self.encoding)
        self.counts = id_counts @ (self._lookup[:, None] == np.arange(len(MIO.classes)) + 1)
        if not self.counts.any():
            raise GlowkitError(f"the labels in {folder} hold none of MIO's 14 classes")
        self.digest = hashlib.sha256(self.counts.tobytes()).hexdigest()[:16]

    def read(self, item: mio_folder.Pair) -> tuple[Floats, Integers]:
        labels = self._lookup[item.stored_ids()]
        picture = _picture_for(item, labels)
        return np.asarray(1 + (picture[..., :3] - 1) * picture[..., 3:]), labels  # on white


class BalancedExamples(torch.utils.data.Dataset[Example]):
    """Draws pictures so that rare classes are seen. Example i depends only on i and the seed."""

    def __init__(self, pictures: LabelledPictures, settings: SegmenterSettings) -> None:
        self._pictures, self._settings = pictures, settings
        self._chances = picture_chances(pictures.counts, settings.balance)

    def __getitem__(self, index: int) -> Example:
        random = np.random.default_rng([self._settings.seed, index])
        item = self._pictures.training[random.choice(len(self._chances), p=self._chances)]
        picture, labels = squared(*self._pictures.read(item), self._settings.resolution)
        if random.random() < self._settings.augment:
            picture, labels = _augmented(picture, labels, random)
        return {"picture": picture, "labels": labels}


def open_pictures(data: Dataset | str | Path, settings: SegmenterSettings) -> LabelledPictures:
    if isinstance(data, Dataset):
        return DatasetPictures(data, settings)
    location = files.absolute(data)
    if files.is_url(location) or Path(location, DESCRIPTION_FILE).exists():
        return DatasetPictures(open_dataset(location), settings)
    if not mio_folder.is_mio_folder(Path(location)):
        raise GlowkitError(
            f"{location} is neither a glowkit dataset nor a MIO folder: it has no "
            f"{DESCRIPTION_FILE}, and no train/METACLASS/{mio_folder.PICTURE_FOLDER}"
        )
    return MioPictures(Path(location), settings)


def prototypes_of(values: Floats, count: int, random: np.random.Generator) -> LabelTable:
    """Runs k-means on (sample, 2) values. Few distinct values give fewer than `count`."""
    centres = np.unique(values, axis=0).astype(float)
    if len(centres) > count:
        centres = kmeans(values.astype(float), count, seed=random)[0]
    return LabelTable(
        classes=tuple(
            MaterialClass(name=f"metallic {m:.2f}, roughness {r:.2f}", metallic=m, roughness=r)
            for m, r in np.unique(centres.round(2), axis=0).tolist()
        ),
        are_prototypes=True,
    )


def picture_chances(counts: Integers, balance: float) -> Floats:
    """The chance of drawing each picture, from (picture, class) counts of pixels.

    With probability `balance`, a class is drawn first, and then a picture by that class's share.
    """
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    # A few stray pixels of a class would give their picture that class's every draw.
    shares[shares < _LEAST_SHARE] = 0
    shares = shares[:, shares.any(axis=0)]
    labelled = counts.any(axis=1)
    by_class = (shares / shares.sum(axis=0)).mean(axis=1)
    return balance * by_class + (1 - balance) * labelled / labelled.sum()


def squared(picture: Floats, labels: Integers, resolution: int) -> tuple[Tensor, Tensor]:
    """Pads a picture and its labels to a square, since views of a mesh are never stretched."""

    def padded(image: Tensor, value: float) -> Tensor:
        down, across = (max(image.shape[1:]) - side for side in image.shape[1:])
        margins = across // 2, across - across // 2, down // 2, down - down // 2
        return pad(image, margins, value=value)

    ids = padded(torch.from_numpy(labels.astype(np.uint8))[None], IGNORE)
    return (
        resampled(padded(channels_first(picture), WHITE), resolution),
        interpolate(ids[None], resolution, mode="nearest-exact")[0, 0],
    )


def _id_counts(pair: mio_folder.Pair) -> Integers:
    """Also checks the picture's header, so that a bad pair is refused before training."""
    ids = pair.stored_ids()
    if not _is_shaped_like(stored_shape(pair.picture), ids):
        _picture_for(pair, ids)  # It may yet fit once it is turned upright.
    return np.bincount(ids.ravel(), minlength=256)


def _picture_for(pair: mio_folder.Pair, labels: Integers) -> Floats:
    picture = load_picture(pair.picture)
    if not _is_shaped_like(picture.shape, labels):
        raise GlowkitError(f"{pair.labels} is not the shape of {pair.picture}")
    return picture


def _is_shaped_like(shape: tuple[int, ...], labels: Integers) -> bool:
    return abs(shape[0] * labels.shape[1] / (shape[1] * labels.shape[0]) - 1) <= 0.02


def _class_counts(labels: Integers, table: LabelTable) -> Integers:
    return np.bincount(labels.ravel(), minlength=len(table.classes) + 1)[1:]


def _fit_prototypes(assets: TrainingAssets, count: int) -> LabelTable:
    """Makes classes of the commonest metallic and roughness. Every asset counts equally."""
    random = assets.random("prototypes", 0)
    drawn = map(assets.at, range(min(len(assets.ids), _PROTOTYPE_ASSETS)))
    samples = [random.choice(_true_values(asset), _PIXELS_PER_ASSET) for asset in drawn]
    return prototypes_of(np.concatenate(samples), count, random)


def _true_values(asset: Asset) -> Floats:
    return np.concatenate([view.metallic_roughness[view.mask > 0] for view in asset.views.values()])


def _augmented(
    picture: Tensor, labels: Tensor, random: np.random.Generator
) -> tuple[Tensor, Tensor]:
    if random.random() < 0.5:
        picture, labels = picture.flip(-1), labels.flip(-1)
    # A gamma change keeps the background white, as it is in inference.
    picture = picture ** random.uniform(0.8, 1.25)
    picture = transforms.adjust_saturation(picture, random.uniform(0.7, 1.3))
    picture = transforms.adjust_hue(picture, random.uniform(-0.02, 0.02))
    move = {
        "angle": random.uniform(-45, 45),
        "translate": (random.uniform(-0.2, 0.2, 2) * len(labels)).tolist(),
        "scale": random.uniform(0.8, 2),
        "shear": [0.0, 0.0],
    }
    return (
        transforms.affine(picture, interpolation=InterpolationMode.BILINEAR, fill=WHITE, **move),
        transforms.affine(labels[None], fill=IGNORE, **move)[0],
    )
