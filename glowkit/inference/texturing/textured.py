"""The result of `glowkit texture`, and the files that it is saved as."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated

from glowkit.assets.asset_file import AssetFile
from glowkit.assets.gltf.document import GltfDocument, Json, malformed_is_unreadable
from glowkit.assets.gltf.editing import hide_faces, in_gltf_order, set_glowing_material
from glowkit.assets.gltf.reader import read_tree
from glowkit.assets.gltf.writer import encode_glb
from glowkit.core.arrays import Floats
from glowkit.core.errors import AssetError
from glowkit.imaging.colour import srgb_to_linear
from glowkit.imaging.pictures import encode_jpeg, encode_png
from glowkit.imaging.shading import glowing_picture
from glowkit.imaging.sheets import contact_sheet
from glowkit.inference.outputs import checked_output, preview_rows, write_together
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.rendering.rasteriser import Raster

SIDE_SUFFIXES = (".albedo.png", ".emission.png", ".metallic_roughness.png", ".preview.jpg")


@dataclass(frozen=True)
class Textured:
    """A mesh with its new maps. They are float32, in the dataset's colour conventions."""

    prepared: PreparedMesh = field(repr=False)
    picture: Annotated[Floats, "h w 4"] = field(repr=False)
    albedo: Annotated[Floats, "size size 3"] = field(repr=False)
    emission: Annotated[Floats, "size size 3"] = field(repr=False)
    metallic_roughness: Annotated[Floats, "size size 2"] | None = field(repr=False)
    strength: float
    record: Json  # The seed, views and settings, which the material keeps in its `extras`.

    @property
    def summary(self) -> str:
        """One line on the views, the glow and the UVs."""
        fault = self.prepared.uv_fault
        notes = [
            f"{len(self.record['views'])} views",
            f"strength {self.strength:.2f}" if self.emission.any() else "nothing glows",
            f"unwrapped (UVs were {fault})" if fault else "kept its UVs",
        ]
        if left_out := self.prepared.atlas.surface.left_out:
            notes.append(f"{left_out:,} faces of ground or far specks left plain (see whole_scene)")
        return ", ".join(notes)

    def glb(self) -> bytes:
        scene = self.prepared.scene.with_uv(self.prepared.atlas.corner_uv)
        material = set_glowing_material(scene, self.strength, **self._pngs)
        material["extras"] = {"glowkit": self.record}
        # The views looked through these faces. With an opaque material they would hide the rest.
        hide_faces(scene, self.prepared.atlas.surface.clear)
        return encode_glb(scene.tree)

    def save(self, out: str | Path) -> list[Path]:
        """Writes the GLB, with the maps and a preview beside it. The GLB appears last."""
        out = checked_output(out, SIDE_SUFFIXES, *self.prepared.scene.sources)
        side_files = {f".{name}.png": png for name, png in self._pngs.items()}
        old_map = out.with_suffix(".metallic_roughness.png")
        is_stale = self.metallic_roughness is None and _is_map_of(old_map, out)
        written = write_together(out, self.glb(), side_files | {".preview.jpg": self._preview()})
        if is_stale:
            old_map.unlink(missing_ok=True)
        return written

    @cached_property
    def _pngs(self) -> dict[str, bytes]:
        maps = {"albedo": encode_png(self.albedo), "emission": encode_png(self.emission)}
        if self.metallic_roughness is not None:
            maps["metallic_roughness"] = encode_png(in_gltf_order(self.metallic_roughness))
        return maps

    def _preview(self) -> bytes:
        """A JPEG of the reference beside the mesh: lit and glowing, then with each map alone."""
        uv = self.prepared.atlas.corner_uv

        def draw(raster: Raster, normals: Floats) -> list[Floats]:
            albedo, emission = raster.textured(uv, self.albedo), raster.textured(uv, self.emission)
            glow = self.strength * srgb_to_linear(emission)
            return [glowing_picture(albedo, normals, glow), albedo, emission]

        rows = preview_rows(self.prepared.rasteriser, draw)
        titles = f"lit, strength {self.strength:.2f}", "albedo", "emission"
        return encode_jpeg(contact_sheet(rows, titles=titles, reference=self.picture))


def _is_map_of(path: Path, glb: Path) -> bool:
    """Whether `glowkit texture` wrote the file with that GLB, and nobody has changed it since."""
    if not path.is_file() or path.is_symlink():
        return False
    with suppress(AssetError, OSError), malformed_is_unreadable():
        document = GltfDocument.read(glb)
        if any("glowkit" in each.get("extras", {}) for each in document.items("materials")):
            images = read_tree(document, AssetFile(glb, glb.parent))["images"]
            return path.read_bytes() in [each.get("data") for each in images]
    return False
