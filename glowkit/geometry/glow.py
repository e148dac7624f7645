"""Which pixels of an emission map glow, and how far two maps agree on that."""

import numpy as np

from glowkit.geometry.arrays import Flags, Floats
from glowkit.geometry.colour import brightest_channel, linear_to_srgb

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
