"""Decide which triangles are the object, and frame them."""

from typing import Annotated

import numpy as np

from glowkit.core.arrays import Flags, Floats
from glowkit.geometry.cameras import OBJECT_RADIUS
from glowkit.geometry.mesh import Triangles, triangle_areas

# A triangle's height over its longest side. Collinear points in float32 come to about 1e-7.
THINNEST_TRIANGLE = 1e-6
STRAY_AREA_SHARE = 0.02
STRAY_DISTANCE_RATIO = 2.0
GROUND_SIZE_RATIO = 8.0
# On a floor this wide the object covers a few pixels, so even a thick or glowing floor is ground.
VAST_GROUND_SIZE_RATIO = 100.0
# Blender's importers put a non-finite vertex at the origin. Out here, its faces fail `has_area`.
OUT_OF_REACH = 1e15


def normalising_transform(vertices: Annotated[Floats, "n 3"]) -> Annotated[Floats, "4 4"]:
    """Centres the bounding box, and puts the farthest vertex at `OBJECT_RADIUS`."""
    centre = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    scale = OBJECT_RADIUS / np.linalg.norm(vertices - centre, axis=1).max()
    matrix = np.diag([scale, scale, scale, 1.0])
    matrix[:3, 3] = -centre * scale
    return matrix


def has_area(triangles: Triangles) -> Flags:
    """False for triangles collapsed to a line or a point, and for non-finite ones."""
    with np.errstate(invalid="ignore", over="ignore"):
        sides = triangles - triangles[:, [1, 2, 0]]
        longest_squared = np.einsum("fsa,fsa->fs", sides, sides).max(axis=1)
        return 2 * triangle_areas(triangles) > THINNEST_TRIANGLE * longest_squared


def is_on_floor(triangles: Triangles) -> Flags:
    """Flags level triangles near the bottom. Objects often sink a little into their floor."""
    heights = triangles[..., 1]
    return _is_level(triangles) & (heights[:, 0] <= heights.min() + 0.1 * np.ptp(heights))


def is_ground(triangles: Triangles, glows: Flags) -> Flags:
    """Flags a level sheet or slab that lies under everything else and is many times as wide."""
    sheet = _floor_beyond_object(triangles, is_on_floor(triangles), GROUND_SIZE_RATIO)
    if sheet.any() and not glows[sheet].any():
        return sheet
    vast = _floor_beyond_object(triangles, _is_in_slab(triangles), VAST_GROUND_SIZE_RATIO)
    holds_all_the_glow = glows[vast].any() and not glows[~vast].any()
    return np.zeros_like(vast) if holds_all_the_glow else vast


def is_stray(triangles: Triangles) -> Flags:
    """Flags specks that lie far from everything else and have almost none of the area."""
    areas = triangle_areas(triangles)
    centres = triangles.mean(axis=1)
    middle = [_weighted_quantile(centres[:, axis], areas, 0.5) for axis in range(3)]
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


def object_faces(triangles: Triangles, visible: Flags, glows: Flags) -> Flags:
    """Flags the triangles to frame and render. `visible` and `glows` describe their materials."""
    kept = has_area(triangles)
    # A wholly invisible asset keeps its faces, so that it is rejected for that and not as empty.
    if (kept & visible).any():
        kept &= visible
    if kept.any():
        kept[kept] = ~is_stray(triangles[kept])
        if (ground := is_ground(triangles[kept], glows[kept])).any():
            kept[kept] = ~ground
            # A speck above a wide floor is far from everything only after the floor is removed.
            kept[kept] = ~is_stray(triangles[kept])
    return kept


def _is_level(triangles: Triangles) -> Flags:
    return np.ptp(triangles[..., 1], axis=1) <= 1e-5 * np.ptp(triangles[:, 0], axis=0).max()


def _is_in_slab(triangles: Triangles) -> Flags:
    """Triangles no higher than the main level surface, if what lies below that is thin."""
    heights, level = triangles[..., 1], _is_level(triangles)
    if not level.any():
        return level
    # A slab's underside has half of the level area, and its top the other half.
    top = _weighted_quantile(heights[level, 0], triangle_areas(triangles[level]), 0.75)
    width = np.ptp(triangles[:, 0], axis=0).max()
    return (heights.max(axis=1) <= top + 1e-5 * width) & (top - heights.min() < 0.05 * width)


def _floor_beyond_object(triangles: Triangles, floor: Flags, size_ratio: float) -> Flags:
    """The `floor` triangles that reach beyond the rest, if they span `size_ratio` times as far."""
    if floor.all() or not floor.any():
        return np.zeros_like(floor)
    body = triangles[~floor]
    body = body[~is_stray(body)].reshape(-1, 3)
    body_size = np.ptp(body, axis=0).max()
    if np.ptp(triangles[floor].reshape(-1, 3), axis=0).max() < size_ratio * body_size:
        return np.zeros_like(floor)
    # The object's own underside lies on the floor too, but within its outline.
    overhang = np.maximum(body.min(axis=0) - triangles, triangles - body.max(axis=0))
    return floor & (overhang[..., [0, 2]].max(axis=(1, 2)) > 0.01 * body_size)


def _weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    order = np.argsort(values)
    return float(values[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() * share)])
