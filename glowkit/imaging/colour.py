"""Transfer curves, tone mapping and colour statistics."""

import numpy as np

from glowkit.core.arrays import Floats, Integers

SRGB_TOE = 0.0031308


def linear_to_srgb(linear: Floats) -> Floats:
    linear = np.clip(linear, 0, 1)
    # NumPy vectorises exp and log on more processors than it does powers.
    curved = 1.055 * np.exp(np.log(np.maximum(linear, SRGB_TOE)) / 2.4) - 0.055
    # The minimum picks the straight part below the toe, and the curve above it.
    return np.minimum(np.minimum(curved, linear * 12.92), 1)


def srgb_to_linear(srgb: Floats) -> Floats:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def to_levels(values: Floats, dtype: type[np.uint8] | type[np.uint16] = np.uint8) -> Integers:
    """Quantises values in [0, 1]."""
    return np.rint(np.clip(values, 0, 1) * np.iinfo(dtype).max).astype(dtype, order="C")


def brightest_channel(colours: Floats) -> Floats:
    """Equals `colours.max(axis=-1)`, which is several times slower on an axis of three."""
    return np.maximum(np.maximum(colours[..., 0], colours[..., 1]), colours[..., 2])


def tone_map(radiance: Floats) -> Floats:
    """Maps linear HDR colours to sRGB in [0, 1] with Khronos PBR Neutral, as glTF viewers do."""
    reflectance, desaturation = 0.04, 0.15
    knee = 0.8 - reflectance
    headroom = 1 - knee

    # With each channel contiguous, NumPy's inner loops run over pixels and not over three values.
    colour = np.array(np.moveaxis(radiance, -1, 0), np.result_type(radiance, np.float32), order="C")
    darkest = np.minimum(colour.min(axis=0), 2 * reflectance)
    colour -= darkest - darkest**2 / (4 * reflectance)
    # Below the knee this makes `compressed` equal `peak`, so colours pass through unchanged.
    peak = np.maximum(colour.max(axis=0), knee)
    compressed = 1 - headroom**2 / (peak + headroom - knee)
    saturation = 1 / (desaturation * (peak - compressed) + 1)
    colour *= compressed * saturation / peak
    colour += compressed * (1 - saturation)
    return np.stack(list(linear_to_srgb(colour)), axis=-1)


def colour_entropy(levels: Integers) -> float:
    """Shannon entropy of (count, 3) 8-bit colours: the mean over channels, from 0 to 8 bits."""
    bits = 0.0
    for channel in levels.T:
        counts = np.bincount(channel)
        shares = counts[counts > 0] / len(channel)
        bits += float((shares * np.log2(1 / shares)).sum())
    return bits / 3
