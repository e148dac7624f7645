"""The texels of one patch, addressed in world units, and the PBR values painted on them."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter

from glowkit.samples.shapes import AssetSummary

Colour = tuple[float, float, float]  # sRGB in [0, 1]

_NOISE_SIDE = 512
_NOISE_FEATURE = 24


@dataclass(frozen=True)
class Canvas:
    """Texel centres, with the origin in the middle, x to the right and y up."""

    x: np.ndarray  # (1, columns)
    y: np.ndarray  # (rows, 1)
    width: float
    height: float
    texel: float
    outline: AssetSummary
    rng: np.random.Generator

    @property
    def shape(self) -> tuple[int, int]:
        return self.y.size, self.x.size

    @property
    def radius(self) -> np.ndarray:
        return np.hypot(self.x, self.y)

    @property
    def reach(self) -> float:
        """The radius of the largest circle that fits."""
        return min(self.width, self.height) / 2

    def inside(self, signed_distance: np.ndarray) -> np.ndarray:
        """Anti-aliased coverage of the region where the distance is negative."""
        return np.broadcast_to(np.clip(0.5 - signed_distance / self.texel, 0, 1), self.shape)

    def edge_distance(self) -> np.ndarray:
        """Distance in from the border. A sleeve's seam is no border."""
        if self.outline == "disc":
            return self.reach - self.radius
        vertical = self.height / 2 - np.abs(self.y)
        if self.outline == "sleeve":
            return np.broadcast_to(vertical, self.shape)
        return np.minimum(vertical, self.width / 2 - np.abs(self.x))

    def noise(self, size_x: float, size_y: float | None = None) -> np.ndarray:
        """Fresh fractal noise of unit variance, with features of the given size."""
        row, column = self.rng.integers(_NOISE_SIDE, size=2)
        rows = np.floor(self.y[:, 0] * _NOISE_FEATURE / (size_y or size_x)).astype(int) + row
        columns = np.floor(self.x[0] * _NOISE_FEATURE / size_x).astype(int) + column
        return _noise_tile()[rows[:, None] % _NOISE_SIDE, columns % _NOISE_SIDE]

    def transposed(self) -> "Canvas":
        """Swap the axes; transpose what is painted to swap them back."""
        return replace(self, x=self.y.T, y=self.x.T, width=self.height, height=self.width)


class Surface:
    """Float images of one canvas. `colour` and `emission` are sRGB."""

    def __init__(self, canvas: Canvas, colour: Colour, metallic: float, roughness: float) -> None:
        self.colour = np.full((*canvas.shape, 3), colour, dtype=np.float32)
        self.metallic = np.full(canvas.shape, metallic, dtype=np.float32)
        self.roughness = np.full(canvas.shape, roughness, dtype=np.float32)
        self.emission = np.zeros_like(self.colour)

    def shade(self, change: np.ndarray) -> None:
        """Brighten by a fraction, or darken where it is negative."""
        self.colour *= (1 + change)[..., None]

    def cover(
        self,
        mask: np.ndarray,
        colour: ArrayLike,
        metallic: float = 0,
        roughness: float | None = None,
    ) -> None:
        self.colour += mask[..., None] * (np.asarray(colour, dtype=np.float32) - self.colour)
        self.metallic += mask * (metallic - self.metallic)
        if roughness is not None:
            self.roughness += mask * (roughness - self.roughness)


@cache
def _noise_tile() -> np.ndarray:
    white = np.random.default_rng(0).standard_normal((_NOISE_SIDE, _NOISE_SIDE), dtype=np.float32)
    octaves = [sigma**1.7 * gaussian_filter(white, sigma, mode="wrap") for sigma in (1, 3, 8)]
    tile = np.sum(octaves, axis=0)
    return (tile - tile.mean()) / tile.std()
