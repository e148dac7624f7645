"""Measure how far apart a mesh's separate bodies stand."""

from typing import NamedTuple

import numpy as np

from glowkit.core.arrays import Floats, Integers
from glowkit.geometry.mesh import Triangles, triangle_areas
from glowkit.geometry.normalisation import is_on_floor

# The bounding box is divided into this many cubes, so a flat scene gets smaller voxels.
VOXEL_COUNT = 2**22
MOST_VOXELS_PER_SIDE = 1024
# A smaller share of the surface is a detail, such as a spark or a screw, and not a second object.
SMALLEST_BODY_SHARE = 0.1
MOST_PIECES = 2000
_POINTS_PER_BATCH = 2**21


class Clusters(NamedTuple):
    """How a surface divides into pieces. A piece is a set of triangles that touch."""

    # The widest empty gap between substantial groups of pieces, over the widest piece's size.
    # Gaps are between boxes, so a ring that floats around a handle is not apart from it.
    gap: float
    largest_piece_share: float  # of the area; tiny for many objects, even if they stand close


def measure_clusters(triangles: Triangles) -> Clusters:
    """Objects that are joined only by a floor count as separate."""
    whole = _measure(triangles)
    standing = ~is_on_floor(triangles)
    if standing.all() or not standing.any():
        return whole
    above = _measure(triangles[standing])
    return Clusters(
        max(whole.gap, above.gap), min(whole.largest_piece_share, above.largest_piece_share)
    )


def _measure(triangles: Triangles) -> Clusters:
    # These take 0.4 s to import, and most processes need only the `Clusters` type.
    from scipy import ndimage
    from scipy.cluster import hierarchy

    origin = triangles.min(axis=0).min(axis=0)
    extent = triangles.max(axis=0).max(axis=0) - origin
    voxel = max(np.cbrt(extent.prod() / VOXEL_COUNT), extent.max() / MOST_VOXELS_PER_SIDE)
    corners = ((triangles - origin) / voxel + 0.5).astype(np.float32)
    labels, count = ndimage.label(_voxelise(corners, extent / voxel + 2), np.ones((3, 3, 3)))
    if count < 2:
        return Clusters(gap=0.0, largest_piece_share=1.0)
    piece_of_face = labels[tuple(corners[:, 0].astype(int).T)] - 1
    areas = np.bincount(piece_of_face, triangle_areas(triangles), count)
    largest = np.argsort(-areas)[:MOST_PIECES]
    boxes = ndimage.find_objects(labels)
    low = np.array([[axis.start for axis in boxes[piece]] for piece in largest])
    high = np.array([[axis.stop for axis in boxes[piece]] for piece in largest])
    first, second = np.triu_indices(len(largest), k=1)
    apart = np.maximum(low[first] - high[second], low[second] - high[first]).clip(min=0)

    # Join the nearest groups first. Gaps count until one group holds nearly all of the surface.
    shares = list(areas[largest] / areas[largest].sum())
    gap = 0.0
    for one, other, distance, _ in hierarchy.linkage(np.linalg.norm(apart, axis=1), "single"):
        if max(shares) > 1 - SMALLEST_BODY_SHARE:
            break
        shares.append(shares[int(one)] + shares[int(other)])
        gap = distance
    return Clusters(float(gap / (high - low).max()), float(areas.max() / areas.sum()))


def _voxelise(corners: Floats, shape: Floats) -> Integers:
    """Samples each triangle at less than a voxel's spacing, so that thin parts stay connected."""
    grid = np.zeros(shape.astype(int), np.uint8)
    grid[tuple(corners[:, 0].astype(int).T)] = 1
    opposite_sides = np.abs(corners[:, [1, 2, 0]] - corners[:, [2, 0, 1]]).max(axis=2)
    # Samples fan out from the sharpest corner, so the cost of a sliver is linear in its length.
    apex = opposite_sides.argmin(axis=1)
    lengths = np.column_stack([opposite_sides.max(axis=1), opposite_sides.min(axis=1)])
    powers = np.ceil(np.log2(np.maximum(lengths, 1))).astype(int)
    kinds = powers @ [32, 1]
    for kind in np.unique(kinds):
        along, across = np.meshgrid(
            *(np.linspace(0, 1, 2**power + 1) for power in divmod(kind, 32))
        )
        weights = np.stack([1 - along, along * across, along * (1 - across)], axis=2).reshape(-1, 3)
        faces = np.flatnonzero(kinds == kind)
        for batch in np.array_split(faces, len(faces) * len(weights) // _POINTS_PER_BATCH + 1):
            fans = corners[batch[:, None], (apex[batch, None] + [0, 1, 2]) % 3]
            points = weights.astype(np.float32) @ fans
            grid[tuple(points.reshape(-1, 3).astype(np.int16).T)] = 1
    return grid
