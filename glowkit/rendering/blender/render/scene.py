"""Build the scene that Cycles renders: the normalised object, its lights and its map shaders."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix, Vector

from glowkit.assets.clear_faces import LEAST_VISIBLE_ALPHA
from glowkit.core.arrays import Flags
from glowkit.core.errors import GlowkitError
from glowkit.geometry.cameras import Y_UP_TO_Z_UP
from glowkit.geometry.lights import Environment, Lamp, LightName, Lights
from glowkit.rendering.blender.load.loading import LoadedAsset
from glowkit.rendering.blender.load.materials import (
    base_colour_input,
    brightest_emission,
    emission_inputs,
)
from glowkit.rendering.blender.load.nodes import (
    Port,
    Socket,
    add_node,
    consumers,
    feed,
    is_cutout,
    redirect,
    shader_outputs,
    surface_input,
)
from glowkit.rendering.blender.load.parts import Part, read_array
from glowkit.rendering.blender.load.textures import Textures

DROPPED = "glowkit_dropped"
METALS = ("BSDF_GLOSSY", "BSDF_ANISOTROPIC", "BSDF_METALLIC")


def build_scene(loaded: LoadedAsset) -> bpy.types.Scene:
    """A new scene, without the file's lights, cameras, world, compositor or render settings."""
    scene = bpy.data.scenes.new("object")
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


def environment_files(chosen: Sequence[Path]) -> dict[str, Path]:
    """HDRIs by file name. A relative path names one of Blender's own, which are the default."""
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


class MapShaders:
    """Rewires materials so that one loaded scene can render both the light layers and the maps.

    With `maps` on, each shader is replaced by one whose colour passes are the maps: diffuse is
    base colour (on metals too), emission is emission, and glossy is (metallic, roughness, 1).
    Cycles folds the switch away when it compiles a shader, so it costs nothing per sample.
    """

    def __init__(
        self, materials: Iterable[bpy.types.Material], emission_peak: float, textures: Textures
    ) -> None:
        self._gain = 1 / max(emission_peak, 1)
        self._group = bpy.data.node_groups.new("switches", "ShaderNodeTree")
        for name in ("strength", "maps"):
            self._group.interface.new_socket(name, in_out="OUTPUT", socket_type="NodeSocketFloat")
        self._values = self._group.nodes.new("NodeGroupOutput").inputs

        # Keyed by socket, because materials can share the shaders inside a node group.
        shaders: dict[Socket, Port] = {}
        cutouts: dict[Socket, Port] = {}
        for material in materials:
            # Emission is at most 1 here, so rays that hit it by chance find it well enough, and
            # sampling a mostly black texture as a lamp would be wasted.
            material.cycles.emission_sampling = "NONE"
            if surface := surface_input(material):
                shaders |= {port.socket: port for port in shader_outputs(surface, textures)}
                cutouts |= {port.socket: port for port in surface.upstream() if is_cutout(port)}
        # A shader that is mixed in faintly may itself be brighter than its material.
        ceilings = {
            shader: max(self._gain * brightest_emission(shader, textures).max(), 1.0)
            for shader in shaders.values()
            if shader.node.type not in ("BSDF_TRANSPARENT", "HOLDOUT")
        }
        for shader, ceiling in ceilings.items():
            self._wire_shader(shader, ceiling)
        for cutout in cutouts.values():
            self._wire_cutout(cutout)

    def set(self, *, strength: float, maps: bool = False) -> None:
        self._values["strength"].default_value = strength
        self._values["maps"].default_value = float(maps)

    def _switch(self, tree: bpy.types.NodeTree, name: str) -> Socket:
        return add_node(tree, "Group", {}, node_tree=self._group).node.outputs[name]

    def _wire_shader(self, shader: Port, ceiling: float) -> None:
        tree = shader.socket.id_data
        targets = consumers(shader.socket)
        as_maps = _surface_maps(shader)
        if inputs := emission_inputs(shader):
            colour, strength = (port.socket for port in inputs)
            scale = add_node(tree, "Math", {0: strength, 1: self._gain}, operation="MULTIPLY")
            scaled = add_node(tree, "VectorMath", {0: colour, "Scale": scale}, operation="SCALE")
            # Procedural emission can pass the measured peak, and the map cannot.
            emitted = add_node(tree, "VectorMath", {0: scaled, 1: ceiling}, operation="MINIMUM")
            feed(colour, emitted)
            feed(strength, self._switch(tree, "strength"))
            as_maps = add_node(
                tree, "AddShader", {0: as_maps, 1: add_node(tree, "Emission", {"Color": emitted})}
            )
        if alpha := shader.first_input("Alpha"):
            solid = _exceeds(tree, alpha.socket, LEAST_VISIBLE_ALPHA)
            hole = add_node(tree, "BsdfTransparent", {})
            as_maps = add_node(tree, "MixShader", {0: solid, 1: hole, 2: as_maps})
        switch = self._switch(tree, "maps")
        redirect(targets, add_node(tree, "MixShader", {0: switch, 1: shader.socket, 2: as_maps}))

    def _wire_cutout(self, mix: Port) -> None:
        """Maps show one surface a pixel, so a mix with transparency becomes all or nothing."""
        tree, share = mix.socket.id_data, mix.input(0).socket
        clear_first = mix.input(1).origin().node.type == "BSDF_TRANSPARENT"
        hard = _exceeds(
            tree, share, LEAST_VISIBLE_ALPHA if clear_first else 1 - LEAST_VISIBLE_ALPHA
        )
        feed(share, add_node(tree, "Mix", {0: self._switch(tree, "maps"), 2: share, 3: hard}))


def _face_remover() -> bpy.types.NodeTree:
    """Deletes the marked faces. Were they only transparent, rays would skip coplanar faces too."""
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


def _exceeds(tree: bpy.types.NodeTree, value: Socket, threshold: float) -> Socket:
    return add_node(tree, "Math", {0: value, 1: threshold}, operation="GREATER_THAN")


def _surface_maps(shader: Port) -> Socket:
    tree = shader.socket.id_data
    colour = base_colour_input(shader)
    metallic = shader.first_input("Metallic")
    roughness = None if shader.node.type == "BSDF_DIFFUSE" else shader.first_input("Roughness")
    packed = add_node(
        tree,
        "CombineXYZ",
        {
            0: metallic.socket if metallic else float(shader.node.type in METALS),
            1: roughness.socket if roughness else 1.0,
            2: 1.0,
        },
    )
    if colour is None:
        # A pure emitter gets a tiny weight, so any other shader decides metallic and roughness.
        packed = add_node(tree, "VectorMath", {0: packed, "Scale": 1e-3}, operation="SCALE")
    flat = add_node(tree, "NewGeometry", {}).node.outputs["True Normal"]
    diffuse = add_node(tree, "BsdfDiffuse", {0: colour.socket if colour else 0, "Normal": flat})
    glossy = add_node(
        tree, "BsdfAnisotropic", {0: packed, "Roughness": 0, "Normal": flat}, distribution="GGX"
    )
    return add_node(tree, "AddShader", {0: diffuse, 1: glossy})
