"""Texture meshes from pictures."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from glowkit.assets.gltf.sampler import MaterialSampler
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.load import load_scene
from glowkit.core.arrays import Floats
from glowkit.core.errors import GlowkitError
from glowkit.geometry.cameras import Camera
from glowkit.imaging.pictures import load_picture
from glowkit.inference.glow_maps import bake_glow_maps
from glowkit.inference.material_pipeline import MaterialPipeline
from glowkit.inference.outputs import checked_output
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.settings import TextureSettings
from glowkit.inference.textured import SIDE_FILES, Textured
from glowkit.inference.view_selection import choose_cameras, view_weight
from glowkit.rendering.rasteriser import Raster

if TYPE_CHECKING:
    from glowkit.models.painter import Painter


class TexturePipeline:
    """Holds the loaded models, for any number of meshes."""

    def __init__(
        self,
        painter: "Painter",
        paint: "Painter | None" = None,
        materials: MaterialPipeline | None = None,
    ) -> None:
        self._painter, self._paint, self._materials = painter, paint, materials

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
        from glowkit.models.painter import Painter

        painter = Painter.from_pretrained(checkpoint, device=device)
        return cls(
            painter,
            Painter.from_paint(paint, device=device) if paint else None,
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

        An earlier result's `prepared_mesh` stands for its mesh, which is then not unwrapped again.
        """
        settings = settings or TextureSettings()
        picture = _checked(image) if isinstance(image, np.ndarray) else load_picture(Path(image))
        if not isinstance(mesh, Scene | PreparedMesh):
            mesh = load_scene(Path(mesh), settings.limits)
        if self._materials:
            self._materials.check(settings.materials)
        if settings.compile:
            for painter in filter(None, (self._painter, self._paint)):
                painter.compile()
        strength = settings.strength
        if strength is None:
            strength = self._painter.estimate_strength(picture)
        prepared_mesh = PreparedMesh.prepare(mesh, settings) if isinstance(mesh, Scene) else mesh
        cameras = choose_cameras(prepared_mesh.rasteriser, settings.max_views)

        sampling = settings.model_dump(include={"steps", "guidance"}) | {"seed": seed}
        rasters, views = _paint(self._painter, prepared_mesh, cameras, picture, sampling)
        painted = zip(rasters, views["albedo"], views["emission"], strict=True)
        albedo, emission = bake_glow_maps(prepared_mesh, painted, settings.haze)
        metallic_roughness = None
        if self._paint:
            rasters, views = _paint(self._paint, prepared_mesh, cameras, picture, {"seed": seed})
            baker = prepared_mesh.baker(channels=2)
            for raster, view in zip(rasters, views["metallic_roughness"], strict=True):
                baker.add(raster, view, view_weight(raster.camera))
            metallic_roughness = prepared_mesh.atlas.image(baker.finish().values)
        elif self._materials:
            colour = MaterialSampler.of_map(prepared_mesh.atlas.corner_uv, albedo)
            classes, _ = self._materials.classify(prepared_mesh, colour, settings.materials, seed)
            values = self._materials.segmenter.labels.values
            metallic_roughness = prepared_mesh.atlas.image(values[classes])

        record = {
            "seed": seed,
            "views": [[camera.azimuth, camera.elevation] for camera in cameras],
            "settings": settings.model_dump(),
        }
        return Textured(
            prepared_mesh, picture, albedo, emission, metallic_roughness, strength, record
        )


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


def _paint(
    painter: "Painter",
    prepared_mesh: PreparedMesh,
    cameras: list[Camera],
    picture: Floats,
    sampling: dict,
) -> tuple[list[Raster], dict[str, Floats]]:
    rasters = [prepared_mesh.rasteriser.view(camera, painter.resolution) for camera in cameras]
    normal, position, mask = (
        np.stack([getattr(raster, name) for raster in rasters])
        for name in ("normal", "position", "mask")
    )
    return rasters, painter.paint(normal, position, mask, picture, **sampling)
