"""What a glTF material's own numbers say, apart from its textures."""

import numpy as np

from glowkit.assets.alpha_cells import LEAST_VISIBLE_ALPHA
from glowkit.assets.gltf.document import Json, extension
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.gltf.summary import is_unlit
from glowkit.core.arrays import Floats

SPECULAR_GLOSSINESS = "KHR_materials_pbrSpecularGlossiness"


def metallic_surface(material: Json) -> Json:
    """Its `pbrMetallicRoughness`, or what comes nearest if it is of the older, specular kind."""
    if SPECULAR_GLOSSINESS not in material.get("extensions", {}):
        return material.get("pbrMetallicRoughness", {})
    old = extension(material, SPECULAR_GLOSSINESS)
    renamed = {"diffuseFactor": "baseColorFactor", "diffuseTexture": "baseColorTexture"}
    surface = {new: old[name] for name, new in renamed.items() if name in old}
    return surface | {"metallicFactor": 0, "roughnessFactor": 1 - old.get("glossinessFactor", 1)}


def emission_factor(material: Json) -> Floats:
    """(3,) linear, with the material's strength. Unlit materials do not emit."""
    factor = np.broadcast_to(material.get("emissiveFactor", 0.0), 3) * (not is_unlit(material))
    return np.nan_to_num(factor * _strength(material), posinf=0, neginf=0).clip(0)


def highest_emission_factor(scene: Scene) -> float:
    return max(emission_factor(scene.material_of(each)).max() for each in scene.primitives)


def emissive_strength(scene: Scene) -> float:
    """The highest among the materials that emit, or else among all."""
    materials = [scene.material_of(primitive) for primitive in scene.primitives]
    emitting = [material for material in materials if emission_factor(material).any()]
    return max(map(_strength, emitting or materials))


def _strength(material: Json) -> float:
    stored = extension(material, "KHR_materials_emissive_strength").get("emissiveStrength", 1)
    return max(float(np.nan_to_num(stored, posinf=0)), 0)


def least_alpha(material: Json) -> float:
    """The material is solid in the dataset's maps from this alpha up."""
    by_mode = {"MASK": material.get("alphaCutoff", 0.5), "BLEND": LEAST_VISIBLE_ALPHA}
    return float(by_mode.get(material.get("alphaMode", "OPAQUE"), 0))


def uv_set(use: Json) -> int:
    return (use | extension(use, "KHR_texture_transform")).get("texCoord", 0)
