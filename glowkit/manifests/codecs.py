"""Images as bytes: lossless JPEG XL for maps, and high-throughput JPEG 2000 for HDR layers."""

from typing import Annotated

import imagecodecs
import numpy as np

from glowkit.core.arrays import Floats, Integers
from glowkit.imaging.colour import to_levels

# JPEG XL effort levels. A quick image decodes three times as fast, and is a fifth larger.
SMALL_EFFORT, QUICK_EFFORT = 5, 2
BRIGHTEST_RADIANCE = 10_000.0
# Layers are stored as asinh(sqrt(radiance)): a gamma curve in the range that a display shows,
# and logarithmic above it, where tone mapping looks only at ratios.
_LAYER_LEVELS = 2**16
_LAYER_STEP = float(np.arcsinh(np.sqrt(BRIGHTEST_RADIANCE))) / (_LAYER_LEVELS - 1)
_RADIANCE_OF_LEVEL = (np.sinh(np.arange(_LAYER_LEVELS) * _LAYER_STEP) ** 2).astype(np.float32)


def encode_jpeg_xl(levels: Integers, effort: int = SMALL_EFFORT) -> bytes:
    """Losslessly encodes a uint8 or uint16 image of up to three channels."""
    return bytes(
        imagecodecs.jpegxl_encode(
            np.ascontiguousarray(levels), lossless=True, effort=effort, numthreads=1
        )
    )


def decode_jpeg_xl(data: bytes) -> Integers:
    return imagecodecs.jpegxl_decode(data, numthreads=1)


def encode_map(
    values: Floats, dtype: type[np.uint8] | type[np.uint16] = np.uint8, effort: int = SMALL_EFFORT
) -> bytes:
    return encode_jpeg_xl(to_levels(values, dtype), effort)


def decode_map(data: bytes) -> Floats:
    levels = decode_jpeg_xl(data)
    return levels.astype(np.float32) / np.float32(np.iinfo(levels.dtype).max)


def encode_layer(radiance: Annotated[Floats, "height width 3"], step: float) -> bytes:
    """Encodes linear radiance. `step` is the quantisation step, as a share of the range."""
    curved = np.arcsinh(np.sqrt(np.clip(radiance, 0, BRIGHTEST_RADIANCE)))
    levels = np.rint(curved / _LAYER_STEP).astype(np.uint16, order="C")
    return bytes(
        imagecodecs.htj2k_encode(levels, level=step, rgb=True, planar=False, reversible=False)
    )


def decode_layer(data: bytes, pixels: Integers) -> Annotated[Floats, "pixels 3"]:
    """Returns the linear radiance of the pixels at these flat indices."""
    levels = imagecodecs.htj2k_decode(data, planar=False).reshape(-1, 3)
    return _RADIANCE_OF_LEVEL.take(levels.take(pixels, axis=0))
