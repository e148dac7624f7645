"""An asset with its materials, and the files that it is saved as."""

import io
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from glowkit.assets.gltf.document import Json
from glowkit.assets.gltf.editing import in_gltf_order, with_metallic_map
from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.assets.gltf.writer import encode_glb
from glowkit.core.arrays import Floats, Integers
from glowkit.geometry.cameras import decode_normals
from glowkit.imaging.pictures import encode_jpeg, encode_png, to_image
from glowkit.imaging.shading import glossy_picture
from glowkit.inference.outputs import checked_output, write_together
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.texturing.textured import BACKGROUND, CAMERAS, TILE
from glowkit.manifests.labels import LabelTable, label_colours
from glowkit.rendering.rasteriser import Raster

SIDE_FILES = {
    "metallic_roughness": ".metallic_roughness.png",
    "labels": ".labels.png",
    "legend": ".legend.json",
    "preview": ".preview.jpg",
}


@dataclass(frozen=True)
class Segmented:
    prepared: PreparedMesh = field(repr=False)
    colour: MaterialSampler = field(repr=False)
    before: MaterialSampler = field(repr=False)  # the metallic and roughness that it came with
    table: LabelTable = field(repr=False)
    classes: Integers = field(repr=False)  # (texels,) of the atlas, indices into the table
    record: Json  # how it was made; the legend keeps this

    @cached_property
    def labels(self) -> Integers:
        """(size, size). The table's first class is 1, as in MIO."""
        return self.prepared.atlas.image(self.classes + 1)

    @property
    def metallic_roughness(self) -> Floats:
        """(size, size, 2), as in the dataset."""
        return self.table.values.take(self.labels - 1, axis=0)

    @cached_property
    def legend(self) -> list[Json]:
        """The classes found, by their share of the surface."""
        areas = np.bincount(self.classes, self.prepared.atlas.texel_areas())
        colours = np.asarray(to_image(label_colours()[None]))[0]
        return [
            self.table.classes[index].model_dump()
            | {
                "label": index + 1,
                "colour": f"#{colours[index + 1].tobytes().hex()}",
                "share": round(areas[index] / areas.sum(), 4),
            }
            for index in np.argsort(-areas).tolist()
            if areas[index]
        ]

    def save(self, out: str | Path) -> list[Path]:
        """Writes the GLB, with the maps, a legend and a sheet beside it. The GLB appears last."""
        out = checked_output(out, SIDE_FILES.values(), *self.prepared.scene.sources)
        values, atlas = in_gltf_order(self.metallic_roughness), self.prepared.atlas
        png = encode_png(values)
        scene = with_metallic_map(self.prepared.scene, atlas.corner_uv, png)
        after = MaterialSampler.of_map(atlas.corner_uv, values)
        beside = {
            "metallic_roughness": png,
            "labels": self._label_png(),
            "legend": json.dumps({"classes": self.legend, **self.record}, indent=2).encode(),
            "preview": before_and_after(
                self.prepared, self.colour, self.before, after, self.labels, self.legend
            ),
        }
        contents = {out.with_suffix(SIDE_FILES[name]): it for name, it in beside.items()}
        return write_together({out: encode_glb(scene.tree)} | contents)

    def _label_png(self) -> bytes:
        """With a palette, so that programs read labels and people see colours."""
        image, stream = Image.fromarray(self.labels), io.BytesIO()
        image.putpalette(to_image(label_colours()[None]).tobytes())
        image.save(stream, "PNG")
        return stream.getvalue()


LEGEND_WIDTH, LINE = 300, 22


def before_and_after(
    prepared: PreparedMesh,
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
        raster = prepared.rasteriser.view(camera, TILE)
        albedo = _seen(raster, colour)
        normals = decode_normals(raster.normal) @ camera.camera_to_world[:3, :3]
        lit = [
            glossy_picture(albedo[..., :3], normals, _seen(raster, look)[..., [2, 1]])
            for look in (before, after)
        ]
        for row, image in enumerate([*lit, raster.textured(prepared.atlas.corner_uv, label_map)]):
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
