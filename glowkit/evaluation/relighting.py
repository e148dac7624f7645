"""Renders one mesh and albedo in Blender, under several metallic-roughness maps."""

import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from glowkit.assets.asset_file import AssetFile
from glowkit.core.arrays import Floats
from glowkit.core.limits import Limits
from glowkit.evaluation.settings import Relighting
from glowkit.manifests.stored_render import StoredRender
from glowkit.manifests.view import views_by_name
from glowkit.rendering.jobs import RenderJob, RenderPlan
from glowkit.rendering.supervisor import Blender


def why_not_relit(settings: Relighting) -> str | None:
    if not settings.light:
        return "relight.light is switched off"
    return None if find_spec("bpy") else "they need glowkit's `curate` extra, on Python 3.11"


class Relighter:
    def __init__(self, settings: Relighting, resolution: int) -> None:
        self._settings, self._resolution = settings, resolution
        self._blender = Blender(Limits())

    def pictures(self, glb: bytes, views: list[str], seed: int) -> Floats:
        """(view, height, width, 3) sRGB, on black. `seed` draws the light."""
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
