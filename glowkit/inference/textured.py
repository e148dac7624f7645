"""A finished texture, and the files that it is saved as."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from glowkit.assets.gltf.document import Json
from glowkit.assets.gltf.materials import hide_faces, set_glowing_material
from glowkit.assets.gltf.metallic_map import in_gltf_order
from glowkit.assets.gltf.writer import encode_glb
from glowkit.core.arrays import Floats
from glowkit.imaging.pictures import encode_png
from glowkit.inference.outputs import checked_output, is_map_of, write_together
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.preview import preview_sheet

SIDE_FILES = {
    "albedo": ".albedo.png",
    "emission": ".emission.png",
    "metallic_roughness": ".metallic_roughness.png",
    "preview": ".preview.jpg",
}


@dataclass(frozen=True)
class Textured:
    """Maps are (size, size, channels) float32, in the dataset's colour conventions."""

    prepared_mesh: PreparedMesh = field(repr=False)
    picture: Floats = field(repr=False)
    albedo: Floats = field(repr=False)
    emission: Floats = field(repr=False)
    metallic_roughness: Floats | None = field(repr=False)
    strength: float
    record: Json  # how it was made; the material keeps this in its `extras`

    def glb(self) -> bytes:
        scene = self.prepared_mesh.scene.with_uv(self.prepared_mesh.atlas.corner_uv)
        material = set_glowing_material(scene, self.strength, **self._pngs)
        material["extras"] = {"glowkit": self.record}
        # The views looked through these, so they would cover what was painted.
        hide_faces(scene, self.prepared_mesh.atlas.surface.clear)
        return encode_glb(scene.tree)

    def save(self, out: str | Path) -> list[Path]:
        """Writes the GLB, with the maps and a preview beside it. The GLB appears last."""
        out = checked_output(out, SIDE_FILES.values(), *self.prepared_mesh.scene.sources)
        preview = preview_sheet(
            self.prepared_mesh, self.picture, self.albedo, self.emission, self.strength
        )
        contents = {out: self.glb()} | {
            out.with_suffix(SIDE_FILES[name]): content
            for name, content in (self._pngs | {"preview": preview}).items()
        }
        old_map = out.with_suffix(SIDE_FILES["metallic_roughness"])
        is_stale = old_map not in contents and is_map_of(old_map, out)
        written = write_together(contents)
        if is_stale:
            old_map.unlink(missing_ok=True)
        return written

    @cached_property
    def _pngs(self) -> dict[str, bytes]:
        maps = {"albedo": encode_png(self.albedo), "emission": encode_png(self.emission)}
        if self.metallic_roughness is not None:
            maps["metallic_roughness"] = encode_png(in_gltf_order(self.metallic_roughness))
        return maps
