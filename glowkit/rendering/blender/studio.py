"""A loaded asset on its stage, ready to be rendered under any light, at any strength."""

from collections.abc import Sequence
from dataclasses import astuple
from functools import partial
from pathlib import Path

from glowkit.errors import AssetError
from glowkit.geometry.arrays import Floats
from glowkit.geometry.cameras import VIEWS, Crop
from glowkit.geometry.lights import LightName, random_lights
from glowkit.manifests.rows import Maps
from glowkit.rendering.blender.cycles import Cycles
from glowkit.rendering.blender.denoiser import denoise
from glowkit.rendering.blender.lighting import LightRig, environment_files
from glowkit.rendering.blender.loading import load_asset
from glowkit.rendering.blender.stage import build_stage
from glowkit.rendering.blender.switches import MaterialSwitches
from glowkit.rendering.jobs import RenderJob
from glowkit.rendering.layers import ViewRenders
from glowkit.rendering.limits import Limits
from glowkit.rendering.maps import RAYS_PER_SIDE, maps_from_passes


class Studio:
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

        scene = build_stage(loaded)
        peak = loaded.outline.emission_peak
        self._switches = MaterialSwitches(loaded.materials, peak, loaded.textures)
        self._rig = LightRig(scene, self.lights, environments[self.lights.environment.image])
        self.cycles = Cycles(scene, job.device, job.threads, scratch)
        self._denoise = partial(denoise, gpu=self.cycles.device != "CPU", threads=job.threads)

    def layers(self, lights: Sequence[LightName]) -> dict[str, dict[str, Floats]]:
        """By view, then by light or "glow": linear RGBA with premultiplied alpha.

        The paths that gather a light meet the glowing surfaces too, so glow needs no render of
        its own unless there is no light.
        """
        self._switches.set(strength=1)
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
        self._switches.set(strength=1, maps=True)
        self.cycles.prepare_for_maps()
        maps = {}
        for view, crop in self.crops.items():
            fine = Crop(*(pixels * RAYS_PER_SIDE for pixels in astuple(crop)))
            passes = self.cycles.render(VIEWS[view], self._plan.resolution * RAYS_PER_SIDE, fine)
            maps[view] = maps_from_passes(passes)
        return maps
