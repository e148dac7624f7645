"""Scores that compare pictures, emission maps, masks and label images without a network."""

from typing import Annotated

import numpy as np

from glowkit.core.arrays import Flags, Floats, Integers
from glowkit.imaging.colour import brightest_channel, linear_to_srgb

GLOW_THRESHOLD = 0.01  # linear
SRGB_GLOW_THRESHOLD = float(linear_to_srgb(np.array(GLOW_THRESHOLD)))
# `pixel_scores` gives equal pictures this PSNR, so that means stay finite.
MAX_PSNR = 100.0


def psnr(first: Floats, second: Floats) -> float:
    """PSNR in dB, for values in [0, 1]. Equal or empty arrays score infinity."""
    error = float(np.square(first - second).sum()) / max(first.size, 1)
    return float(-10 * np.log10(error)) if error else float("inf")


def pixel_scores(
    found: Annotated[Floats, "view h w 3"],
    true: Annotated[Floats, "view h w 3"],
    on_object: Annotated[Flags, "view h w"],
) -> dict[str, float]:
    """PSNR and SSIM, over the whole frames and over the object. All views are pooled."""
    # The base install has no scikit-image, and needs the rest of this module.
    from skimage.metrics import structural_similarity

    as_in_wang_et_al = {"gaussian_weights": True, "use_sample_covariance": False}
    views = [
        structural_similarity(*pair, data_range=1, channel_axis=2, full=True, **as_in_wang_et_al)
        for pair in zip(found, true, strict=True)
    ]
    by_frame, by_pixel = zip(*views, strict=True)
    return {
        "psnr": min(psnr(found, true), MAX_PSNR),
        "ssim": float(np.mean(by_frame)),
        "object_psnr": min(psnr(found[on_object], true[on_object]), MAX_PSNR),
        "object_ssim": float(np.stack(by_pixel)[on_object].mean()),
    }


def glows(emission: Annotated[Floats, "... 3"]) -> Annotated[Flags, "..."]:
    """Which pixels of an sRGB emission map glow."""
    return brightest_channel(emission) > SRGB_GLOW_THRESHOLD


def emission_dice(predicted: Floats, true: Floats, mask: Floats | Flags | None = None) -> float:
    """The Dice score of the pixels that glow in two maps, within `mask`. Two dark maps score 1."""
    counted = True if mask is None else mask > 0
    first, second = glows(predicted) & counted, glows(true) & counted
    total = int(first.sum() + second.sum())
    return 2 * int((first & second).sum()) / total if total else 1.0


def overlap(first: Flags, second: Flags) -> float:
    """The intersection over union of two masks. Two empty masks score 1."""
    either = int((first | second).sum())
    return int((first & second).sum()) / either if either else 1.0


def confusion_matrix(
    true: Integers, found: Integers, count: int
) -> Annotated[Floats, "true_class found_class"]:
    """Counts each pair of classes. The classes run from 0 to `count` - 1."""
    cells = true.astype(np.intp) * count + found
    return np.bincount(cells, minlength=count**2).reshape(count, count).astype(float)


def class_ious(confusion: Floats) -> Annotated[Floats, "classes"]:
    """Each class's intersection over union, or NaN if neither side has the class."""
    both = confusion.diagonal()
    either = confusion.sum(axis=0) + confusion.sum(axis=1) - both
    return both / np.where(either > 0, either, np.nan)
