"""Bakes a dataset's asset into a textured mesh, and renders it with other metallic and roughness.

Baking needs no source file, and the relit pictures then differ only in metallic and roughness.
"""

import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import numpy as np

from glowkit.assets.asset_file import AssetFile
from glowkit.assets.load import load_scene
from glowkit.core.arrays import Floats, Integers
from glowkit.core.limits import Limits
from glowkit.evaluation.cases import CURATED_LIMITS, bare_mesh
from glowkit.evaluation.settings import Relighting
from glowkit.inference.prepared_mesh import PreparedMesh
from glowkit.inference.settings import MaterialSettings
from glowkit.inference.texturing.textured import Textured
from glowkit.manifests.reader import Asset
from glowkit.manifests.stored_render import StoredRender
from glowkit.manifests.view import views_by_name
from glowkit.rendering.jobs import RenderJob, RenderPlan
from glowkit.rendering.supervisor import Blender


class BakedAsset:
    """An asset's bare mesh, with its true views baked into maps."""

    def __init__(self, asset: Asset, settings: MaterialSettings) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, "bare.glb")).write_bytes(bare_mesh(asset))
            self.prepared = prepared = PreparedMesh.prepare(
                load_scene(path, CURATED_LIMITS), settings
            )
        self.rasters, baker = [], prepared.baker(channels=5)
        for view in asset.views.values():
            self.rasters.append(prepared.rasteriser.view(view.camera, view.resolution))
            baker.add(self.rasters[-1], np.dstack([view.albedo, view.metallic_roughness]))
        maps = prepared.atlas.image(baker.finish().values)
        self.albedo, self.metallic_roughness = maps[..., :3], maps[..., 3:]

    def label_views(
        self, labels: Annotated[Integers, "size size"]
    ) -> Annotated[Integers, "view h w"]:
        """Draws a label map in each view. A pixel takes the label that most of its rays hit."""
        uv, present = self.prepared.atlas.corner_uv, np.unique(labels)
        planes = labels[..., None] == present
        return np.stack(
            [present[it.textured(uv, planes).argmax(axis=2)] * it.covered for it in self.rasters]
        )

    def glb(self, metallic_roughness: Floats) -> bytes:
        black = np.zeros_like(self.albedo)
        return Textured(self.prepared, black, self.albedo, black, metallic_roughness, 1, {}).glb()


def why_not_relit(settings: Relighting) -> str | None:
    if not settings.light:
        return "relight.light is switched off"
    return None if find_spec("bpy") else "they need glowkit's `curate` extra, on Python 3.11"


class Relighter:
    def __init__(self, settings: Relighting, resolution: int) -> None:
        self._settings, self._resolution = settings, resolution
        self._blender = Blender(Limits())

    def pictures(self, glb: bytes, views: list[str], seed: int) -> Annotated[Floats, "view h w 3"]:
        """Renders sRGB pictures on black. `seed` draws the light."""
        light, samples = self._settings.light, self._settings.samples
        assert light
        plan = RenderPlan(
            views=tuple(views),
            lights=(light,),
            maps=False,
            resolution=self._resolution,
            samples=samples,
        )
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, "asset.glb")).write_bytes(glb)
            target = StoredRender(scratch, "render.parquet")
            self._blender.run(
                RenderJob(AssetFile(path, path.parent), plan, seed, "auto", 1, target)
            )
            rendered = views_by_name(target.read("views"))
        pictures = np.stack([rendered[name].reference(light, 0) for name in views])
        return pictures[..., :3] * pictures[..., 3:]

    def close(self) -> None:
        self._blender.close()
