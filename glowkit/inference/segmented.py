"""An asset with its materials, and the files that it is saved as."""

import io
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from glowkit.assets.gltf.document import Json
from glowkit.assets.gltf.metallic_map import in_gltf_order, with_metallic_map
from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.assets.gltf.writer import encode_glb
from glowkit.core.arrays import Floats, Integers
from glowkit.imaging.pictures import encode_png, to_image
from glowkit.inference.material_sheet import before_and_after
from glowkit.inference.outputs import checked_output, write_together
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.manifests.labels import LabelTable, label_colours

SIDE_FILES = {
    "metallic_roughness": ".metallic_roughness.png",
    "labels": ".labels.png",
    "legend": ".legend.json",
    "preview": ".preview.jpg",
}


@dataclass(frozen=True)
class Segmented:
    prepared_mesh: PreparedMesh = field(repr=False)
    colour: MaterialSampler = field(repr=False)
    before: MaterialSampler = field(repr=False)  # the metallic and roughness that it came with
    table: LabelTable = field(repr=False)
    classes: Integers = field(repr=False)  # (texels,) of the atlas, indices into the table
    record: Json  # how it was made; the legend keeps this

    @cached_property
    def labels(self) -> Integers:
        """(size, size). The table's first class is 1, as in MIO."""
        return self.prepared_mesh.atlas.image(self.classes + 1)

    @property
    def metallic_roughness(self) -> Floats:
        """(size, size, 2), as in the dataset."""
        return self.table.values.take(self.labels - 1, axis=0)

    @cached_property
    def legend(self) -> list[Json]:
        """The classes found, by their share of the surface."""
        areas = np.bincount(self.classes, self.prepared_mesh.atlas.texel_areas())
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
        out = checked_output(out, SIDE_FILES.values(), *self.prepared_mesh.scene.sources)
        values, atlas = in_gltf_order(self.metallic_roughness), self.prepared_mesh.atlas
        png = encode_png(values)
        scene = with_metallic_map(self.prepared_mesh.scene, atlas.corner_uv, png)
        after = MaterialSampler.of_map(atlas.corner_uv, values)
        beside = {
            "metallic_roughness": png,
            "labels": self._label_png(),
            "legend": json.dumps({"classes": self.legend, **self.record}, indent=2).encode(),
            "preview": before_and_after(
                self.prepared_mesh, self.colour, self.before, after, self.labels, self.legend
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
