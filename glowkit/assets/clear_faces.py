"""Find the faces that their material, or the transparent parts of its texture, hide wholly.

Curation and the model commands both leave those faces out, so that they frame an asset alike.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray

from glowkit.core.arrays import Flags, Floats

# A surface at least this opaque is in the maps. One that is never so opaque is invisible.
LEAST_VISIBLE_ALPHA = 0.05
_CLEAR_ALPHA = 0.01
_MOST_CELLS = 256


@dataclass(frozen=True)
class AlphaGrid:
    """The highest alpha in each cell of a coarse grid over a texture, top row first."""

    cells: Annotated[Floats, "rows columns"]
    size: tuple[int, int]  # the texture's width and height

    @classmethod
    def of(cls, alpha: Annotated[NDArray, "height width"], opaque: float = 1) -> Self:
        height, width = alpha.shape
        for axis, size in ((1, width), (0, height)):
            count = min(size, _MOST_CELLS)
            alpha = np.maximum.reduceat(alpha, np.arange(count) * size // count, axis)
        return cls(alpha / opaque, (width, height))

    def clear_faces(self, corner_uv: Annotated[Floats, "faces 3 2"], repeats: bool) -> Flags:
        """Counts the opaque cells in each face's bounding rectangle, with a summed-area table."""
        uv, counts = np.nan_to_num(corner_uv, posinf=0, neginf=0), np.array(self.cells.shape[::-1])
        # Filtering reaches half a texel, and a cell's edge can be out by a whole one.
        margin = (0.5 + (counts < self.size)) / self.size
        first = np.floor((uv.min(axis=1) - margin) * counts)
        span = np.minimum(np.ceil((uv.max(axis=1) + margin) * counts) - first, counts)
        left, top = (first % counts).astype(int).T
        right, bottom = (first % counts + span).astype(int).T
        # The grid is doubled both ways, for rectangles that wrap around.
        opaque = np.tile(self.cells > _CLEAR_ALPHA, (2, 2))
        table = np.pad(opaque.cumsum(axis=0).cumsum(axis=1), (1, 0))
        seen = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
        return (seen == 0) & (repeats | ((uv >= 0) & (uv <= 1)).all(axis=(1, 2)))


def hidden_faces(
    corner_uv: Annotated[Floats, "faces 3 2"],
    shows: Callable[[float], bool],
    grid: AlphaGrid | None,
    repeats: bool,
) -> Flags:
    """`shows` tells whether the material can be seen where no texel's alpha is over a given value.

    `grid` is None unless alpha comes from one texture that is read plainly at `corner_uv`.
    """
    if grid and shows(1) and not shows(_CLEAR_ALPHA):
        return grid.clear_faces(corner_uv, repeats)
    return np.full(len(corner_uv), not shows(1))
