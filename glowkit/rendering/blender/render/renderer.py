"""A new scene that holds the normalised object and nothing else of the file's."""

import time
from collections.abc import Sequence
from dataclasses import astuple
from functools import partial
from pathlib import Path

import bpy
import numpy as np
import pyarrow as pa
from mathutils import Matrix

from glowkit.core.arrays import Flags, Floats
from glowkit.core.errors import AssetError
from glowkit.core.limits import Limits
from glowkit.geometry.cameras import RAYS_PER_SIDE, VIEWS, Y_UP_TO_Z_UP, Crop
from glowkit.geometry.lights import LightName, random_lights
from glowkit.manifests import schemas
from glowkit.manifests.rows import Maps, asset_row, view_row
from glowkit.manifests.stored_render import write_render
from glowkit.rendering.blender.load.loading import LoadedAsset, load_asset
from glowkit.rendering.blender.load.parts import Part, read_array
from glowkit.rendering.blender.render.cycles import Cycles, denoise
from glowkit.rendering.blender.render.passes import ViewRenders, maps_from_passes
from glowkit.rendering.blender.render.scene import LightRig, MapShaders, environment_files
from glowkit.rendering.jobs import RenderJob

DROPPED = "glowkit_dropped"


def build_scene(loaded: LoadedAsset) -> bpy.types.Scene:
    """The file's lights, cameras, world, compositor and render settings are all left behind."""
    scene = bpy.data.scenes.new("stage")
    origin = bpy.data.objects.new("origin", None)
    scene.collection.objects.link(origin)
    for material_id, material in enumerate(loaded.materials):
        material.pass_index = material_id
    remover = _face_remover()
    normalise = Y_UP_TO_Z_UP @ loaded.transform @ Y_UP_TO_Z_UP.T

    start = 0
    for part in loaded.parts:
        for slot, material in enumerate(part.materials):
            if slot == len(part.data.materials):
                part.data.materials.append(None)
            shown = material or loaded.default_material
            # Cycles would load the textures even of a material that no face uses.
            part.data.materials[slot] = shown if shown in loaded.materials else None
        for placement in part.placements:
            kept = loaded.kept_faces[start : start + len(part.polygons)]
            start += len(kept)
            if kept.any():
                placed = bpy.data.objects.new("part", part.data)
                if not kept.all():
                    placed.data = _with_dropped_faces_marked(part, kept)
                    placed.modifiers.new("remover", "NODES").node_group = remover
                # An object's own transform cannot hold shear, and this matrix can.
                placed.parent = origin
                placed.matrix_parent_inverse = Matrix(normalise @ placement)
                scene.collection.objects.link(placed)
    return scene


def _face_remover() -> bpy.types.NodeTree:
    """A transparent material would not do: a ray that passes it skips faces in the same plane."""
    tree = bpy.data.node_groups.new("remover", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("mesh", in_out=side, socket_type="NodeSocketGeometry")
    dropped = tree.nodes.new("GeometryNodeInputNamedAttribute")
    dropped.data_type, dropped.inputs["Name"].default_value = "BOOLEAN", DROPPED
    delete = tree.nodes.new("GeometryNodeDeleteGeometry")
    delete.domain = "FACE"
    tree.links.new(tree.nodes.new("NodeGroupInput").outputs[0], delete.inputs["Geometry"])
    tree.links.new(dropped.outputs[0], delete.inputs["Selection"])
    tree.links.new(delete.outputs[0], tree.nodes.new("NodeGroupOutput").inputs[0])
    return tree


def _with_dropped_faces_marked(part: Part, kept: Flags) -> bpy.types.Mesh:
    data = part.data.copy()
    dropped = np.ones(len(data.polygons), bool)
    dropped[part.polygons[kept]] = False
    data.attributes.new(DROPPED, "BOOLEAN", "FACE").data.foreach_set("value", dropped)
    # Blender keeps shading normals relative to the neighbouring faces, unless given vectors.
    normals = read_array(data.corner_normals, "vector", np.float32, 3)
    if "custom_normal" in data.attributes:
        data.attributes.remove(data.attributes["custom_normal"])
    fixed = data.attributes.new("custom_normal", "FLOAT_VECTOR", "CORNER")
    fixed.data.foreach_set("vector", normals.ravel())
    return data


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
        self._switches = MapShaders(loaded.materials, peak, loaded.textures)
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


def render_asset(job: RenderJob, limits: Limits, scratch: Path) -> None:
    started = time.process_time()
    plan = job.plan
    studio = AssetRenderer(job, limits, scratch)
    # Light adds linearly, so these layers give every light at every strength.
    layers = studio.layers(plan.lights)
    maps = studio.maps() if plan.maps else {}

    views = [
        view_row(view, plan.resolution, crop, layers[view], maps.get(view))
        for view, crop in studio.crops.items()
    ]
    asset = {}
    if plan.maps:
        names = [reading.summary.name for reading in studio.loaded.materials.values()]
        asset = asset_row(studio.mesh, names, studio.loaded.transform, studio.lights)
    asset.update(
        render_device=studio.cycles.device, render_cpu_seconds=time.process_time() - started
    )
    tables = {
        "views": pa.Table.from_pylist(views, schemas.VIEWS_SCHEMA),
        "assets": pa.Table.from_pylist([asset], schemas.ASSETS_SCHEMA),
    }
    write_render(job.target, tables)
