"""A finished texture, and the files that it is saved as."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from glowkit.errors import GlowkitError
from glowkit.formats.glb_writer import encode_glb
from glowkit.formats.gltf_document import Json
from glowkit.formats.gltf_materials import set_glowing_material
from glowkit.formats.pictures import encode_png
from glowkit.geometry.arrays import Floats
from glowkit.inference.preview import preview_sheet
from glowkit.inference.workpiece import Workpiece
from glowkit.manifests import files

SIDE_FILES = {
    "albedo": ".albedo.png",
    "emission": ".emission.png",
    "metallic_roughness": ".metallic_roughness.png",
    "preview": ".preview.jpg",
}


@dataclass(frozen=True)
class Textured:
    """Maps are (size, size, channels) float32, in the dataset's colour conventions."""

    workpiece: Workpiece = field(repr=False)
    picture: Floats = field(repr=False)
    albedo: Floats = field(repr=False)
    emission: Floats = field(repr=False)
    metallic_roughness: Floats | None = field(repr=False)
    strength: float
    record: Json  # how it was made; the material keeps this in its `extras`

    def save(self, out: str | Path) -> list[Path]:
        """Writes the GLB, with the maps and a preview beside it. The GLB appears last."""
        out = Path(out)
        check_output(out)
        maps = {"albedo": encode_png(self.albedo), "emission": encode_png(self.emission)}
        if self.metallic_roughness is not None:
            metallic, roughness = np.moveaxis(self.metallic_roughness, 2, 0)
            in_gltf_order = np.dstack([np.ones_like(metallic), roughness, metallic])
            maps["metallic_roughness"] = encode_png(in_gltf_order)
        scene = self.workpiece.scene.with_uv(self.workpiece.atlas.corner_uv)
        set_glowing_material(scene, self.strength, **maps)["extras"] = {"glowkit": self.record}
        preview = preview_sheet(
            self.workpiece, self.picture, self.albedo, self.emission, self.strength
        )
        contents = {out: encode_glb(scene.tree)} | {
            out.with_suffix(SIDE_FILES[name]): content
            for name, content in (maps | {"preview": preview}).items()
        }
        # Every file is written out in full before the first one takes its name.
        with ExitStack() as stack:
            for path, content in contents.items():
                file = stack.enter_context(files.writing(str(path)))
                file.write(content)
                file.flush()
        return list(contents)


def check_output(out: Path, *inputs: Path) -> None:
    if out.suffix.lower() != ".glb":
        raise GlowkitError(f"the output must be a .glb file, not {out}")
    for path in (out, *map(out.with_suffix, SIDE_FILES.values())):
        if path.is_dir():
            raise GlowkitError(f"cannot write {path}: it is a folder")
        if path.resolve() in [each.resolve() for each in inputs]:
            raise GlowkitError(f"the output would replace the input {path}: name another")
    if not (nearest := next(filter(Path.exists, out.absolute().parents))).is_dir():
        raise GlowkitError(f"cannot write {out}: {nearest} is not a folder")
