"""Prepares a mesh for baking: frames it, and keeps its UVs or unwraps it."""

from dataclasses import dataclass
from typing import Annotated, Self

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

TEST_POINTS = 100_000
UNWRAP_ATTEMPTS = 3
# The share of the surface that may overlap. Artists' layouts often have a few folded slivers.
MAX_OVERLAP = 0.002
# A part that has less than this share of the surface covers no pixel of a view.
MIN_PART_SHARE = 1e-6
# Rounding can put UVs this far outside the unit square.
UV_TOLERANCE = 1e-3
# A face is undersampled if it has less than MIN_DENSITY of the texels that a perfect layout would
# give it. At most MAX_UNDERSAMPLED of the surface may be undersampled.
MIN_DENSITY, MAX_UNDERSAMPLED = 0.05, 0.1


@dataclass(frozen=True)
class PreparedMesh:
    """A scene, the rasteriser that draws its views, and the atlas that they are baked into."""

    scene: Scene
    rasteriser: Rasteriser
    atlas: Atlas
    uv_fault: str | None  # Why the mesh was unwrapped, or None if it kept its own UVs.

    @classmethod
    def prepare(
        cls, scene: Scene, settings: MeshSettings, is_clear: ClearHits | None = None
    ) -> Self:
        """Leaves the scene unchanged. New UVs are only in `atlas.corner_uv`."""
        surface = frame_scene(scene, settings.whole_scene, settings.up)
        corner_uv = own_uv(scene.mesh)
        if fault := (uv_fault(surface, corner_uv) if settings.keep_uvs else "not wanted"):
            corner_uv = new_uv(surface, settings.texture_size)
        atlas = Atlas(surface, corner_uv, settings.texture_size)
        return cls(scene, Rasteriser(surface, is_clear), atlas, fault)

    def baker(self, channels: int) -> Baker:
        return Baker(self.atlas, self.rasteriser, channels)


def own_uv(mesh: Mesh) -> Annotated[Floats, "faces 3 2"]:
    """The mesh's UVs, moved towards the unit square by whole tiles, which looks the same."""
    corner_uv = np.nan_to_num(mesh.uv[mesh.faces], posinf=0, neginf=0)
    return (corner_uv - np.floor(np.median(corner_uv, axis=(0, 1)))).astype(np.float32)


def new_uv(surface: Surface, resolution: int) -> Annotated[Floats, "faces 3 2"]:
    """Unwraps the surface. Faces that xatlas folds over each other become separate islands."""
    faces, weights = surface.scatter(TEST_POINTS)
    apart = np.zeros(len(surface.areas), bool)
    for _ in range(UNWRAP_ATTEMPTS):
        corner_uv = unwrap(surface, resolution, apart)
        found = UvRasteriser(corner_uv).at(interpolate(corner_uv, faces, weights)).faces
        is_covered = (found != faces) & (found >= 0)
        if is_covered.mean() <= MAX_OVERLAP:
            break
        apart[faces[is_covered]] = apart[found[is_covered]] = True
    return corner_uv


def uv_fault(surface: Surface, corner_uv: Floats) -> str | None:
    """Why these UVs cannot hold a baked texture, such as "tiled", or None if they can."""
    uv_areas = triangle_areas(np.pad(corner_uv, [(0, 0), (0, 0), (0, 1)]))
    if not uv_areas.any():
        return "missing"
    if np.abs(corner_uv - 0.5).max() > 0.5 + UV_TOLERANCE:
        return "tiled"
    # This case needs no rays, which are slow through deep stacks of faces.
    if uv_areas.sum() > 1 + MAX_OVERLAP:
        return "overlapping"
    faces, weights = surface.scatter(TEST_POINTS)
    rasteriser = UvRasteriser(corner_uv)
    found = rasteriser.at(interpolate(corner_uv, faces, weights)).faces
    if (found < 0).mean() > MAX_OVERLAP:
        return "partly missing"
    if (found != faces).mean() > MAX_OVERLAP:
        return "overlapping"
    if _loses_a_part(surface, corner_uv, rasteriser):
        return "missing or overlapping on a small part"
    densities = uv_areas[faces] / surface.areas[faces] * surface.areas[surface.shown].sum()
    return "too small" if (densities < MIN_DENSITY).mean() > MAX_UNDERSAMPLED else None


def _loses_a_part(surface: Surface, corner_uv: Floats, rasteriser: UvRasteriser) -> bool:
    """Tests each part alone, because an LED has almost no area but may be all that glows."""
    areas = surface.areas * surface.shown
    is_lost = rasteriser.at(corner_uv.mean(axis=1)).faces != np.arange(len(areas))
    whole, lost = (np.bincount(surface.parts, it) for it in (areas, areas * is_lost))
    return bool(((lost > whole / 2) & (whole > MIN_PART_SHARE * areas.sum())).any())
