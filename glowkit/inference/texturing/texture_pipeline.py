"""Textures a mesh from a picture, or every mesh in a folder from the picture beside it."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, overload

import numpy as np

from glowkit.assets.asset_file import SUFFIXES
from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.load import MESH_SUFFIXES
from glowkit.core import files
from glowkit.core.arrays import Floats
from glowkit.core.errors import GlowkitError
from glowkit.geometry.cameras import Camera
from glowkit.imaging.pictures import PICTURE_SUFFIXES, load_picture
from glowkit.inference.materials.material_pipeline import MaterialPipeline
from glowkit.inference.outputs import checked_output
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.settings import TextureSettings
from glowkit.inference.texturing.textured import SIDE_SUFFIXES, Textured
from glowkit.inference.texturing.views import bake_glow_maps, choose_cameras, view_weight
from glowkit.rendering.conversion import open_scene, reusing_blender
from glowkit.rendering.rasteriser import Raster

if TYPE_CHECKING:
    from glowkit.models.emissiongen.predictor import EmissionGen


@dataclass
class TextureJob:
    """The meshes and pictures of one name in a folder. The job needs exactly one of each."""

    meshes: list[Path]
    pictures: list[Path]
    out: Path
    summary: str | None = None  # `Textured.summary`, if the job succeeded.
    error: str | None = None  # The cause, if the job failed.

    def run(self, pipeline: "TexturePipeline", settings: TextureSettings, seed: int) -> None:
        """Saves the result. The maps are not kept, so that a long folder fits in memory."""
        try:
            for paths in (self.meshes, self.pictures):
                if len(paths) > 1:
                    raise GlowkitError(f"{' and '.join(map(str, paths))} share a name: keep one")
            if not self.pictures:
                raise GlowkitError(f"{self.meshes[0]} has no PNG, JPEG or WebP of the same name")
            checked_output(self.out, SIDE_SUFFIXES, *self.meshes, *self.pictures)
            textured = pipeline(self.meshes[0], self.pictures[0], settings, seed=seed)
            textured.save(self.out)
            self.summary = textured.summary
        except GlowkitError as error:
            self.error = str(error)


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
        """Loads EmissionGen, and optionally one model that adds metallic and roughness.

        `paint` names a checkpoint of Hunyuan3D Paint, and `materials` one of the segmenter.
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
        image: str | Path | Annotated[Floats, "h w 4"],
        settings: TextureSettings | Mapping[str, Any] | None = None,
        *,
        seed: int = 0,
    ) -> Textured:
        """Textures one mesh, and writes nothing.

        `image` is a file, or an array of sRGB in [0, 1] with straight alpha. Give an earlier
        result's `prepared` as the mesh to skip loading and unwrapping it again.
        """
        settings = TextureSettings.check(settings)
        picture = _picture_of(image)
        if not isinstance(mesh, Scene | PreparedMesh):
            mesh = open_scene(Path(mesh), settings.limits)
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
        generated = zip(rasters, views["albedo"], views["emission"], strict=True)
        albedo, emission = bake_glow_maps(prepared, generated, settings.haze)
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


@overload
def texture(
    mesh: str | Path,
    image: str | Path,
    checkpoint: str | Path,
    out: str | Path,
    settings: TextureSettings | Mapping[str, Any] | None = None,
    *,
    paint: str | Path | None = None,
    materials: str | Path | None = None,
    seed: int = 0,
    device: str | None = None,
) -> Textured: ...
@overload
def texture(mesh: str | Path, image: None, *args: Any, **options: Any) -> list[TextureJob]: ...
def texture(
    mesh: str | Path,
    image: str | Path | None,
    checkpoint: str | Path,
    out: str | Path,
    settings: TextureSettings | Mapping[str, Any] | None = None,
    *,
    paint: str | Path | None = None,
    materials: str | Path | None = None,
    seed: int = 0,
    device: str | None = None,
    on_job: Callable[[TextureJob], None] | None = None,
) -> Textured | list[TextureJob]:
    """Textures a mesh from a picture, and writes the GLB `out` with its maps and a preview.

    If `image` is None, `mesh` and `out` are folders. Each mesh is textured from the picture of
    the same name, and a job that fails does not stop the rest. `on_job` is called as each ends.
    """
    settings = TextureSettings.check(settings)
    # The models take seconds to load, so the inputs are checked first.
    load_models = partial(
        TexturePipeline.from_pretrained, checkpoint, paint=paint, materials=materials, device=device
    )
    if image is None:
        jobs, pipeline = find_jobs(Path(mesh), out), load_models()
        with reusing_blender():
            for job in jobs:
                job.run(pipeline, settings, seed)
                if on_job:
                    on_job(job)
        return jobs
    checked_output(out, SIDE_SUFFIXES, Path(mesh), Path(image))
    picture, scene = load_picture(Path(image)), open_scene(Path(mesh), settings.limits)
    checked_output(out, SIDE_SUFFIXES, *scene.sources)  # Only Blender finds some textures.
    textured = load_models()(scene, picture, settings, seed=seed)
    textured.save(out)
    return textured


def find_jobs(folder: Path, out: str | Path) -> list[TextureJob]:
    """Searches `folder` at any depth, except inside `out`. The outputs repeat its layout."""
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
        if path.suffix.lower() in SUFFIXES:
            meshes[name].append(path)
        elif path.suffix.lower() in PICTURE_SUFFIXES:
            pictures[name].append(path)
    if not any(pictures[name] for name in meshes):
        raise GlowkitError(f"{folder} has no mesh beside a picture of the same name")
    # A GLB or OBJ beside a .blend or FBX of its name is usually the export that was meant.
    for paths in meshes.values():
        paths[:] = [path for path in paths if path.suffix.lower() in MESH_SUFFIXES] or paths
    return [TextureJob(paths, pictures[name], out / name) for name, paths in meshes.items()]


def _picture_of(image: str | Path | Floats) -> Floats:
    if not isinstance(image, np.ndarray):
        return load_picture(Path(image))
    if image.shape[2:] != (4,) or not image.size or not 0 <= image.min() <= image.max() <= 1:
        raise GlowkitError("a picture array must be (height, width, 4), with values from 0 to 1")
    return image.astype(np.float32)


def _generate(
    model: "EmissionGen",
    prepared: PreparedMesh,
    cameras: list[Camera],
    picture: Floats,
    sampling: dict[str, Any],
) -> tuple[list[Raster], dict[str, Floats]]:
    """Returns the mesh's view from each camera, and the maps that the model generates for them."""
    rasters = [prepared.rasteriser.view(camera, model.resolution) for camera in cameras]
    normal, position, mask = (
        np.stack([getattr(raster, name) for raster in rasters])
        for name in ("normal", "position", "mask")
    )
    return rasters, model.generate(normal, position, mask, picture, **sampling)
