"""Render a glTF as a Blender user would, sharing no code with glowkit. Argument: a JSON order."""

import json
import math
import sys
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix

order = json.loads(Path(sys.argv[1]).read_text())
folder = Path(sys.argv[1]).parent
Z_UP = Matrix.Rotation(math.pi / 2, 4, "X")

bpy.ops.wm.read_factory_settings(use_empty=True)
bpy.ops.import_scene.gltf(filepath=order["asset"])
scene = bpy.context.scene
for placed in scene.objects:
    placed.matrix_world = Z_UP @ Matrix(order["transform"]) @ Z_UP.inverted() @ placed.matrix_world
strengths = [
    material.node_tree.nodes["Principled BSDF"].inputs["Emission Strength"]
    for material in bpy.data.materials
]
authored = [socket.default_value for socket in strengths]

bpy.ops.object.camera_add()
scene.camera = bpy.context.object
scene.camera.data.type, scene.camera.data.ortho_scale = "ORTHO", 1.2
scene.camera.matrix_world = Z_UP @ Matrix(order["camera_to_world"])

lights = order["lights"]
lamps = []
for kind, lamp in [("area", lights["area"]), *(("point", lamp) for lamp in lights["point"])]:
    x, y, z = lamp["position"]
    bpy.ops.object.light_add(type=kind.upper(), location=(x, -z, y))
    placed = bpy.context.object
    placed.data.energy = lamp["watts"]
    if kind == "area":
        placed.data.shape, placed.data.size = "DISK", 2 * lamp["radius"]
        placed.rotation_euler = (-placed.location).to_track_quat("-Z", "Y").to_euler()
    else:
        placed.data.shadow_soft_size = lamp["radius"]
    lamps.append((kind, placed))

world = bpy.data.worlds.new("sky")
world.use_nodes = True
nodes, links = world.node_tree.nodes, world.node_tree.links
sky = nodes.new("ShaderNodeTexEnvironment")
hdris = Path(bpy.utils.system_resource("DATAFILES")) / "studiolights" / "world"
sky.image = bpy.data.images.load(str(hdris / lights["environment"]["image"]))
sky.texture_mapping.rotation.z = math.radians(lights["environment"]["rotation"])
links.new(sky.outputs["Color"], nodes["Background"].inputs["Color"])
nodes["Background"].inputs["Strength"].default_value = lights["environment"]["strength"]

scene.render.engine = "CYCLES"
scene.render.threads_mode, scene.render.threads = "FIXED", 1
scene.render.resolution_x = scene.render.resolution_y = order["resolution"]
scene.render.film_transparent = True
scene.render.use_persistent_data = True
scene.render.dither_intensity = 0
scene.render.image_settings.color_depth = "16"
scene.view_settings.view_transform = "Khronos PBR Neutral"
cycles = scene.cycles
cycles.samples, cycles.use_adaptive_sampling = order["samples"], False
cycles.use_denoising = False
cycles.pixel_filter_type = "BOX"
cycles.diffuse_bounces, cycles.glossy_bounces, cycles.max_bounces = 1, 2, 6
cycles.sample_clamp_indirect, cycles.caustics_reflective = 0, False

images = []
for light, strength, seed in order["shots"]:
    for kind, placed in lamps:
        placed.hide_render = kind != light
    scene.world = world if light == "environment" else None
    for socket, value in zip(strengths, authored, strict=True):
        socket.default_value = value * strength / order["emission_peak"]
    cycles.seed = seed
    scene.update_tag()
    scene.render.filepath = str(folder / f"{light}-{strength}-{seed}.png")
    bpy.ops.render.render(write_still=True)
    image = bpy.data.images.load(scene.render.filepath)
    image.colorspace_settings.is_data = True
    images.append(np.reshape(image.pixels, (order["resolution"], -1, 4))[::-1])
np.save(folder / "direct.npy", images)
