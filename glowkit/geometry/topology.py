"""Which corners, edges and faces of a mesh belong together."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from glowkit.core.arrays import Floats, Integers


def distinct_rows(*columns: NDArray) -> tuple[Integers, Integers]:
    """The first row with each distinct set of values, in sorted order, and every row's number
    among those. Several times quicker than `np.unique` along an axis.
    """
    order = np.lexsort(columns[::-1])
    starts = np.zeros(len(order), bool)
    starts[:1] = True
    for column in columns:
        ordered = column[order]
        starts[1:] |= ordered[1:] != ordered[:-1]
    numbers = np.empty(len(order), np.intp)
    numbers[order] = np.cumsum(starts) - 1
    return order[starts], numbers


def split_by_uv(faces: Integers, corner_uv: Floats) -> tuple[Integers, Integers, Floats]:
    """One vertex for each distinct UV of each vertex: their sources, the new faces, their UVs."""
    uv = np.ascontiguousarray(corner_uv, np.float32).reshape(-1, 2)
    first, numbers = distinct_rows(faces.ravel(), uv.view(np.int64).ravel())
    return faces.ravel()[first], numbers.reshape(-1, 3), uv[first]


def connected_faces(faces: Integers) -> Integers:
    """(faces,) numbers, equal for faces that shared vertices join."""
    count = int(faces.max()) + 1
    ends = faces[:, :2].ravel(), faces[:, 1:].ravel()
    links = coo_array((np.ones(len(ends[0]), bool), ends), (count, count))
    return connected_components(links, directed=False)[1][faces[:, 0]]


def edge_keys(faces: Integers) -> Integers:
    """(faces * 3,) numbers, equal for edges between the same two vertices, either way round.

    Edge `3 * face + corner` runs from that corner to the next.
    """
    starts, ends = faces.astype(np.int64).ravel(), faces[:, [1, 2, 0]].ravel()
    return np.minimum(starts, ends) * (int(faces.max()) + 1) + np.maximum(starts, ends)
