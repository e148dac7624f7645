"""A new scene that holds the normalised object and nothing else of the file's."""

import bpy
import numpy as np
from mathutils import Matrix

from glowkit.geometry.arrays import Flags
from glowkit.geometry.axes import Y_UP_TO_Z_UP
from glowkit.rendering.blender.loading import LoadedAsset
from glowkit.rendering.blender.parts import Part, read_array

DROPPED = "glowkit_dropped"


def build_stage(loaded: LoadedAsset) -> bpy.types.Scene:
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
