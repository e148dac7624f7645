"""What a Blender material is made of: its emission, its maps, and whether it can be seen."""

from dataclasses import dataclass

import bpy
import numpy as np

from glowkit.formats.outline import MaterialOutline
from glowkit.rendering.blender.shader_graph import (
    Port,
    bounds,
    lookup_coordinates,
    shader_outputs,
    surface_input,
)
from glowkit.rendering.blender.textures import Textures, TextureSummary

# A surface at least this opaque is in the maps; one that is never so opaque is invisible.
LEAST_VISIBLE_ALPHA = 0.05
# Of the images' mean level. Saving as JPEG, or resizing, moves a thumbnail by about 0.01.
SAME_IMAGE_DIFFERENCE = 0.05


@dataclass(frozen=True)
class MaterialReading:
    outline: MaterialOutline
    visible: bool
    base_colour_textures: list[TextureSummary]
    emission_base_colour_difference: float | None


def emission_inputs(shader: Port) -> tuple[Port, Port] | None:
    """The colour and the strength, if this kind of shader can emit."""
    if shader.node.type == "BSDF_PRINCIPLED":
        return shader.input("Emission Color"), shader.input("Emission Strength")
    if shader.node.type == "EMISSION":
        return shader.input("Color"), shader.input("Strength")
    return None


def base_colour_input(shader: Port) -> Port | None:
    if shader.node.type in ("EMISSION", "BSDF_TRANSPARENT"):
        return None
    return shader.first_input("Base Color", "Color")


def read_material(material: bpy.types.Material, name: str, textures: Textures) -> MaterialReading:
    surface = surface_input(material)
    shaders = list(shader_outputs(surface, textures)) if surface else []
    for lookup in surface.image_lookups() if surface else []:
        textures.is_usable(lookup.node.image)

    base_lookups = [lookup for shader in shaders for lookup in _lookups(base_colour_input(shader))]
    peak = 0.0
    emission_lookups = []
    for colour, strength in filter(None, map(emission_inputs, shaders)):
        brightest = float((bounds(colour, textures)[1] * bounds(strength, textures)[1]).max())
        if brightest > 0:
            peak = max(peak, brightest)
            emission_lookups += colour.image_lookups() + strength.image_lookups()

    difference = _difference(emission_lookups, base_lookups, textures)
    return MaterialReading(
        outline=MaterialOutline(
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
        visible=not shaders or any(_can_be_seen(shader, textures) for shader in shaders),
        base_colour_textures=[
            summary for lookup in base_lookups if (summary := textures.summary(lookup.node.image))
        ],
        emission_base_colour_difference=difference,
    )


def _lookups(port: Port | None) -> list[Port]:
    return port.image_lookups() if port else []


def _can_be_seen(shader: Port, textures: Textures) -> bool:
    if shader.node.type in ("BSDF_TRANSPARENT", "HOLDOUT"):
        return False
    alpha = shader.first_input("Alpha")
    return alpha is None or bool(bounds(alpha, textures)[1].max() >= LEAST_VISIBLE_ALPHA)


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
