"""A canvas of texels for each patch, and the coverage masks that are drawn on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter, map_coordinates

from glowkit.samples.shapes import Outline

Colour = tuple[float, float, float]  # sRGB in [0, 1]
_NOISE_SIDE = 512
_NOISE_FEATURE = 24


@dataclass(frozen=True)
class Canvas:
    """A patch's texel centres in world units. The origin is its middle, x is right and y is up."""

    x: Annotated[np.ndarray, "1 columns"]
    y: Annotated[np.ndarray, "rows 1"]
    width: float
    height: float
    texel: float
    outline: Outline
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
        """Distance inward from the border. The seam of a sleeve does not count as a border."""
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


class Texels:
    """The PBR values painted on one canvas. `colour` and `emission` are sRGB."""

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


Pattern = Callable[[Canvas], np.ndarray]  # (rows, columns) in [0, 1]


def within(pattern: Pattern, width: float, height: float, x: float = 0, y: float = 0) -> Pattern:
    """Confine a pattern to a window, sized and offset in fractions of the canvas."""

    def draw(canvas: Canvas) -> np.ndarray:
        window = replace(
            canvas,
            x=canvas.x - x * canvas.width,
            y=canvas.y - y * canvas.height,
            width=width * canvas.width,
            height=height * canvas.height,
        )
        # A full-width window runs on into the padding, or bands would break at every seam.
        window = replace(window, outline="sleeve" if width == 1 else "rectangle")
        return pattern(window) * window.inside(-window.edge_distance())

    return draw


def tiled(pattern: Pattern, columns: int, rows: int = 1) -> Pattern:
    def draw(canvas: Canvas) -> np.ndarray:
        width, height = canvas.width / columns, canvas.height / rows
        x = (canvas.x + canvas.width / 2) % width - width / 2
        y = (canvas.y + canvas.height / 2) % height - height / 2
        return pattern(replace(canvas, x=x, y=y, width=width, height=height))

    return draw


def solid(canvas: Canvas) -> np.ndarray:
    return np.ones(canvas.shape, dtype=np.float32)


def band(height: float, y: float = 0) -> Pattern:
    return within(solid, 1, height, y=y)


def pill(canvas: Canvas) -> np.ndarray:
    return canvas.inside(_rounded_distance(canvas, canvas.reach))


def slots(columns: int, rows: int = 1) -> Pattern:
    return tiled(
        within(pill, 0.66 if columns > 1 else 0.98, 0.6 if rows > 1 else 0.98), columns, rows
    )


def keys(columns: int, rows: int) -> Pattern:
    return tiled(within(solid, 0.74, 0.72), columns, rows)


def frame(line: float, corner: float = 0.04) -> Pattern:
    def draw(canvas: Canvas) -> np.ndarray:
        distance = _rounded_distance(canvas, min(corner, canvas.reach))
        return canvas.inside(np.abs(distance + line / 2) - line / 2)

    return draw


def ring(inner: float, outer: float) -> Pattern:
    """Radii are fractions of the largest circle that fits."""
    return lambda canvas: canvas.inside(
        np.maximum(inner * canvas.reach - canvas.radius, canvas.radius - outer * canvas.reach)
    )


def disc(radius: float) -> Pattern:
    return ring(-1, radius)


def diamond(canvas: Canvas) -> np.ndarray:
    spread = np.abs(canvas.x) / canvas.width + np.abs(canvas.y) / canvas.height
    return canvas.inside((spread - 0.45) * 1.5 * canvas.reach)


def stripes(count: int, chevrons: bool = False) -> Pattern:
    def draw(canvas: Canvas) -> np.ndarray:
        pitch = canvas.width / count
        slant = 0.7 * (np.abs(canvas.y) if chevrons else canvas.y)
        return canvas.inside(np.abs((canvas.x + slant) % pitch - pitch / 2) - pitch / 4)

    return draw


def wave(cycles: int, line: float = 0.22) -> Pattern:
    def draw(canvas: Canvas) -> np.ndarray:
        rate, swing = 2 * np.pi * cycles / canvas.width, (0.48 - line / 2) * canvas.height
        slope = swing * rate * np.cos(rate * canvas.x)
        distance = np.abs(canvas.y - swing * np.sin(rate * canvas.x)) / np.hypot(1, 0.6 * slope)
        return canvas.inside(distance - line * canvas.height / 2)

    return draw


def bars(levels: Sequence[float]) -> Pattern:
    def draw(canvas: Canvas) -> np.ndarray:
        column = np.clip((canvas.x / canvas.width + 0.5) * len(levels), 0, len(levels) - 1)
        tops = (np.asarray(levels)[column.astype(int)] - 0.5) * canvas.height
        return canvas.inside(canvas.y - tops) * tiled(within(solid, 0.7, 2), len(levels))(canvas)

    return draw


def listing(lengths: Sequence[float]) -> Pattern:
    """Lines of text, too small to read."""
    return lambda canvas: bars(lengths)(canvas.transposed()).T


def radar(canvas: Canvas) -> np.ndarray:
    sweep = (np.arctan2(canvas.y, canvas.x) / np.pi + 1) / 2
    rings = ring(0.86, 1)(canvas) + ring(0.42, 0.52)(canvas)
    return np.maximum(rings, disc(0.9)(canvas) * (0.3 + 0.6 * sweep**2))


def blobs(canvas: Canvas) -> np.ndarray:
    across, up, radii = canvas.rng.uniform((-0.42, -0.45, 0.08), (0.42, 0.45, 0.2), (10, 3)).T
    x, y = canvas.x[..., None] - across * canvas.width, canvas.y[..., None] - up * canvas.height
    # Summed fields merge where blobs come close, as wax does.
    field = np.exp(-(x**2 + 0.6 * y**2) / (1.6 * radii * canvas.reach) ** 2).sum(axis=-1)
    return canvas.inside((0.5 - field) * 0.06)


def text(word: str) -> Pattern:
    def draw(canvas: Canvas) -> np.ndarray:
        lettering = _lettering(word)
        aspect = lettering.width / lettering.height
        # Letters may stretch a little to fill their board.
        width = min(canvas.width, 1.3 * aspect * canvas.height)
        height = min(canvas.height, 1.7 * canvas.width / aspect)
        columns, rows = (max(2, round(side / canvas.texel)) for side in (width, height))
        pixels = np.asarray(lettering.resize((columns, rows), Image.Resampling.BOX)) / 255
        lookup = np.broadcast_arrays(
            (0.5 - canvas.y / height) * rows - 0.5, (0.5 + canvas.x / width) * columns - 0.5
        )
        return map_coordinates(pixels, lookup, order=1, mode="grid-constant")

    return draw


@cache
def _noise_tile() -> np.ndarray:
    white = np.random.default_rng(0).standard_normal((_NOISE_SIDE, _NOISE_SIDE), dtype=np.float32)
    octaves = [sigma**1.7 * gaussian_filter(white, sigma, mode="wrap") for sigma in (1, 3, 8)]
    tile = np.sum(octaves, axis=0)
    return (tile - tile.mean()) / tile.std()


@cache
def _lettering(word: str) -> Image.Image:
    image = Image.new("L", (96 * len(word), 128))
    font = ImageFont.load_default(72)
    ImageDraw.Draw(image).text((8, 8), word, fill=255, font=font, stroke_width=3)
    return image.crop(image.getbbox())


def _rounded_distance(canvas: Canvas, corner: float) -> np.ndarray:
    across = np.abs(canvas.x) - canvas.width / 2 + corner
    up = np.abs(canvas.y) - canvas.height / 2 + corner
    outside = np.hypot(np.maximum(across, 0), np.maximum(up, 0))
    return outside + np.minimum(np.maximum(across, up), 0) - corner
