"""A loaded asset on its stage, ready to be rendered under any light, at any strength."""

from dataclasses import astuple
from pathlib import Path

import numpy as np
from scipy import ndimage

from glowkit.errors import AssetError
from glowkit.geometry.arrays import Floats
from glowkit.geometry.cameras import VIEWS, Crop
from glowkit.geometry.colour import brightest_channel
from glowkit.geometry.lights import LightName, random_lights
from glowkit.manifests.rows import Maps
from glowkit.rendering.blender.cycles import Cycles
from glowkit.rendering.blender.lighting import LightRig, environment_files
from glowkit.rendering.blender.loading import load_asset
from glowkit.rendering.blender.stage import build_stage
from glowkit.rendering.blender.switches import MaterialSwitches
from glowkit.rendering.jobs import RenderJob
from glowkit.rendering.limits import Limits
from glowkit.rendering.maps import RAYS_PER_SIDE, maps_from_passes

HAZE_WINDOW = 15  # pixels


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

    def radiance(self, light: LightName | None, strength: float) -> dict[str, Floats]:
        """Linear RGBA with premultiplied alpha, by view."""
        self._rig.switch_to(light)
        self._switches.set(strength=strength)
        self.cycles.prepare_for_light(self._plan.samples)
        return {
            view: _without_haze(self.cycles.render(VIEWS[view], self._plan.resolution, crop))
            for view, crop in self.crops.items()
        }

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


def _without_haze(passes: dict[str, Floats]) -> Floats:
    """The denoiser invents faint light in a black image. Where no ray found any, there is none."""
    found = brightest_channel(passes["Noisy Image"]) > 0
    near_light = ndimage.maximum_filter(found, HAZE_WINDOW)[..., None]
    return np.where(near_light | [False, False, False, True], passes["Combined"], 0)
