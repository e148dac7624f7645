"""Import an asset as curation does, and export it as a GLB for the model commands."""

from pathlib import Path

import bpy
import numpy as np

from glowkit.assets.asset_file import Staging
from glowkit.core.arrays import Floats
from glowkit.core.errors import AssetError
from glowkit.core.limits import Limits
from glowkit.geometry.cameras import Camera, Crop
from glowkit.imaging.colour import linear_to_srgb
from glowkit.rendering.blender.load.importers import Imported, import_file
from glowkit.rendering.blender.load.materials import (
    MaterialReading,
    make_lit,
    missing_textures,
    read_material,
)
from glowkit.rendering.blender.load.nodes import Port, add_node, feed, surface_input
from glowkit.rendering.blender.load.parts import freeze_scene, rendered_meshes
from glowkit.rendering.blender.load.textures import Textures, name_of
from glowkit.rendering.blender.render.cycles import Cycles
from glowkit.rendering.blender.render.scene import MapShaders
from glowkit.rendering.jobs import Conversion, ConvertJob

# The inputs of the Principled BSDF that glowkit's maps show.
MAP_INPUTS = ("Base Color", "Metallic", "Roughness", "Emission Color", "Alpha")
# Blender's exporter understands these nodes, and their products. It passes over any other.
TEXTURE_NODES = ("TEX_IMAGE", "UVMAP", "MAPPING", "SEPARATE_COLOR")
VALUE_NODES = ("VERTEX_COLOR", "ATTRIBUTE", "RGB", "VALUE")
SMALLEST_BAKE, LARGEST_BAKE = 256, 2048  # pixels along a side


def export_glb(job: ConvertJob, limits: Limits, scratch: Path) -> Conversion:
    staging, textures = Staging(job.asset, scratch), Textures(limits, scratch)
    imported = _import_with_animation(staging, limits)
    parts = freeze_scene(limits)
    if not parts:
        raise AssetError("unreadable", "it has no triangles")
    # The exporter stops at a name that is not UTF-8.
    for item in bpy.data.user_map():
        if "\\" in (name := name_of(item)):
            item.name = name

    _keep_rendered_meshes()
    readings = {}
    for material in dict.fromkeys(each for part in parts for each in part.materials if each):
        make_lit(material)
        readings[material] = read_material(material, material.name, textures)
    missing = missing_textures(readings.values(), textures)
    black = bpy.data.images.new("missing", 1, 1)
    for image in {image for reading in readings.values() for image in reading.images}:
        if image and textures.missing([image]):
            image.user_remap(black)
    baked = _make_exportable(readings, textures, scratch)

    bpy.ops.export_scene.gltf(
        filepath=str(job.target),
        use_active_scene=True,
        use_visible=True,
        use_renderable=True,
        export_apply=True,
        # Curation sees the pose that the file was saved in.
        export_current_frame=True,
        export_rest_position_armature=False,
    )
    return Conversion(imported.credit, list(filter(None, staging.side_files)), missing, baked)


def _import_with_animation(staging: Staging, limits: Limits) -> Imported:
    """An FBX keeps the pose that curation sees, which is the one before any animation."""

    def stash_actions(*_: object) -> None:
        for item in (*bpy.data.objects, *bpy.data.shape_keys):
            if (animation := item.animation_data) and animation.action:
                track = animation.nla_tracks.new()
                strip = track.strips.new(animation.action.name, 1, animation.action)
                strip.action_slot, track.mute = animation.action_slot, True
                animation.action = None

    if staging.asset.suffix != ".fbx":
        return import_file(staging, limits)
    # The import ends by evaluating the first frame, which would overwrite that pose.
    bpy.app.handlers.depsgraph_update_pre.append(bpy.app.handlers.persistent(stash_actions))
    try:
        return import_file(staging, limits, animated=True)
    finally:
        bpy.app.handlers.depsgraph_update_pre.remove(stash_actions)


def _keep_rendered_meshes() -> None:
    """Hides the meshes that curation leaves out, and turns instances and curves into objects.

    The exporter would drop some kinds of instance and write others twice.
    """
    graph = bpy.context.evaluated_depsgraph_get()
    instancers = {each.parent.original for each in graph.object_instances if each.is_instance}
    shown, instances, meshes = set(), [], {}
    for each, materials in rendered_meshes():
        placed, owner = each.object, (each.parent or each.object).original
        shown.add(owner)
        if owner in instancers:
            if (key := (placed.data.as_pointer(), *materials)) not in meshes:
                meshes[key] = placed.data.copy()
                for slot, material in enumerate(materials[: len(placed.data.materials)]):
                    meshes[key].materials[slot] = material
            instances.append((owner, placed.name, meshes[key], each.matrix_world.copy()))
    for placed in bpy.data.objects:
        if placed.type != "EMPTY":
            # Artists hide rigs, and the skins still need them.
            is_kept = placed in shown or placed.type == "ARMATURE"
            placed.hide_viewport = placed.hide_render = not is_kept

    empties = {owner: bpy.data.objects.new("instancer", None) for owner in instancers}
    for owner, empty in empties.items():
        empty.parent = owner.parent
        empty.matrix_world = owner.matrix_world
    for owner, name, mesh, matrix in instances:
        copy = bpy.data.objects.new(name, mesh)
        copy.parent = empties[owner]
        copy.matrix_basis = owner.matrix_world.inverted_safe() @ matrix
        bpy.context.scene.collection.objects.link(copy)
    for owner, empty in empties.items():
        owner.user_remap(empty)
        empty.rename(owner.name, mode="ALWAYS")
    bpy.context.view_layer.update()


def _make_exportable(
    readings: dict[bpy.types.Material, MaterialReading], textures: Textures, scratch: Path
) -> list[str]:
    """Gives every material one Principled BSDF, and bakes the inputs that glTF cannot express.

    Returns the names of the materials that were given a baked image.
    """
    copies, to_bake = {}, {}
    for material in readings:
        if surface := surface_input(material):
            copy = material.copy()
            shader, inputs = _as_principled(surface)
            if inputs:
                copies[material], to_bake[material] = copy, (shader, inputs)
    if not to_bake:
        return []
    peak = max(1, *(readings[material].summary.emission_peak for material in copies))
    MapShaders(copies.values(), peak, textures).set(strength=1, maps=True)
    square = _UvSquare(scratch)
    baked = set()
    for material, (shader, inputs) in to_bake.items():
        sides = [max(image.size) for image in readings[material].images if image]
        maps = square.render(copies[material], min(max([SMALLEST_BAKE, *sides]), LARGEST_BAKE))
        if "Emission Color" in inputs:
            brightest = maps["Emission Color"].max() * peak
            maps["Emission Color"] *= peak / max(brightest, 1)
            feed(shader.inputs["Emission Strength"], max(brightest, 1))
        for name in inputs:
            if _feed_map(shader.inputs[name], maps[name]):
                baked.add(material.name)
    return sorted(baked)


def _as_principled(surface: Port) -> tuple[bpy.types.Node, list[str]]:
    """Makes a Principled BSDF the material's surface. Returns it, and its inputs to bake."""
    origin = surface.origin()
    kind = None if origin.groups else origin.node.type
    if kind == "BSDF_PRINCIPLED":
        shader = origin.node
    else:
        # In a mix of shaders, a Principled BSDF keeps its other inputs, such as its normal map.
        own = (port.node for port in surface.upstream() if not port.groups)
        shader = next((node for node in own if node.type == "BSDF_PRINCIPLED"), None)
        shader = shader or add_node(surface.socket.id_data, "BsdfPrincipled", {"Roughness": 1}).node
        feed(surface.socket, shader.outputs[0])
        if kind != "BSDF_DIFFUSE":
            return shader, list(MAP_INPUTS)
        feed(shader.inputs["Base Color"], origin.input("Color").socket)
        feed(shader.inputs["Normal"], origin.input("Normal").socket)
    inputs = [name for name in MAP_INPUTS if not _is_exported(Port(shader.inputs[name]))]
    if shader.inputs["Emission Strength"].is_linked and "Emission Color" not in inputs:
        inputs.append("Emission Color")
    return shader, inputs


def _is_exported(port: Port) -> bool:
    def is_understood(output: Port) -> bool:
        node = output.node
        if node.type == "MIX" and node.blend_type == "MULTIPLY":
            return not node.inputs[0].is_linked and node.inputs[0].default_value == 1
        if node.type == "MATH":
            return node.operation in ("MULTIPLY", "ROUND")
        return node.type in TEXTURE_NODES + VALUE_NODES or output.socket.name == "UV"

    images = [lookup.node.image for lookup in port.image_lookups()]
    # The exporter copies an image as it is, and glTF reads every colour texture as sRGB.
    if port.socket.type == "RGBA" and any(it.colorspace_settings.name != "sRGB" for it in images):
        return False
    return len(images) <= 1 and all(map(is_understood, port.upstream()))


class _UvSquare:
    """A scene of its own, with a square whose UVs run from 0 to 1."""

    def __init__(self, scratch: Path) -> None:
        uv_names = {layer.name for mesh in bpy.data.meshes for layer in mesh.uv_layers}
        self._mesh = bpy.data.meshes.new("square")
        corners = np.array([(0.0, 0), (1, 0), (1, 1), (0, 1)])
        self._mesh.from_pydata([(u - 0.5, 0, v - 0.5) for u, v in corners], [], [range(4)])
        for name in sorted(uv_names or ["UVMap"])[:8]:  # Blender allows eight.
            self._mesh.uv_layers.new(name=name).uv.foreach_set("vector", corners.ravel())
        self._mesh.materials.append(None)
        scene = bpy.data.scenes.new("square")
        scene.collection.objects.link(bpy.data.objects.new("square", self._mesh))
        self._cycles = Cycles(scene, "cpu", 1, scratch)
        self._cycles.prepare_for_maps()

    def render(self, material: bpy.types.Material, size: int) -> dict[str, Floats]:
        """A linear (size, size, channels) image for each of `MAP_INPUTS`."""
        self._mesh.materials[0] = material
        passes = self._cycles.render(Camera(0, 0, frame_size=1), size, Crop(0, 0, size, size))
        glossy = passes["GlossCol"][..., :2] / np.maximum(passes["GlossCol"][..., 2:], 1e-6)
        maps = passes["DiffCol"], glossy[..., :1], glossy[..., 1:], passes["Emit"]
        return dict(zip(MAP_INPUTS, (*maps, passes["Combined"][..., 3:]), strict=True))


def _feed_map(target: bpy.types.NodeSocket, values: Floats) -> bool:
    """Gives the input these values, and returns whether they needed an image."""
    is_colour = target.type == "RGBA"
    if np.ptp(values, axis=(0, 1)).max() < 1e-4:
        value = values[0, 0].clip(0, 1).tolist()
        feed(target, value if is_colour else value[0])
        return False
    pixels = np.ones((*values.shape[:2], 4), np.float32)
    pixels[::-1, :, :3] = linear_to_srgb(values) if is_colour else values
    image = bpy.data.images.new(target.name, *values.shape[:2], is_data=not is_colour)
    image.pixels.foreach_set(pixels.ravel())
    image.pack()
    feed(target, add_node(target.id_data, "TexImage", {}, image=image))
    return True
