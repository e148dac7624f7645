"""A mesh file made ready for views to be baked onto it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from glowkit.assets.gltf.scene import Scene
from glowkit.assets.load import frame_scene
from glowkit.core.arrays import Floats
from glowkit.geometry.mesh import Mesh, triangle_areas
from glowkit.geometry.surface import ClearHits, Surface, interpolate
from glowkit.geometry.unwrapping import unwrap
from glowkit.inference.baking.atlas import Atlas
from glowkit.inference.baking.baker import Baker
from glowkit.inference.settings import MeshSettings
from glowkit.rendering.rasteriser import Rasteriser, UvRasteriser


@dataclass(frozen=True)
class PreparedMesh:
    scene: Scene
    rasteriser: Rasteriser
    atlas: Atlas
    uv_fault: str | None  # why it was unwrapped, or None if it kept its own UVs

    @classmethod
    def prepare(
        cls, scene: Scene, settings: MeshSettings, is_clear: ClearHits | None = None
    ) -> Self:
        """The scene is not changed until it is given `atlas.corner_uv`."""
        surface = frame_scene(scene, settings.whole_scene, settings.up)
        corner_uv = own_uv(scene.mesh)
        if fault := (uv_fault(surface, corner_uv) if settings.keep_uvs else "not wanted"):
            corner_uv = new_uv(surface, settings.texture_size)
        atlas = Atlas(surface, corner_uv, settings.texture_size)
        return cls(scene, Rasteriser(surface, is_clear), atlas, fault)

    def baker(self, channels: int) -> Baker:
        return Baker(self.atlas, self.rasteriser, channels)


TEST_POINTS = 100_000
UNWRAP_ATTEMPTS = 3
# Of the surface. Artists' layouts have the odd folded sliver.
MOST_SHARED = 0.002
# Of the surface. A smaller part covers no pixel of a view.
LEAST_PART = 1e-6
# Rounding puts UVs this far outside their square.
OVERHANG = 1e-3
# A face is starved under this share of the texels that a perfect layout would give it.
LEAST_DENSITY, MOST_STARVED = 0.05, 0.1


def own_uv(mesh: Mesh) -> Floats:
    """(faces, 3, 2), moved by whole tiles towards the unit square, which changes nothing."""
    corner_uv = np.nan_to_num(mesh.uv[mesh.faces], posinf=0, neginf=0)
    return (corner_uv - np.floor(np.median(corner_uv, axis=(0, 1)))).astype(np.float32)


def new_uv(surface: Surface, resolution: int) -> Floats:
    """xatlas now and then folds a chart over itself. Those faces are then cut loose."""
    faces, weights = surface.scatter(TEST_POINTS)
    apart = np.zeros(len(surface.areas), bool)
    for _ in range(UNWRAP_ATTEMPTS):
        corner_uv = unwrap(surface, resolution, apart)
        found = UvRasteriser(corner_uv).at(interpolate(corner_uv, faces, weights)).faces
        is_covered = (found != faces) & (found >= 0)
        if is_covered.mean() <= MOST_SHARED:
            break
        apart[faces[is_covered]] = apart[found[is_covered]] = True
    return corner_uv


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
    rasteriser = UvRasteriser(corner_uv)
    found = rasteriser.at(interpolate(corner_uv, faces, weights)).faces
    if (found < 0).mean() > MOST_SHARED:
        return "partly missing"
    if (found != faces).mean() > MOST_SHARED:
        return "overlapping"
    if _loses_a_part(surface, corner_uv, rasteriser):
        return "missing or overlapping on a small part"
    densities = uv_areas[faces] / surface.areas[faces] * surface.areas[surface.shown].sum()
    return "too small" if (densities < LEAST_DENSITY).mean() > MOST_STARVED else None


def _loses_a_part(surface: Surface, corner_uv: Floats, rasteriser: UvRasteriser) -> bool:
    """An LED is too little of the surface to count by area, and may be all that glows."""
    areas = surface.areas * surface.shown
    is_lost = rasteriser.at(corner_uv.mean(axis=1)).faces != np.arange(len(areas))
    whole, lost = (np.bincount(surface.parts, it) for it in (areas, areas * is_lost))
    return bool(((lost > whole / 2) & (whole > LEAST_PART * areas.sum())).any())
