"""Freeze whatever a scene would render (skins, morphs, modifiers, instances) into plain meshes."""

from collections.abc import Iterator
from dataclasses import dataclass

import bpy
import numpy as np
from numpy.typing import DTypeLike, NDArray

from glowkit.assets.gltf.document import SOURCE_VERTEX
from glowkit.core.arrays import Floats, Integers
from glowkit.core.limits import Limits
from glowkit.geometry.mesh import Mesh


@dataclass(frozen=True)
class Part:
    """A Blender mesh, the same surface as arrays, and where copies of it stand. Axes are Z-up."""

    data: bpy.types.Mesh
    mesh: Mesh  # `face_materials` index `materials`
    polygons: Integers  # the polygon of `data` that each face belongs to
    materials: list[bpy.types.Material | None]
    placements: list[Floats]


def freeze_scene(limits: Limits) -> list[Part]:
    _show_as_rendered()
    limits.enforce("triangles", _most_subdivided_triangles())
    parts: dict[tuple[object, ...], Part] = {}
    triangle_count = 0
    for instance, materials in rendered_meshes():
        placed = instance.object
        triangle_count += len(placed.data.loops) - 2 * len(placed.data.polygons)
        limits.enforce("triangles", triangle_count)
        key = (placed.data.as_pointer(), *materials)
        if key not in parts:
            parts[key] = _freeze(placed.data.copy(), materials or [None])
        parts[key].placements.append(np.array(instance.matrix_world, float))
    return list(parts.values())


def read_array(
    items: bpy.types.bpy_prop_collection, name: str, dtype: DTypeLike, *shape: int
) -> NDArray:
    values = np.empty((len(items), *shape), dtype)
    items.foreach_get(name, values.ravel())
    return values


def rendered_meshes() -> Iterator[tuple[bpy.types.DepsgraphObjectInstance, list]]:
    """Each mesh that a render shows, and its materials. Curves and text count as their meshes."""
    for instance in bpy.context.evaluated_depsgraph_get().object_instances:
        placed, owner = instance.object, (instance.parent or instance.object).original
        is_prop = owner.is_shadow_catcher or owner.is_holdout
        is_shown = instance.show_self and owner.visible_camera and not is_prop
        if is_shown and placed.type == "MESH" and placed.data.polygons:
            yield instance, [it.material and it.material.original for it in placed.material_slots]


def _most_subdivided_triangles() -> int:
    """Counts without evaluating the scene, which could take all the memory there is."""
    counts = [0]
    for placed in bpy.context.view_layer.objects:
        if placed.type == "MESH" and not placed.hide_render:
            modifiers = (each for each in placed.modifiers if each.show_render)
            if levels := sum(getattr(each, "render_levels", 0) for each in modifiers):
                # The first level makes a quad of each corner, and each later one makes four of it.
                counts.append(2 * len(placed.data.loops) * 4 ** (levels - 1))
    return max(counts)


def _show_as_rendered() -> None:
    """Python sees only the viewport's version of a scene, so make that one match the render."""
    for item in [*bpy.data.collections, *bpy.data.objects]:
        item.hide_viewport = item.hide_render
    layers = [bpy.context.view_layer.layer_collection]
    for layer in layers:
        layer.hide_viewport = False
        layers += layer.children
    for placed in bpy.context.view_layer.objects:
        placed.hide_set(False)
    for placed in bpy.data.objects:
        placed.show_instancer_for_viewport = placed.show_instancer_for_render
        for modifier in placed.modifiers:
            modifier.show_viewport = modifier.show_render
            if hasattr(modifier, "render_levels"):
                modifier.levels = modifier.render_levels


def _freeze(data: bpy.types.Mesh, materials: list[bpy.types.Material | None]) -> Part:
    corners = np.zeros((len(data.loops), 6), np.float32)
    # The index travels as bits, so that one sort finds the distinct (vertex, normal, UV) corners.
    corners.view(np.int32)[:, 0] = read_array(data.loops, "vertex_index", np.int32)
    corners[:, 1:4] = read_array(data.corner_normals, "vector", np.float32, 3)
    if layer := next((layer for layer in data.uv_layers if layer.active_render), None):
        corners[:, 4:] = read_array(layer.uv, "vector", np.float32, 2) * (1, -1) + (0, 1)
    # Blender stores a normal for each corner, and its rounding must not split a smooth vertex.
    keys = corners.copy()
    if numbers := data.attributes.get(SOURCE_VERTEX):
        keys[:, 0] = read_array(numbers.data, "value", np.float32)[corners.view(np.int32)[:, 0]]
    keys[:, 1:4] = np.rint(keys[:, 1:4] * 50) + 0.0
    _, first, inverse = np.unique(
        keys.view(f"V{keys.strides[0]}").ravel(), return_index=True, return_inverse=True
    )
    distinct = corners[first]
    positions = read_array(data.vertices, "co", np.float32, 3)
    slots = read_array(data.loop_triangles, "material_index", np.int32)
    mesh = Mesh(
        vertices=positions[distinct.view(np.int32)[:, 0]],
        normals=distinct[:, 1:4],
        uv=np.nan_to_num(distinct[:, 4:], posinf=0, neginf=0),
        faces=inverse[read_array(data.loop_triangles, "loops", np.int32, 3)],
        face_materials=np.minimum(slots, len(materials) - 1),
    )
    polygons = read_array(data.loop_triangle_polygons, "value", np.int32)
    return Part(data, mesh, polygons, materials, [])
