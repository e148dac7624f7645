"""Cut polygons into triangles."""

import numpy as np
from mapbox_earcut import triangulate_float64

from glowkit.core.arrays import Floats, Integers


def triangulate(points: Floats, sizes: Integers) -> Integers:
    """(triangles, 3) rows of `points`, which lists the corners of one polygon after another."""
    starts = np.cumsum(sizes) - sizes
    found = [np.zeros((0, 3), int)]
    for size in np.unique(sizes[sizes >= 3]):
        rows = starts[sizes == size, None] + np.arange(size)
        outlines = points[rows] - points[rows[:, :1]]
        following = np.roll(outlines, -1, axis=1)
        normals = np.cross(outlines, following).sum(axis=1)
        sides = following - outlines
        turns = np.einsum("pca,pa->pc", np.cross(sides, np.roll(sides, -1, axis=1)), normals)
        concave = (turns < 0).any(axis=1) & (size > 3)
        fan = [(0, corner, corner + 1) for corner in range(1, size - 1)]
        found.append(rows[~concave][:, fan].reshape(-1, 3))
        for index in np.flatnonzero(concave):
            found.append(rows[index][_ears(outlines[index], normals[index])])
    triangles = np.concatenate(found)
    polygons = np.repeat(np.arange(len(sizes)), sizes)[triangles[:, 0]]
    return triangles[np.argsort(polygons, kind="stable")]


def _ears(outline: Floats, normal: Floats) -> Integers:
    flat = np.ascontiguousarray(np.delete(outline, np.abs(normal).argmax(), axis=1))
    ears = triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3)
    first, second, third = outline[ears.T]
    backward = np.cross(second - first, third - first) @ normal < 0
    return np.where(backward[:, None], ears[:, ::-1], ears)
