"""Put `geometry.lights` into a Blender scene."""

import math
from collections.abc import Sequence
from pathlib import Path

import bpy
from mathutils import Vector

from glowkit.core.errors import GlowkitError
from glowkit.geometry.cameras import Y_UP_TO_Z_UP
from glowkit.geometry.lights import Environment, Lamp, LightName, Lights
from glowkit.rendering.blender.load.node_building import add_node, feed


def environment_files(chosen: Sequence[Path]) -> dict[str, Path]:
    """By file name. Relative paths name Blender's own CC0 HDRIs, and none means all of those."""
    bundled = Path(bpy.utils.system_resource("DATAFILES", path="studiolights/world"))
    return {path.name: bundled / path for path in chosen or sorted(bundled.glob("*.exr"))}


class LightRig:
    def __init__(self, scene: bpy.types.Scene, lights: Lights, environment_file: Path) -> None:
        self._scene = scene
        self._lamps = {
            "point": [self._add_lamp(lamp, "POINT") for lamp in lights.point],
            "area": [self._add_lamp(lights.area, "AREA")],
        }
        self._sky = _world(lights.environment, environment_file)

    def switch_to(self, light: LightName | None) -> None:
        for name, lamps in self._lamps.items():
            for lamp in lamps:
                lamp.hide_render = name != light
        self._scene.world = self._sky if light == "environment" else None

    def _add_lamp(self, lamp: Lamp, kind: str) -> bpy.types.Object:
        data = bpy.data.lights.new("lamp", kind)
        data.energy = lamp.watts
        if kind == "AREA":
            data.shape, data.size = "DISK", 2 * lamp.radius
        else:
            data.shadow_soft_size = lamp.radius
        placed = bpy.data.objects.new("lamp", data)
        placed.location = Vector(Y_UP_TO_Z_UP[:3, :3] @ lamp.position)
        placed.rotation_euler = placed.location.to_track_quat("Z", "Y").to_euler()
        placed.visible_camera = False
        self._scene.collection.objects.link(placed)
        return placed


def _world(environment: Environment, file: Path) -> bpy.types.World:
    image = bpy.data.images.load(str(file))
    if not min(image.size):
        raise GlowkitError(f"render.environments: {file} is not a readable HDRI")
    world = bpy.data.worlds.new("environment")
    world.use_nodes = True
    # The automatic importance map takes longer to build than a small view takes to render.
    world.cycles.sampling_method = "MANUAL"
    world.cycles.sample_map_resolution = 512
    tree = world.node_tree
    turn = (0, 0, math.radians(environment.rotation))
    turned = add_node(tree, "Mapping", {"Vector": add_node(tree, "TexCoord", {}), "Rotation": turn})
    colour = add_node(tree, "TexEnvironment", {"Vector": turned}, image=image)
    sky = add_node(tree, "Background", {"Color": colour, "Strength": environment.strength})
    feed(tree.get_output_node("CYCLES").inputs["Surface"], sky)
    return world
