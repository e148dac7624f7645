"""Add a metallic-roughness map to a scene, and keep the rest of its materials."""

from itertools import count

import numpy as np

from glowkit.assets.gltf.document import Json, append
from glowkit.assets.gltf.material_values import SPECULAR_GLOSSINESS, metallic_surface, uv_set
from glowkit.assets.gltf.materials import add_texture
from glowkit.assets.gltf.pruning import texture_slots
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.gltf.tree import copied
from glowkit.core.arrays import Floats

_NEW_UV = "_NEW_UV"
# Under either of these a viewer would ignore the map.
_OVERRIDING = (SPECULAR_GLOSSINESS, "KHR_materials_unlit")


def in_gltf_order(metallic_roughness: Floats) -> Floats:
    """(height, width, 2) to the three channels of a glTF map."""
    metallic, roughness = np.moveaxis(metallic_roughness, 2, 0)
    return np.dstack([np.ones_like(metallic), roughness, metallic])


def with_metallic_map(scene: Scene, corner_uv: Floats, png: bytes) -> Scene:
    """A copy. Other maps keep their UVs, so they may still be shared, mirrored or tiled."""
    scene = scene.with_uv(corner_uv, _NEW_UV)
    use = add_texture(scene.tree, "metallic_roughness", png)
    # Copies, since lines or hidden nodes, which the map does not cover, may share a material.
    copies: dict[tuple[int, int], int] = {}
    for primitive in sorted(scene.primitives, key=lambda each: each.get("material", -1)):
        material = copied(scene.material_of(primitive))
        surface = material["pbrMetallicRoughness"] = metallic_surface(material)
        for name in ("metallicFactor", "roughnessFactor", "metallicRoughnessTexture"):
            surface.pop(name, None)
        for name in _OVERRIDING:
            material.get("extensions", {}).pop(name, None)
        number = _place_uv(primitive["attributes"], material)
        surface["metallicRoughnessTexture"] = use | {"texCoord": number}
        if (key := (primitive.get("material", -1), number)) not in copies:
            copies[key] = append(scene.tree, "materials", material)
        primitive["material"] = copies[key]
    return scene


def _place_uv(attributes: Json, material: Json) -> int:
    """In the first set that equals them, is absent, or is an unused copy of set 0.

    Viewers read two to four sets, and exporters often fill as many with copies.
    """
    uv = attributes.pop(_NEW_UV)
    used = {0} | {uv_set(owner[slot]) for owner, slot in texture_slots([material])}

    def is_free(number: int) -> bool:
        held = attributes.get(f"TEXCOORD_{number}")
        if held is None or np.array_equal(held, uv):
            return True
        return number not in used and np.array_equal(held, attributes["TEXCOORD_0"])

    number = next(filter(is_free, count()))
    attributes[f"TEXCOORD_{number}"] = uv
    return number
