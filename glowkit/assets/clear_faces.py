"""A coarse grid of a texture's alpha, which finds the faces that lie wholly in its clear parts."""

import numpy as np
from numpy.typing import NDArray

from glowkit.core.arrays import Flags, Floats

# A surface at least this opaque is in the maps; one that is never so opaque is invisible.
LEAST_VISIBLE_ALPHA = 0.05
CLEAR_ALPHA = 0.01
ALPHA_CELLS = 256


def highest_in_cells(alpha: NDArray) -> NDArray:
    """Of (height, width) texels, top row first."""
    for axis in (1, 0):
        size = alpha.shape[axis]
        cells = min(size, ALPHA_CELLS)
        alpha = np.maximum.reduceat(alpha, np.arange(cells) * size // cells, axis)
    return alpha


def sees_only_clear_cells(corner_uvs: Floats, alpha_cells: Floats, size: tuple[int, int]) -> Flags:
    """Counts the opaque cells in each face's bounding rectangle with a summed-area table.

    `size` is the texture's width and height.
    """
    cells = np.array(alpha_cells.shape[::-1])
    # Filtering reaches half a texel, and a cell's edge can be out by a whole one.
    margin = (0.5 + (cells < size)) / size
    first = np.floor((corner_uvs.min(axis=1) - margin) * cells)
    span = np.minimum(np.ceil((corner_uvs.max(axis=1) + margin) * cells) - first, cells)
    left, top = (first % cells).astype(int).T
    right, bottom = (first % cells + span).astype(int).T
    # Doubled both ways, for rectangles that wrap around.
    opaque = np.tile(alpha_cells > CLEAR_ALPHA, (2, 2))
    table = np.pad(opaque.cumsum(axis=0).cumsum(axis=1), (1, 0))
    return table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left] == 0
