"""Texture meshes from pictures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.load import MESH_SUFFIXES, load_scene
from glowkit.core import files
from glowkit.core.arrays import Floats
from glowkit.core.errors import GlowkitError
from glowkit.geometry.cameras import Camera
from glowkit.imaging.pictures import PICTURE_SUFFIXES, load_picture
from glowkit.inference.materials.material_pipeline import MaterialPipeline
from glowkit.inference.outputs import checked_output
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.settings import TextureSettings
from glowkit.inference.texturing.textured import SIDE_FILES, Textured
from glowkit.inference.texturing.views import bake_glow_maps, choose_cameras, view_weight
from glowkit.rendering.rasteriser import Raster

if TYPE_CHECKING:
    from glowkit.models.emissiongen.predictor import EmissionGen


class TexturePipeline:
    """Holds the loaded models, for any number of meshes."""

    def __init__(
        self,
        model: "EmissionGen",
        paint: "EmissionGen | None" = None,
        materials: MaterialPipeline | None = None,
    ) -> None:
        self._model, self._paint, self._materials = model, paint, materials

    @classmethod
    def from_pretrained(
        cls,
        checkpoint: str | Path,
        *,
        paint: str | Path | None = None,
        materials: str | Path | None = None,
        device: str | None = None,
    ) -> Self:
        """Either `paint`, a Hunyuan3D Paint checkpoint, or `materials`, the material segmenter's,
        adds metallic and roughness maps.
        """
        if paint and materials:
            raise GlowkitError("paint and materials both give metallic and roughness: choose one")
        # torch takes seconds to import, and a bad input should be refused before that.
        from glowkit.models.emissiongen.predictor import EmissionGen

        model = EmissionGen.from_pretrained(checkpoint, device=device)
        return cls(
            model,
            EmissionGen.from_paint(paint, device=device) if paint else None,
            MaterialPipeline.from_pretrained(materials, device=device) if materials else None,
        )

    def __call__(
        self,
        mesh: str | Path | Scene | PreparedMesh,
        image: str | Path | Floats,
        settings: TextureSettings | None = None,
        *,
        seed: int = 0,
    ) -> Textured:
        """`image` is a file, or (height, width, 4) sRGB in [0, 1] with straight alpha.

        An earlier result's `prepared` stands for its mesh, which is then not unwrapped again.
        """
        settings = settings or TextureSettings()
        picture = _checked(image) if isinstance(image, np.ndarray) else load_picture(Path(image))
        if not isinstance(mesh, Scene | PreparedMesh):
            mesh = load_scene(Path(mesh), settings.limits)
        if self._materials:
            self._materials.check(settings.materials)
        if settings.compile:
            for model in filter(None, (self._model, self._paint)):
                model.compile()
        strength = settings.strength
        if strength is None:
            strength = self._model.estimate_strength(picture)
        prepared = PreparedMesh.prepare(mesh, settings) if isinstance(mesh, Scene) else mesh
        cameras = choose_cameras(prepared.rasteriser, settings.max_views)

        sampling = settings.model_dump(include={"steps", "guidance"}) | {"seed": seed}
        rasters, views = _generate(self._model, prepared, cameras, picture, sampling)
        painted = zip(rasters, views["albedo"], views["emission"], strict=True)
        albedo, emission = bake_glow_maps(prepared, painted, settings.haze)
        metallic_roughness = None
        if self._paint:
            rasters, views = _generate(self._paint, prepared, cameras, picture, {"seed": seed})
            baker = prepared.baker(channels=2)
            for raster, view in zip(rasters, views["metallic_roughness"], strict=True):
                baker.add(raster, view, view_weight(raster.camera))
            metallic_roughness = prepared.atlas.image(baker.finish().values)
        elif self._materials:
            colour = MaterialSampler.of_map(prepared.atlas.corner_uv, albedo)
            classes, _ = self._materials.classify(prepared, colour, settings.materials, seed)
            values = self._materials.segmenter.labels.values
            metallic_roughness = prepared.atlas.image(values[classes])

        record = {
            "seed": seed,
            "views": [[camera.azimuth, camera.elevation] for camera in cameras],
            "settings": settings.model_dump(),
        }
        return Textured(prepared, picture, albedo, emission, metallic_roughness, strength, record)


def texture(
    mesh: str | Path,
    image: str | Path,
    checkpoint: str | Path,
    out: str | Path,
    settings: TextureSettings | None = None,
    *,
    paint: str | Path | None = None,
    materials: str | Path | None = None,
    seed: int = 0,
    device: str | None = None,
) -> Textured:
    """Writes the GLB `out`, with its maps and a preview. Inputs are checked before models load."""
    settings = settings or TextureSettings()
    checked_output(out, SIDE_FILES.values(), Path(mesh), Path(image))
    picture, scene = load_picture(Path(image)), load_scene(Path(mesh), settings.limits)
    pipeline = TexturePipeline.from_pretrained(
        checkpoint, paint=paint, materials=materials, device=device
    )
    textured = pipeline(scene, picture, settings, seed=seed)
    textured.save(out)
    return textured


def _checked(picture: Floats) -> Floats:
    if (
        picture.shape[2:] != (4,)
        or not picture.size
        or not 0 <= picture.min() <= picture.max() <= 1
    ):
        raise GlowkitError("a picture array must be (height, width, 4), with values from 0 to 1")
    return picture.astype(np.float32)


def _generate(
    model: "EmissionGen",
    prepared: PreparedMesh,
    cameras: list[Camera],
    picture: Floats,
    sampling: dict,
) -> tuple[list[Raster], dict[str, Floats]]:
    rasters = [prepared.rasteriser.view(camera, model.resolution) for camera in cameras]
    normal, position, mask = (
        np.stack([getattr(raster, name) for raster in rasters])
        for name in ("normal", "position", "mask")
    )
    return rasters, model.generate(normal, position, mask, picture, **sampling)


@dataclass(frozen=True)
class Job:
    meshes: list[Path]  # of one name; a job can be done if it has one of each
    pictures: list[Path]
    out: Path

    def inputs(self) -> tuple[Path, Path]:
        for paths in (self.meshes, self.pictures):
            if len(paths) > 1:
                raise GlowkitError(f"{' and '.join(map(str, paths))} share a name: keep one")
        if not self.pictures:
            raise GlowkitError(f"{self.meshes[0]} has no PNG, JPEG or WebP of the same name")
        return self.meshes[0], self.pictures[0]


def texture_jobs(
    pipeline: TexturePipeline, jobs: Sequence[Job], settings: TextureSettings, seed: int
) -> Iterator[tuple[Job, Textured | GlowkitError]]:
    """Saves each job in turn. One that cannot be done gives its error, and the rest go on."""
    for job in jobs:
        outcome: Textured | GlowkitError
        try:
            inputs = job.inputs()
            checked_output(job.out, SIDE_FILES.values(), *inputs)
            outcome = pipeline(*inputs, settings, seed=seed)
            outcome.save(job.out)
        except GlowkitError as error:
            outcome = error
        yield job, outcome


def find_jobs(folder: Path, out: str | Path) -> list[Job]:
    """At any depth. `out` repeats the folder's layout, and is not searched."""
    out = files.local_output(out, "a GLB")
    if not folder.is_dir():
        raise GlowkitError(f"{folder} is not a folder of jobs; a single mesh needs its picture too")
    if out.suffix.lower() == ".glb" or out.is_file():
        raise GlowkitError(f"the output of a folder of jobs is a folder, not {out}")
    if out.resolve() == folder.resolve():
        raise GlowkitError(f"the outputs would replace the meshes in {folder}: name another folder")
    out_is_inside = out.resolve().is_relative_to(folder.resolve())
    meshes, pictures = defaultdict(list), defaultdict(list)
    for path in sorted(folder.rglob("*")):
        if path.is_dir() or (out_is_inside and path.resolve().is_relative_to(out.resolve())):
            continue
        name = path.relative_to(folder).with_suffix(".glb")
        if any(part.startswith(".") for part in name.parts):
            continue
        if path.suffix.lower() in MESH_SUFFIXES:
            meshes[name].append(path)
        elif path.suffix.lower() in PICTURE_SUFFIXES:
            pictures[name].append(path)
    if not any(pictures[name] for name in meshes):
        raise GlowkitError(f"{folder} has no mesh beside a picture of the same name")
    return [Job(paths, pictures[name], out / name) for name, paths in meshes.items()]
