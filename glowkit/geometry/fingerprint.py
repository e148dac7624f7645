"""Recognise a shape through re-encoding, quantisation, re-ordering and re-texturing."""

import hashlib
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from glowkit.core.arrays import Floats
from glowkit.geometry.mesh import Triangles, triangle_areas

# Quantising real assets to 11 bits, as Draco does by default, moves them by up to 0.0025.
SAME_SHAPE_DISTANCE = 0.003
# A coarser step gives unlike shapes one hash. A finer step gives more copies different hashes.
HASH_STEP = 0.01


def shape_descriptor(triangles: Triangles) -> tuple[float, ...]:
    """Eight integrals over a normalised surface, invariant to rotation and mirroring.

    They are exact or nearly so on each triangle, so they hardly depend on the triangulation.
    """
    areas = triangle_areas(triangles)
    weights = areas / areas.sum()
    points = triangles - weights @ triangles.mean(axis=1)
    # The midpoints of a triangle's sides integrate any quadratic exactly.
    midpoints = (points + points[:, [1, 2, 0]]) / 2
    flat = midpoints.reshape(-1, 3)
    covariance = (flat * np.repeat(weights / 3, 3)[:, None]).T @ flat
    scale = np.sqrt(np.trace(covariance))
    spreads = np.sqrt(np.linalg.eigvalsh(covariance).clip(min=0)) / scale

    normals = np.cross(points[:, 1] - points[:, 0], points[:, 2] - points[:, 0])
    normals /= np.where(areas > 0, 2 * areas, 1)[:, None]
    facings = np.linalg.eigvalsh((normals * weights[:, None]).T @ normals)
    plane_distances = np.abs(np.einsum("fa,fa->f", normals, points[:, 0])) / scale
    values = [
        *spreads[:2],
        *facings[:2],
        weights @ plane_distances,
        np.sqrt(weights @ plane_distances**2),
        np.log(areas.sum() / scale**2) / 4,
        scale / np.linalg.norm(points, axis=2).max(),
    ]
    return tuple(map(float, values))


def plain_fingerprint(descriptor: Sequence[float] | Floats) -> str:
    steps = np.rint(_quantised(np.asarray(descriptor)) / HASH_STEP).astype("<i8")
    return hashlib.sha256(steps.tobytes()).hexdigest()[:16]


def fingerprints(descriptors: Sequence[Sequence[float]]) -> list[str]:
    """The `plain_fingerprint` of each descriptor, adjusted so that near copies agree.

    Two copies of a shape can round to different sides of a step, so descriptors that lie within
    `SAME_SHAPE_DISTANCE` of each other all take the lowest hash among them.
    """
    if not descriptors:
        return []
    # Thousands of copies of one cube must not become millions of pairs.
    points, point_of = np.unique(_quantised(np.array(descriptors)), axis=0, return_inverse=True)
    pairs = KDTree(points).query_pairs(SAME_SHAPE_DISTANCE, p=np.inf, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(points),) * 2)
    _, group_of = csgraph.connected_components(links, directed=False)
    lowest: dict[int, str] = {}
    for group, digest in zip(group_of, map(plain_fingerprint, points), strict=True):
        lowest[group] = min(lowest.get(group, digest), digest)
    return [lowest[group] for group in group_of[point_of.ravel()]]


def _quantised(descriptors: Floats) -> Floats:
    step = SAME_SHAPE_DISTANCE / 10
    return np.rint(descriptors / step) * step
