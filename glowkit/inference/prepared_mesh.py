"""A mesh file made ready for views to be baked onto it."""

from dataclasses import dataclass
from typing import Self

from glowkit.assets.gltf.framing import frame_scene
from glowkit.assets.gltf.scene import Scene
from glowkit.geometry.surface import ClearHits
from glowkit.inference.atlas import Atlas
from glowkit.inference.baking import Baker
from glowkit.inference.settings import MeshSettings
from glowkit.inference.uv_layout import new_uv, own_uv, uv_fault
from glowkit.rendering.rasteriser import Rasteriser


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
