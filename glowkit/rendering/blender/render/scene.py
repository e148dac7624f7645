"""Put `geometry.lights` into a Blender scene."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

import bpy
from mathutils import Vector

from glowkit.assets.clear_faces import LEAST_VISIBLE_ALPHA
from glowkit.core.errors import GlowkitError
from glowkit.geometry.cameras import Y_UP_TO_Z_UP
from glowkit.geometry.lights import Environment, Lamp, LightName, Lights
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
from glowkit.rendering.blender.load.textures import Textures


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


METALS = ("BSDF_GLOSSY", "BSDF_ANISOTROPIC", "BSDF_METALLIC")


class MapShaders:
    """Cycles folds the switches away when it compiles, so they cost nothing per sample.

    With `maps` on, each shader is replaced by one whose colour passes are the maps: diffuse is
    base colour (on metals too), emission is emission, and glossy is (metallic, roughness, 1).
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
        # A bare emitter has no say in metallic and roughness wherever another shader has.
        packed = add_node(tree, "VectorMath", {0: packed, "Scale": 1e-3}, operation="SCALE")
    flat = add_node(tree, "NewGeometry", {}).node.outputs["True Normal"]
    diffuse = add_node(tree, "BsdfDiffuse", {0: colour.socket if colour else 0, "Normal": flat})
    glossy = add_node(
        tree, "BsdfAnisotropic", {0: packed, "Roughness": 0, "Normal": flat}, distribution="GGX"
    )
    return add_node(tree, "AddShader", {0: diffuse, 1: glossy})
