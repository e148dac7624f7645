"""The result of `glowkit materials`, and the files that it is saved as."""

import io
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image

from glowkit.assets.gltf.document import Json
from glowkit.assets.gltf.editing import in_gltf_order, with_metallic_map
from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.assets.gltf.writer import encode_glb
from glowkit.core.arrays import Floats, Integers
from glowkit.imaging.pictures import encode_jpeg, encode_png, to_image
from glowkit.imaging.shading import glossy_picture
from glowkit.imaging.sheets import contact_sheet
from glowkit.inference.outputs import checked_output, preview_rows, write_together
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.manifests.labels import LabelTable, label_colours
from glowkit.rendering.rasteriser import Raster

SIDE_SUFFIXES = (".metallic_roughness.png", ".labels.png", ".legend.json", ".preview.jpg")


@dataclass(frozen=True)
class Segmented:
    """An asset with a material class for each texel."""

    prepared: PreparedMesh = field(repr=False)
    colour: MaterialSampler = field(repr=False)
    before: MaterialSampler = field(repr=False)  # The asset's own metallic and roughness.
    table: LabelTable = field(repr=False)
    classes: Annotated[Integers, "texels"] = field(repr=False)  # Indices into the table.
    record: Json  # The seed and settings, which the legend file keeps.

    @cached_property
    def labels(self) -> Annotated[Integers, "size size"]:
        """The label map. The table's first class has the label 1, as in MIO."""
        return self.prepared.atlas.image(self.classes + 1)

    @property
    def metallic_roughness(self) -> Annotated[Floats, "size size 2"]:
        return self.table.values.take(self.labels - 1, axis=0)

    @property
    def summary(self) -> str:
        """A line on the UVs, and one for each class found."""
        fault = self.prepared.uv_fault
        uvs = f"on new UVs (its own were {fault})" if fault else "on its own UVs"
        return "\n".join([uvs, *(f"{it['share']:7.1%}  {it['name']}" for it in self.legend)])

    @cached_property
    def legend(self) -> list[Json]:
        """The classes found, with the largest share of the surface first."""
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
        out = checked_output(out, SIDE_SUFFIXES, *self.prepared.scene.sources)
        values, atlas = in_gltf_order(self.metallic_roughness), self.prepared.atlas
        png = encode_png(values)
        scene = with_metallic_map(self.prepared.scene, atlas.corner_uv, png)
        side_files = {
            ".metallic_roughness.png": png,
            ".labels.png": self._label_png(),
            ".legend.json": json.dumps({"classes": self.legend, **self.record}, indent=2).encode(),
            ".preview.jpg": self._preview(MaterialSampler.of_map(atlas.corner_uv, values)),
        }
        return write_together(out, encode_glb(scene.tree), side_files)

    def _label_png(self) -> bytes:
        """The PNG has a palette, so that programs read labels and people see colours."""
        image, stream = Image.fromarray(self.labels), io.BytesIO()
        image.putpalette(to_image(label_colours()[None]).tobytes())
        image.save(stream, "PNG")
        return stream.getvalue()

    def _preview(self, after: MaterialSampler) -> bytes:
        """A JPEG of the asset lit with its old values and with its new ones, and of its labels."""
        label_map = label_colours().take(self.labels, axis=0)

        def draw(raster: Raster, normals: Floats) -> list[Floats]:
            albedo, *values = (
                raster.image(sampler.at(raster.nearest.faces, raster.nearest.weights))
                for sampler in (self.colour, self.before, after)
            )
            lit = [glossy_picture(albedo[..., :3], normals, each[..., [2, 1]]) for each in values]
            return [*lit, raster.textured(self.prepared.atlas.corner_uv, label_map)]

        rows = preview_rows(self.prepared.rasteriser, draw)
        legend = [(it["colour"], f"{it['name']}: {it['share']:.1%}") for it in self.legend]
        return encode_jpeg(contact_sheet(rows, titles=("before", "after", "labels"), legend=legend))
