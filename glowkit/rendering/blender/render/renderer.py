"""Render one asset's layers and maps from every view of a plan, and store them."""

import time
from collections.abc import Sequence
from dataclasses import astuple
from functools import partial
from pathlib import Path

import pyarrow as pa

from glowkit.core.arrays import Floats
from glowkit.core.errors import AssetError
from glowkit.core.limits import Limits
from glowkit.geometry.cameras import RAYS_PER_SIDE, VIEWS, Crop
from glowkit.geometry.lights import LightName, random_lights
from glowkit.manifests import schemas
from glowkit.manifests.rows import Maps, asset_row, view_row
from glowkit.manifests.stored_render import write_render
from glowkit.rendering.blender.load.loading import load_asset
from glowkit.rendering.blender.render.cycles import Cycles, denoise
from glowkit.rendering.blender.render.passes import ViewRenders, maps_from_passes
from glowkit.rendering.blender.render.scene import (
    LightRig,
    MapShaders,
    build_scene,
    environment_files,
)
from glowkit.rendering.jobs import RenderJob


class AssetRenderer:
    """Each call renders all of the plan's views, since moving the camera is the cheapest change.

    Images cover only `crops`, the rectangles around the object.
    """

    def __init__(self, job: RenderJob, limits: Limits, scratch: Path) -> None:
        self._plan = plan = job.plan
        self.loaded = loaded = load_asset(job.asset, limits, scratch)
        if loaded.mesh is None or loaded.missing_textures:
            raise AssetError("unreadable", "the asset changed after it was inspected")
        self.mesh = loaded.mesh
        self.crops = {
            view: VIEWS[view].crop_around(self.mesh.vertices, plan.resolution)
            for view in plan.views
        }
        environments = environment_files(plan.environments)
        self.lights = random_lights(job.seed, list(environments))

        scene = build_scene(loaded)
        peak = loaded.summary.emission_peak
        self._shaders = MapShaders(loaded.materials, peak, loaded.textures)
        self._rig = LightRig(scene, self.lights, environments[self.lights.environment.image])
        self.cycles = Cycles(scene, job.device, job.threads, scratch)
        self._denoise = partial(denoise, gpu=self.cycles.device != "CPU", threads=job.threads)

    def layers(self, lights: Sequence[LightName]) -> dict[str, dict[str, Floats]]:
        """Linear RGBA with premultiplied alpha, by view and then by light or "glow".

        Every light's render has a glow pass, so glow is rendered alone only if there is no light.
        """
        self._shaders.set(strength=1)
        renders = {view: ViewRenders() for view in self.crops}
        # With one seed, every render would find the same glow, and pooling would gain nothing.
        for seed, light in enumerate(lights or [None]):
            self._rig.switch_to(light)
            self.cycles.prepare_for_light(
                self._plan.samples, seed=seed, several_lamps=light == "point"
            )
            for view, crop in self.crops.items():
                passes = self.cycles.render(VIEWS[view], self._plan.resolution, crop)
                renders[view].add(light, passes)
        return {view: renders.pop(view).layers(self._denoise) for view in self.crops}

    def maps(self) -> dict[str, Maps]:
        self._rig.switch_to(None)
        self._shaders.set(strength=1, maps=True)
        self.cycles.prepare_for_maps()
        maps = {}
        for view, crop in self.crops.items():
            fine = Crop(*(pixels * RAYS_PER_SIDE for pixels in astuple(crop)))
            passes = self.cycles.render(VIEWS[view], self._plan.resolution * RAYS_PER_SIDE, fine)
            maps[view] = maps_from_passes(passes)
        return maps


def render_asset(job: RenderJob, limits: Limits, scratch: Path) -> None:
    started = time.process_time()
    plan = job.plan
    renderer = AssetRenderer(job, limits, scratch)
    # Light adds linearly, so these layers give every light at every strength.
    layers = renderer.layers(plan.lights)
    maps = renderer.maps() if plan.maps else {}

    views = [
        view_row(view, plan.resolution, crop, layers[view], maps.get(view))
        for view, crop in renderer.crops.items()
    ]
    asset = {}
    if plan.maps:
        names = [reading.summary.name for reading in renderer.loaded.materials.values()]
        asset = asset_row(renderer.mesh, names, renderer.loaded.transform, renderer.lights)
    asset.update(
        render_device=renderer.cycles.device, render_cpu_seconds=time.process_time() - started
    )
    tables = {
        "views": pa.Table.from_pylist(views, schemas.VIEWS_SCHEMA),
        "assets": pa.Table.from_pylist([asset], schemas.ASSETS_SCHEMA),
    }
    write_render(job.target, tables)
