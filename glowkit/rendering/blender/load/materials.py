"""Make a Blender material plain and lit, and read its emission, its maps and its clear faces."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import bpy
import numpy as np

from glowkit.assets.clear_faces import LEAST_VISIBLE_ALPHA, hidden_faces
from glowkit.assets.summary import SAME_IMAGE_DIFFERENCE, MaterialSummary
from glowkit.core.arrays import Flags, Floats
from glowkit.rendering.blender.load.nodes import (
    Port,
    add_node,
    bounds,
    consumers,
    feed,
    is_cutout,
    lookup_coordinates,
    redirect,
    shader_outputs,
    surface_input,
)
from glowkit.rendering.blender.load.textures import Textures, TextureSummary


@dataclass(frozen=True)
class MaterialReading:
    summary: MaterialSummary
    visible: bool
    images: list[bpy.types.Image | None]  # all that a render would read; None for an empty node
    base_colour_textures: list[TextureSummary]
    emission_base_colour_difference: float | None


def emission_inputs(shader: Port) -> tuple[Port, Port] | None:
    """The colour and the strength, if this kind of shader can emit."""
    if shader.node.type == "BSDF_PRINCIPLED":
        return shader.input("Emission Color"), shader.input("Emission Strength")
    if shader.node.type == "EMISSION":
        return shader.input("Color"), shader.input("Strength")
    return None


def brightest_emission(shader: Port, textures: Textures) -> Floats:
    """The most RGB light that a shader, or a mix or sum of shaders, can emit."""
    if not shader.socket.is_output:
        return np.zeros(3)
    if shader.node.type in ("MIX_SHADER", "ADD_SHADER"):
        first, second = (
            brightest_emission(port.origin(), textures) for port in shader.inputs()[-2:]
        )
        if shader.node.type == "ADD_SHADER":
            return first + second
        shares = np.clip(bounds(shader.input(0), textures), 0, 1)
        extremes = shares.min(), shares.max()
        if is_cutout(shader):
            # As with alpha, seeing through a surface does not change its emission map.
            extremes = np.floor(shares.min()), np.ceil(shares.max())
        return np.max([first + share * (second - first) for share in extremes], axis=0)
    if inputs := emission_inputs(shader):
        return np.prod([bounds(port, textures)[1] for port in inputs], axis=0).clip(0)
    return np.zeros(3)


def base_colour_input(shader: Port) -> Port | None:
    if shader.node.type in ("EMISSION", "BSDF_TRANSPARENT"):
        return None
    return shader.first_input("Base Color", "Color")


def read_material(material: bpy.types.Material, name: str, textures: Textures) -> MaterialReading:
    surface = surface_input(material)
    shaders = list(shader_outputs(surface, textures)) if surface else []
    used = [each for port in surface.inputs() for each in port.upstream()] if surface else []
    base_lookups = [lookup for shader in shaders for lookup in _lookups(base_colour_input(shader))]
    peak = float(brightest_emission(surface.origin(), textures).max()) if surface else 0.0
    emission_lookups = _emission_lookups(surface.origin(), textures) if surface else []
    difference = _difference(emission_lookups, base_lookups, textures)
    return MaterialReading(
        summary=MaterialSummary(
            name=name,
            emission_peak=peak,
            has_emission_map=bool(emission_lookups),
            emission_is_base_colour=difference is not None and difference < SAME_IMAGE_DIFFERENCE,
            has_metallic_roughness_map=any(
                _lookups(shader.first_input("Metallic"))
                and _lookups(shader.first_input("Roughness"))
                for shader in shaders
            ),
        ),
        visible=_shows(surface, textures),
        images=[port.node.image for port in used if hasattr(port.node, "image")],
        base_colour_textures=[
            summary for lookup in base_lookups if (summary := textures.summary(lookup.node.image))
        ],
        emission_base_colour_difference=difference,
    )


def missing_textures(readings: Iterable[MaterialReading], textures: Textures) -> list[str]:
    """The absent or damaged textures of the materials that show."""
    return textures.missing(image for each in readings if each.visible for image in each.images)


def clear_faces(material: bpy.types.Material, corner_uv: Floats, textures: Textures) -> Flags:
    surface, grid, repeats = surface_input(material), None, True
    lookups = _lookups(surface.origin().first_input("Alpha")) if surface else []
    if len(lookups) == 1 and not lookups[0].input("Vector").upstream():
        node = lookups[0].node
        if node.image.source != "TILED" and (summary := textures.summary(node.image)):
            grid, repeats = summary.alpha, node.extension == "REPEAT"
    return hidden_faces(corner_uv, partial(_shows, surface, textures), grid, repeats)


def make_lit(material: bpy.types.Material) -> None:
    """Unlit surfaces become diffuse: they are no light source, and would be in every layer."""
    if not material.use_nodes or not material.node_tree:
        material.use_nodes = True
        for node in material.node_tree.nodes:
            if node.type == "BSDF_PRINCIPLED":
                feed(node.inputs["Base Color"], material.diffuse_color)
    surface = surface_input(material)
    if surface is None:
        return
    # True displacement would move the surface off the stored mesh, and volumes can emit.
    material.displacement_method = "BUMP"
    volume = surface.input("Volume")
    if volume.origin().node.type != "VOLUME_ABSORPTION":
        for link in volume.socket.links:
            material.node_tree.links.remove(link)

    for port in [surface, *(each for output in surface.upstream() for each in output.inputs())]:
        origin = port.origin()
        if port.socket.type != "SHADER" or not origin.socket.is_output:
            continue
        if origin.socket.type != "SHADER":
            feed(port.socket, add_node(port.socket.id_data, "BsdfDiffuse", {0: port.socket}))
        elif colour := _unlit_colour(origin):
            targets = consumers(origin.socket)
            redirect(targets, add_node(origin.socket.id_data, "BsdfDiffuse", {0: colour.socket}))


def _lookups(port: Port | None) -> list[Port]:
    return port.image_lookups() if port else []


def _emission_lookups(shader: Port, textures: Textures) -> list[Port]:
    """The images that decide where and how a shader glows."""
    if not brightest_emission(shader, textures).any():
        return []
    if inputs := emission_inputs(shader):
        return [lookup for port in inputs for lookup in port.image_lookups()]
    branches = [port.origin() for port in shader.inputs()[-2:]]
    lookups = [lookup for branch in branches for lookup in _emission_lookups(branch, textures)]
    # A mix with transparency cuts out a shape, and does not draw on it.
    if shader.node.type == "MIX_SHADER" and not is_cutout(shader):
        lookups += shader.input(0).image_lookups()
    return lookups


def _shows(surface: Port | None, textures: Textures, texel_alpha: float = 1) -> bool:
    def can_be_seen(shader: Port) -> bool:
        if alpha := shader.first_input("Alpha"):
            return bounds(alpha, textures, texel_alpha)[1].max() >= LEAST_VISIBLE_ALPHA
        return shader.node.type not in ("BSDF_TRANSPARENT", "HOLDOUT")

    shaders = list(shader_outputs(surface, textures)) if surface else []
    return not shaders or any(map(can_be_seen, shaders))


def _difference(emission: list[Port], base: list[Port], textures: Textures) -> float | None:
    """How unlike base colour the most unlike emission texture is: 0 for a copy, 1 at most."""

    def between(first: Port, second: Port) -> float:
        one, other = textures.summary(first.node.image), textures.summary(second.node.image)
        if not (one and other) or lookup_coordinates(first) != lookup_coordinates(second):
            return 1.0
        level = np.maximum(one.thumbnail, other.thumbnail).mean()
        return float(np.abs(one.thumbnail - other.thumbnail).mean() / max(level, 1e-6))

    if not (emission and base):
        return None
    return max(min(between(glow, colour) for colour in base) for glow in emission)


def _unlit_colour(shader: Port) -> Port | None:
    if shader.node.type == "BACKGROUND":
        return shader.input("Color")
    # What Blender's glTF importer leaves in a .blend file: emission that only the camera sees.
    if shader.node.type == "MIX_SHADER" and shader.input(0).origin().socket.name == "Is Camera Ray":
        seen = shader.input(2).origin()
        if seen.node.type == "EMISSION" and seen.groups == shader.groups:
            return seen.input("Color")
    return None
