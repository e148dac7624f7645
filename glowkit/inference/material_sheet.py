"""A sheet that shows an asset before and after it was given materials."""

import numpy as np
from PIL import Image, ImageDraw

from glowkit.assets.gltf.document import Json
from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.core.arrays import Floats, Integers
from glowkit.geometry.cameras import decode_normals
from glowkit.imaging.pictures import encode_jpeg, to_image
from glowkit.imaging.shading import glossy_picture
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.preview import BACKGROUND, CAMERAS, TILE
from glowkit.manifests.labels import label_colours
from glowkit.rendering.rasteriser import Raster

LEGEND_WIDTH, LINE = 300, 22


def before_and_after(
    prepared_mesh: PreparedMesh,
    colour: MaterialSampler,
    before: MaterialSampler,
    after: MaterialSampler,
    labels: Integers,
    legend: list[Json],
) -> bytes:
    """A JPEG: lit with the old values, lit with the new, and the labels."""
    left = TILE * len(CAMERAS)
    sheet = Image.new("RGB", (left + LEGEND_WIDTH, TILE * 3), BACKGROUND)
    label_map = label_colours().take(labels, axis=0)
    for column, camera in enumerate(CAMERAS):
        raster = prepared_mesh.rasteriser.view(camera, TILE)
        albedo = _seen(raster, colour)
        normals = decode_normals(raster.normal) @ camera.camera_to_world[:3, :3]
        lit = [
            glossy_picture(albedo[..., :3], normals, _seen(raster, look)[..., [2, 1]])
            for look in (before, after)
        ]
        for row, image in enumerate(
            [*lit, raster.textured(prepared_mesh.atlas.corner_uv, label_map)]
        ):
            tile = to_image(np.dstack([image, raster.mask]))
            sheet.paste(tile, (column * TILE, row * TILE), tile)
    draw = ImageDraw.Draw(sheet)
    for row, title in enumerate(("before", "after", "labels")):
        draw.text((6, row * TILE + 4), title, font_size=14)
    shown = legend[: sheet.height // LINE]
    for line, entry in enumerate(shown):
        top = sheet.height - LINE * (len(shown) - line)
        draw.rectangle((left, top, left + 15, top + 15), entry["colour"])
        draw.text((left + 22, top), f"{entry['name']}: {entry['share']:.1%}", font_size=14)
    return encode_jpeg(sheet)


def _seen(raster: Raster, look: MaterialSampler) -> Floats:
    return raster.image(look.at(raster.nearest.faces, raster.nearest.weights))
