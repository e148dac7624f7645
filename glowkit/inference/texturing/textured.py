"""A finished texture, and the files that it is saved as."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from glowkit.assets.gltf.document import Json
from glowkit.assets.gltf.editing import hide_faces, in_gltf_order, set_glowing_material
from glowkit.assets.gltf.writer import encode_glb
from glowkit.core.arrays import Floats
from glowkit.geometry.cameras import VIEWS, Camera, decode_normals
from glowkit.imaging.colour import srgb_to_linear, tone_map
from glowkit.imaging.pictures import encode_jpeg, encode_png, to_image
from glowkit.inference.outputs import checked_output, is_map_of, write_together
from glowkit.inference.prepared_mesh import PreparedMesh

SIDE_FILES = {
    "albedo": ".albedo.png",
    "emission": ".emission.png",
    "metallic_roughness": ".metallic_roughness.png",
    "preview": ".preview.jpg",
}


@dataclass(frozen=True)
class Textured:
    """Maps are (size, size, channels) float32, in the dataset's colour conventions."""

    prepared: PreparedMesh = field(repr=False)
    picture: Floats = field(repr=False)
    albedo: Floats = field(repr=False)
    emission: Floats = field(repr=False)
    metallic_roughness: Floats | None = field(repr=False)
    strength: float
    record: Json  # how it was made; the material keeps this in its `extras`

    def glb(self) -> bytes:
        scene = self.prepared.scene.with_uv(self.prepared.atlas.corner_uv)
        material = set_glowing_material(scene, self.strength, **self._pngs)
        material["extras"] = {"glowkit": self.record}
        # The views looked through these, so they would cover what was painted.
        hide_faces(scene, self.prepared.atlas.surface.clear)
        return encode_glb(scene.tree)

    def save(self, out: str | Path) -> list[Path]:
        """Writes the GLB, with the maps and a preview beside it. The GLB appears last."""
        out = checked_output(out, SIDE_FILES.values(), *self.prepared.scene.sources)
        preview = preview_sheet(
            self.prepared, self.picture, self.albedo, self.emission, self.strength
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


TILE = 256
CAMERAS = (VIEWS["front"], VIEWS["front_right"], VIEWS["back_left"], Camera(135, -35))
BACKGROUND = (56, 58, 64)
# In the camera's axes, and dim, so that the glow stands out.
LAMP, AMBIENT = np.array([-0.25, 0.35, 0.45]), 0.2


def preview_sheet(
    prepared: PreparedMesh, picture: Floats, albedo: Floats, emission: Floats, strength: float
) -> bytes:
    """A JPEG of the baked maps on the mesh: lit and glowing, then each map alone."""
    sheet = Image.new("RGB", (TILE * (2 + len(CAMERAS)), TILE * 3), BACKGROUND)
    reference = ImageOps.pad(to_image(picture), (2 * TILE, 3 * TILE), color=(0, 0, 0, 0))
    sheet.paste(reference, mask=reference)
    for column, camera in enumerate(CAMERAS, start=2):
        raster = prepared.rasteriser.view(camera, TILE)
        colour, glow = (
            raster.textured(prepared.atlas.corner_uv, each) for each in (albedo, emission)
        )
        facing = decode_normals(raster.normal) @ camera.camera_to_world[:3, :3] @ LAMP
        lit = srgb_to_linear(colour) * (AMBIENT + facing.clip(0)[..., None])
        for row, image in enumerate(
            (tone_map(lit + strength * srgb_to_linear(glow)), colour, glow)
        ):
            tile = to_image(np.dstack([image, raster.mask]))
            sheet.paste(tile, (column * TILE, row * TILE), tile)
    draw = ImageDraw.Draw(sheet)
    draw.text((6, 4), "reference", font_size=14)
    for row, label in enumerate((f"lit, strength {strength:.2f}", "albedo", "emission")):
        draw.text((2 * TILE + 6, row * TILE + 4), label, font_size=14)
    return encode_jpeg(sheet)
