"""Decide whether a mesh's own UVs can hold a baked texture."""

import numpy as np

from glowkit.geometry.arrays import Floats
from glowkit.geometry.mesh import Mesh, triangle_areas
from glowkit.geometry.surface import Surface, interpolate
from glowkit.rendering.rasteriser import UvRasteriser

TEST_POINTS = 100_000
# Of the surface. Artists' layouts have the odd folded sliver.
MOST_SHARED = 0.002
# Rounding puts UVs this far outside their square.
OVERHANG = 1e-3
# A face is starved under this share of the texels that a perfect layout would give it.
LEAST_DENSITY, MOST_STARVED = 0.05, 0.1


def own_uv(mesh: Mesh) -> Floats:
    """(faces, 3, 2), moved by whole tiles towards the unit square, which changes nothing."""
    corner_uv = np.nan_to_num(mesh.uv[mesh.faces], posinf=0, neginf=0)
    return (corner_uv - np.floor(np.median(corner_uv, axis=(0, 1)))).astype(np.float32)


def uv_fault(surface: Surface, corner_uv: Floats) -> str | None:
    """What is wrong with these UVs, as a word that describes them, or None."""
    uv_areas = triangle_areas(np.pad(corner_uv, [(0, 0), (0, 0), (0, 1)]))
    if not uv_areas.any():
        return "missing"
    if np.abs(corner_uv - 0.5).max() > 0.5 + OVERHANG:
        return "tiled"
    # Known without rays, which are slow through deep stacks of faces.
    if uv_areas.sum() > 1 + MOST_SHARED:
        return "overlapping"
    faces, weights = surface.scatter(TEST_POINTS)
    found = UvRasteriser(corner_uv).at(interpolate(corner_uv, faces, weights)).faces
    if (found < 0).mean() > MOST_SHARED:
        return "partly missing"
    if (found != faces).mean() > MOST_SHARED:
        return "overlapping"
    densities = uv_areas[faces] / surface.areas[faces] * surface.areas[surface.shown].sum()
    return "too small" if (densities < LEAST_DENSITY).mean() > MOST_STARVED else None
