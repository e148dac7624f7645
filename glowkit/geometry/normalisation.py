"""Decide which triangles are the object, and frame them."""

import numpy as np

from glowkit.geometry.arrays import Flags, Floats
from glowkit.geometry.cameras import OBJECT_RADIUS
from glowkit.geometry.mesh import triangle_areas

# Height over longest side. Points on a line, rounded to float32, come to about 1e-7.
THINNEST_TRIANGLE = 1e-6
STRAY_AREA_SHARE = 0.02
STRAY_DISTANCE_RATIO = 2.0
GROUND_SIZE_RATIO = 8.0


def normalising_transform(vertices: Floats) -> Floats:
    """(4, 4): centres the bounding box, and puts the farthest vertex at `OBJECT_RADIUS`."""
    centre = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    scale = OBJECT_RADIUS / np.linalg.norm(vertices - centre, axis=1).max()
    matrix = np.diag([scale, scale, scale, 1.0])
    matrix[:3, 3] = -centre * scale
    return matrix


def has_area(triangles: Floats) -> Flags:
    """False for triangles collapsed to a line or a point, and for non-finite ones."""
    with np.errstate(invalid="ignore", over="ignore"):
        sides = triangles - triangles[:, [1, 2, 0]]
        longest_squared = np.einsum("fsa,fsa->fs", sides, sides).max(axis=1)
        return 2 * triangle_areas(triangles) > THINNEST_TRIANGLE * longest_squared


def is_on_floor(triangles: Floats) -> Flags:
    """Level triangles near the bottom: things sink a little into the floor that they stand on."""
    heights = triangles[..., 1]
    level = np.ptp(heights, axis=1) <= 1e-5 * np.ptp(triangles[:, 0], axis=0).max()
    return level & (heights[:, 0] <= heights.min() + 0.1 * np.ptp(heights))


def is_ground(triangles: Floats, glows: Flags) -> Flags:
    """A level, unglowing sheet under everything else, and many times as wide."""
    low, high = triangles.min(axis=1), triangles.max(axis=1)
    width = (high.max(axis=0) - low.min(axis=0)).max()
    on_floor = is_on_floor(triangles)
    if on_floor.all():
        return ~on_floor
    body_low, body_high = low[~on_floor].min(axis=0), high[~on_floor].max(axis=0)
    body_size = (body_high - body_low).max()
    # The object's own underside lies on the floor too, but within its outline.
    overhang = np.maximum(body_low - low, high - body_high)[:, [0, 2]].max(axis=1)
    ground = on_floor & (overhang > 0.01 * body_size)
    if width < GROUND_SIZE_RATIO * body_size or glows[ground].any():
        return np.zeros_like(ground)
    return ground


def is_stray(triangles: Floats) -> Flags:
    """Specks that lie beyond an empty shell around the rest and hold almost none of the area."""
    areas = triangle_areas(triangles)
    centres = triangles.mean(axis=1)
    middle = [_weighted_median(centres[:, axis], areas) for axis in range(3)]
    distances = np.linalg.norm(triangles - middle, axis=2)
    order = np.argsort(distances.min(axis=1))
    nearest = distances.min(axis=1)[order]
    reach = np.maximum.accumulate(distances.max(axis=1)[order])
    share_beyond = 1 - np.cumsum(areas[order]) / areas.sum()
    gaps = np.flatnonzero(
        (nearest[1:] > STRAY_DISTANCE_RATIO * reach[:-1]) & (share_beyond[:-1] < STRAY_AREA_SHARE)
    )
    stray = np.zeros(len(triangles), bool)
    if len(gaps):
        stray[order[gaps[0] + 1 :]] = True
    return stray


def object_faces(triangles: Floats, visible: Flags, glows: Flags) -> Flags:
    """Which of (faces, 3, 3) triangles to frame and render, given each one's material."""
    kept = has_area(triangles)
    # A wholly invisible asset keeps its faces, so that it is rejected for that and not as empty.
    if (kept & visible).any():
        kept &= visible
    if kept.any():
        kept[kept] = ~is_stray(triangles[kept])
        kept[kept] = ~is_ground(triangles[kept], glows[kept])
    return kept


def _weighted_median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    return float(values[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)])
