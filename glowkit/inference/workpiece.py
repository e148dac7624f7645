"""A mesh file made ready for views to be baked onto it."""

from dataclasses import dataclass
from typing import Self

from glowkit.formats.gltf_scene import Scene
from glowkit.geometry.axes import Y_UP_TO_Z_UP
from glowkit.geometry.surface import Surface
from glowkit.inference.atlas import Atlas
from glowkit.inference.baking import Baker
from glowkit.inference.settings import MeshSettings
from glowkit.inference.uv_layout import new_uv, own_uv, uv_fault
from glowkit.rendering.rasteriser import Rasteriser


@dataclass(frozen=True)
class Workpiece:
    scene: Scene
    rasteriser: Rasteriser
    atlas: Atlas
    uv_fault: str | None  # why it was unwrapped, or None if it kept its own UVs

    @classmethod
    def prepare(cls, scene: Scene, settings: MeshSettings) -> Self:
        """The scene is not changed until it is given `atlas.corner_uv`."""
        mesh = scene.mesh if settings.up == "y" else scene.mesh.transformed(Y_UP_TO_Z_UP.T)
        surface = Surface.frame(mesh, settings.whole_scene)
        corner_uv = own_uv(mesh)
        if fault := (uv_fault(surface, corner_uv) if settings.keep_uvs else "not wanted"):
            corner_uv = new_uv(surface, settings.texture_size)
        atlas = Atlas(surface, corner_uv, settings.texture_size)
        return cls(scene, Rasteriser(surface), atlas, fault)

    def baker(self, channels: int) -> Baker:
        return Baker(self.atlas, self.rasteriser, channels)
