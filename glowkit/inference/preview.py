"""A sheet that shows the reference beside the result."""

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from glowkit.core.arrays import Floats
from glowkit.geometry.cameras import VIEWS, Camera, decode_normals
from glowkit.imaging.colour import srgb_to_linear, tone_map
from glowkit.imaging.pictures import encode_jpeg, to_image
from glowkit.inference.prepared_mesh import PreparedMesh

TILE = 256
CAMERAS = (VIEWS["front"], VIEWS["front_right"], VIEWS["back_left"], Camera(135, -35))
BACKGROUND = (56, 58, 64)
# In the camera's axes, and dim, so that the glow stands out.
LAMP, AMBIENT = np.array([-0.25, 0.35, 0.45]), 0.2


def preview_sheet(
    prepared_mesh: PreparedMesh, picture: Floats, albedo: Floats, emission: Floats, strength: float
) -> bytes:
    """A JPEG of the baked maps on the mesh: lit and glowing, then each map alone."""
    sheet = Image.new("RGB", (TILE * (2 + len(CAMERAS)), TILE * 3), BACKGROUND)
    reference = ImageOps.pad(to_image(picture), (2 * TILE, 3 * TILE), color=(0, 0, 0, 0))
    sheet.paste(reference, mask=reference)
    for column, camera in enumerate(CAMERAS, start=2):
        raster = prepared_mesh.rasteriser.view(camera, TILE)
        colour, glow = (
            raster.textured(prepared_mesh.atlas.corner_uv, each) for each in (albedo, emission)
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
