"""The scores that need no network. Each pools an asset's pixels over its views."""

import math

import numpy as np
from scipy.ndimage import maximum_filter
from skimage.metrics import structural_similarity

from glowkit.core.arrays import Flags, Floats
from glowkit.imaging.colour import psnr
from glowkit.imaging.scores import glows

# What equal pictures score, so that means stay finite.
MOST_PSNR = 100.0
# Of the frame's side: 16 px at 512.
_GLARE_REACH = 1 / 32


def likeness(found: Floats, true: Floats, on_object: Flags) -> dict[str, float]:
    """Of (view, height, width, 3) pictures in [0, 1]."""
    frames, similarities = zip(*map(_ssim, found, true), strict=True)
    return {
        "psnr": min(psnr(found, true), MOST_PSNR),
        "ssim": float(np.mean(frames)),
        "object_psnr": min(psnr(found[on_object], true[on_object]), MOST_PSNR),
        "object_ssim": float(np.stack(similarities)[on_object].mean()),
    }


def near_glow(emission: Floats, on_object: Flags) -> Flags:
    """The pixels of the object that do not glow, beside some that do."""
    glowing, window = glows(emission), 2 * math.ceil(_GLARE_REACH * emission.shape[1]) + 1
    return maximum_filter(glowing, (1, window, window)) & on_object & ~glowing


def mean_error(found: Floats, true: Floats, where: Flags) -> float:
    return float(np.abs(found[where] - true[where]).mean()) if where.any() else math.nan


def _ssim(found: Floats, true: Floats) -> tuple[float, Floats]:
    """With the Gaussian window of Wang et al.: the frame's score, and each pixel's."""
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
