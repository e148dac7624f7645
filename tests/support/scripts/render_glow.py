"""Import a GLB with Blender's own importer, render it in the dark, and print its mean radiance."""

import sys

import bpy
import numpy as np

glb, exr = sys.argv[1:]
bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
bpy.ops.import_scene.gltf(filepath=glb)
bpy.ops.object.camera_add(location=(0, -1, 0), rotation=(np.pi / 2, 0, 0))
scene = bpy.context.scene
scene.camera = bpy.context.object
scene.render.engine = "CYCLES"
scene.cycles.samples, scene.cycles.use_denoising = 1, False
scene.render.resolution_x = scene.render.resolution_y = 8
scene.render.image_settings.file_format, scene.render.filepath = "OPEN_EXR", exr
bpy.ops.render.render(write_still=True)
print("radiance", *np.reshape(bpy.data.images.load(exr).pixels[:], (-1, 4)).mean(axis=0)[:3])
