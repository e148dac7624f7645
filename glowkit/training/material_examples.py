"""Draws the segmenter's pictures so that rare classes are seen, and varies them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

from glowkit.core.arrays import Floats, Integers
from glowkit.manifests.labels import IGNORE
from glowkit.models.pictures import WHITE, channels_first, resampled
from glowkit.training.assets import Example
from glowkit.training.labelled_pictures import LabelledPictures
from glowkit.training.material_settings import SegmenterSettings

_LEAST_SHARE = 0.03  # MaterialSeg3D's


class BalancedExamples(torch.utils.data.Dataset[Example]):
    """As with `Examples`, example i depends on nothing but i and the seed."""

    def __init__(self, pictures: LabelledPictures, settings: SegmenterSettings) -> None:
        self._pictures, self._settings = pictures, settings
        self._chances = picture_chances(pictures.counts, settings.balance)

    def __getitem__(self, index: int) -> Example:
        random = np.random.default_rng([self._settings.seed, index])
        item = self._pictures.training[random.choice(len(self._chances), p=self._chances)]
        picture, labels = squared(*self._pictures.read(item), self._settings.resolution)
        if random.random() < self._settings.augment:
            picture, labels = _varied(picture, labels, random)
        return {"picture": picture, "labels": labels}


def picture_chances(counts: Integers, balance: float) -> Floats:
    """From (pictures, classes) counts of pixels. With probability `balance` a class is drawn
    evenly, and then a picture by the share of its object that is of that class.
    """
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    # A few stray pixels of a class would give their picture that class's every draw.
    shares[shares < _LEAST_SHARE] = 0
    shares = shares[:, shares.any(axis=0)]
    labelled = counts.any(axis=1)
    by_class = (shares / shares.sum(axis=0)).mean(axis=1)
    return balance * by_class + (1 - balance) * labelled / labelled.sum()


def squared(picture: Floats, labels: Integers, resolution: int) -> tuple[Tensor, Tensor]:
    """Padded and not stretched, since views of a mesh never are."""

    def padded(image: Tensor, value: float) -> Tensor:
        down, across = (max(image.shape[1:]) - side for side in image.shape[1:])
        margins = across // 2, across - across // 2, down // 2, down - down // 2
        return pad(image, margins, value=value)

    ids = padded(torch.from_numpy(labels.astype(np.uint8))[None], IGNORE)
    return (
        resampled(padded(channels_first(picture), WHITE), resolution),
        interpolate(ids[None], resolution, mode="nearest-exact")[0, 0],
    )


def _varied(picture: Tensor, labels: Tensor, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    if random.random() < 0.5:
        picture, labels = picture.flip(-1), labels.flip(-1)
    # A power leaves the white background as it is in use.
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
