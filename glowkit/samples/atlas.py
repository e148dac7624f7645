"""Gives every patch a padded rectangle of its own in one square texture."""

from dataclasses import dataclass

import numpy as np

from glowkit.samples.canvas import Canvas
from glowkit.samples.shapes import Patch

SIDE = 512
PADDING = 2


@dataclass(frozen=True)
class Slot:
    """A rectangle in texels, without its padding. Tall patches lie on their side in it."""

    left: int
    top: int
    width: int
    height: int
    sideways: bool

    def uvs(self, patch: Patch) -> np.ndarray:
        """(rows, columns, 2), with glTF's origin at the top left."""
        right, up = np.moveaxis((patch.chart - patch.chart.min(axis=(0, 1))) / patch.size, -1, 0)
        local = np.stack([1 - up, 1 - right] if self.sideways else [right, 1 - up], axis=-1)
        return (local * (self.width, self.height) + (self.left, self.top)) / SIDE

    def canvas(self, patch: Patch, rng: np.random.Generator) -> Canvas:
        """The patch upright, running on into the padding so that filtering finds no seam."""
        columns, rows = (self.height, self.width) if self.sideways else (self.width, self.height)
        width, height = patch.size.tolist()
        x, y = _centres(columns) * width, -_centres(rows) * height
        texel = max(width / columns, height / rows)
        return Canvas(x[None], y[:, None], width, height, texel, patch.outline, rng)

    def paste(self, atlas: np.ndarray, painted: np.ndarray) -> None:
        rows = slice(self.top - PADDING, self.top + self.height + PADDING)
        columns = slice(self.left - PADDING, self.left + self.width + PADDING)
        atlas[rows, columns] = np.rot90(painted) if self.sideways else painted


def pack(sizes: np.ndarray) -> list[Slot]:
    """Place (patches, 2) widths and heights on shelves, about as large as they will go."""
    lying = np.sort(sizes, axis=1)[:, ::-1]
    density = SIDE * np.sqrt(0.9 / sizes.prod(axis=1).sum())
    while density > 1:
        texels = np.clip(np.ceil(lying * density), 2, SIDE - 2 * PADDING).astype(int)
        if corners := _shelve((texels + 2 * PADDING).tolist()):
            return [
                Slot(left + PADDING, top + PADDING, width, height, bool(size[1] > size[0]))
                for (left, top), (width, height), size in zip(
                    corners, texels.tolist(), sizes, strict=True
                )
            ]
        density *= 0.96
    raise ValueError(f"{len(sizes)} patches do not fit in a {SIDE} px atlas")


def _shelve(sizes: list[list[int]]) -> list[tuple[int, int]] | None:
    corners = [(0, 0)] * len(sizes)
    shelves: list[list[int]] = []  # the next free left and top of each
    bottom = 0
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index][1]):
        width, height = sizes[index]
        shelf = next((shelf for shelf in shelves if shelf[0] + width <= SIDE), None)
        if shelf is None:
            shelf = [0, bottom]
            shelves.append(shelf)
            bottom += height
            if bottom > SIDE:
                return None
        corners[index] = (shelf[0], shelf[1])
        shelf[0] += width
    return corners


def _centres(count: int) -> np.ndarray:
    return (np.arange(-PADDING, count + PADDING, dtype=np.float32) + 0.5) / count - 0.5
