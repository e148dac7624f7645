"""A new scene that holds the normalised object and nothing else of the file's."""

import bpy
import numpy as np
from mathutils import Matrix

from glowkit.geometry.arrays import Flags
from glowkit.geometry.axes import Y_UP_TO_Z_UP
from glowkit.rendering.blender.loading import LoadedAsset
from glowkit.rendering.blender.node_building import add_node, feed
from glowkit.rendering.blender.parts import Part, read_array


def build_stage(loaded: LoadedAsset) -> bpy.types.Scene:
    """The file's lights, cameras, world, compositor and render settings are all left behind."""
    scene = bpy.data.scenes.new("stage")
    origin = bpy.data.objects.new("origin", None)
    scene.collection.objects.link(origin)
    for material_id, material in enumerate(loaded.materials):
        material.pass_index = material_id
    clear = _clear_material()
    normalise = Y_UP_TO_Z_UP @ loaded.transform @ Y_UP_TO_Z_UP.T

    start = 0
    for part in loaded.parts:
        for slot, material in enumerate(part.materials):
            if slot == len(part.data.materials):
                part.data.materials.append(None)
            shown = material or loaded.default_material
            part.data.materials[slot] = shown if shown in loaded.materials else clear
        for placement in part.placements:
            kept = loaded.kept_faces[start : start + len(part.polygons)]
            start += len(kept)
            if kept.any():
                placed = bpy.data.objects.new("part", _without_dropped_faces(part, kept, clear))
                # An object's own transform cannot hold shear, and this matrix can.
                placed.parent = origin
                placed.matrix_parent_inverse = Matrix(normalise @ placement)
                scene.collection.objects.link(placed)
    return scene


def _clear_material() -> bpy.types.Material:
    material = bpy.data.materials.new("clear")
    material.use_nodes = True
    tree = material.node_tree
    feed(tree.get_output_node("CYCLES").inputs["Surface"], add_node(tree, "BsdfTransparent", {}))
    return material


def _without_dropped_faces(part: Part, kept: Flags, clear: bpy.types.Material) -> bpy.types.Mesh:
    """Hides them, since deleting faces would change the shading normals of their neighbours."""
    if kept.all():
        return part.data
    data = part.data.copy()
    slots = read_array(data.polygons, "material_index", np.int32)
    shown_slots = np.full_like(slots, len(data.materials))
    shown_slots[part.polygons[kept]] = part.mesh.face_materials[kept]
    data.materials.append(clear)
    data.polygons.foreach_set("material_index", shown_slots)
    return data
