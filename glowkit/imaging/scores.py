"""Which pixels of an emission map glow, and how far two maps agree on that."""

import numpy as np

from glowkit.core.arrays import Flags, Floats, Integers
from glowkit.imaging.colour import brightest_channel, linear_to_srgb

GLOW_THRESHOLD = 0.01  # linear
SRGB_GLOW_THRESHOLD = float(linear_to_srgb(np.array(GLOW_THRESHOLD)))


def glows(emission: Floats) -> Flags:
    """(..., 3) sRGB to (...)."""
    return brightest_channel(emission) > SRGB_GLOW_THRESHOLD


def emission_dice(predicted: Floats, true: Floats, mask: Floats | Flags | None = None) -> float:
    """Of two (..., 3) sRGB maps, pooled over the pixels that `mask` covers. Two dark maps get 1."""
    counted = True if mask is None else mask > 0
    first, second = glows(predicted) & counted, glows(true) & counted
    total = int(first.sum() + second.sum())
    return 2 * int((first & second).sum()) / total if total else 1.0


def confusion_matrix(true: Integers, found: Integers, count: int) -> Floats:
    """(true class, found class) totals, for classes from 0 to `count` - 1."""
    cells = true.astype(np.intp) * count + found
    return np.bincount(cells, minlength=count**2).reshape(count, count).astype(float)


def class_ious(confusion: Floats) -> Floats:
    """Intersection over union for each class, and NaN for those that neither side has."""
    both = confusion.diagonal()
    either = confusion.sum(axis=0) + confusion.sum(axis=1) - both
    return both / np.where(either > 0, either, np.nan)


def overlap(first: Flags, second: Flags) -> float:
    """Intersection over union. Two empty masks get 1."""
    either = int((first | second).sum())
    return int((first & second).sum()) / either if either else 1.0


# What equal pictures score, so that means stay finite.
MOST_PSNR = 100.0


def pixel_scores(found: Floats, true: Floats, on_object: Flags) -> dict[str, float]:
    """Of (view, height, width, 3) pictures in [0, 1]."""
    frames, similarities = zip(*map(_ssim, found, true), strict=True)
    return {
        "psnr": min(psnr(found, true), MOST_PSNR),
        "ssim": float(np.mean(frames)),
        "object_psnr": min(psnr(found[on_object], true[on_object]), MOST_PSNR),
        "object_ssim": float(np.stack(similarities)[on_object].mean()),
    }


def psnr(first: Floats, second: Floats) -> float:
    """In dB, for values in [0, 1]. Equal or empty arrays score infinity."""
    error = float(np.square(first - second).sum()) / max(first.size, 1)
    return float(-10 * np.log10(error)) if error else float("inf")


def _ssim(found: Floats, true: Floats) -> tuple[float, Floats]:
    """With the Gaussian window of Wang et al.: the frame's score, and each pixel's."""
    from skimage.metrics import structural_similarity  # Only the `model` extra has it.

    frame, pixels = structural_similarity(
        found,
        true,
        data_range=1,
        channel_axis=2,
        gaussian_weights=True,
        use_sample_covariance=False,
        full=True,
    )
    return frame, pixels
