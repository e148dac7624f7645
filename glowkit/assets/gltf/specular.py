"""Turn specular-glossiness materials into metallic-roughness ones, by Khronos's formula."""

import json

import numpy as np

from glowkit.assets.gltf.document import Json, append, extension
from glowkit.assets.gltf.material_values import SPECULAR_GLOSSINESS, uv_set
from glowkit.assets.gltf.sampler import Texture
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.gltf.tree import copied
from glowkit.core.arrays import Floats, Integers
from glowkit.imaging.colour import brightest_channel, linear_to_srgb, srgb_to_linear
from glowkit.imaging.pictures import encode_levels, resized

DIELECTRIC_SPECULAR = 0.04
_ROWS_AT_ONCE = 64
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
_LINEAR = srgb_to_linear(np.arange(256, dtype=np.float32) / 255)


def convert_specular_materials(scene: Scene) -> None:
    """Those that may be metal. In the rest, the diffuse colour is the base colour already."""
    converted: dict[str, Json] = {}
    for material in map(scene.material_of, scene.primitives):
        old = extension(material, SPECULAR_GLOSSINESS)
        is_specular = SPECULAR_GLOSSINESS in material.get("extensions", {})
        if is_specular and max(old.get("specularFactor", [1])) > DIELECTRIC_SPECULAR:
            if (key := json.dumps(old)) not in converted:
                converted[key] = _converted(scene.tree, old)
            material["pbrMetallicRoughness"] = copied(converted[key])
            del material["extensions"][SPECULAR_GLOSSINESS]


def colour_and_metallic(diffuse: Floats, specular: Floats) -> tuple[Floats, Floats]:
    """From (..., 3) linear colours to the linear base colour and (..., 1) metallic."""

    def brightness(colours: Floats) -> Floats:
        return np.sqrt(np.square(colours) @ _LUMA)

    least = DIELECTRIC_SPECULAR
    scattered = diffuse * (1 - brightest_channel(specular)[..., None]) / (1 - least)
    # The root of least * metallic ** 2 + linear * metallic + constant.
    linear = brightness(scattered) + brightness(specular) - 2 * least
    constant = least - brightness(specular)
    root = (np.sqrt((linear**2 - 4 * least * constant).clip(0)) - linear) / (2 * least)
    metallic = np.where(constant > 0, 0, root.clip(0, 1))
    of_diffuse = scattered / np.maximum(1 - metallic, 1e-6)
    of_specular = (specular - least * (1 - metallic)) / np.maximum(metallic, 1e-6)
    return (of_diffuse * (1 - metallic**2) + of_specular * metallic**2).clip(0, 1), metallic


def _converted(tree: Json, old: Json) -> Json:
    uses = [old.get(slot) for slot in ("diffuseTexture", "specularGlossinessTexture")]
    diffuse_factor = np.array(old.get("diffuseFactor", [1] * 4), np.float32)
    specular_factor = np.array(
        [*old.get("specularFactor", [1] * 3), old.get("glossinessFactor", 1)], np.float32
    )
    if not (use := uses[0] or uses[1]):
        colour, metallic = colour_and_metallic(diffuse_factor[:3], specular_factor[:3])
        return {
            "baseColorFactor": np.r_[colour, diffuse_factor[3]].tolist(),
            "metallicFactor": metallic.item(),
            "roughnessFactor": 1 - specular_factor[3].item(),
        }

    diffuses, speculars = _aligned_texels(tree, uses, use)
    colours, values = np.empty_like(diffuses), np.full_like(diffuses[..., :3], 255)
    colours[..., 3] = np.rint(diffuses[..., 3] * diffuse_factor[3].clip(0, 1))
    values[..., 1] = 255 - np.rint(speculars[..., 3] * specular_factor[3].clip(0, 1))
    for top in range(0, len(colours), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        colour, metallic = colour_and_metallic(
            _LINEAR[diffuses[rows, :, :3]] * diffuse_factor[:3],
            _LINEAR[speculars[rows, :, :3]] * specular_factor[:3],
        )
        colours[rows, :, :3] = np.rint(linear_to_srgb(colour) * 255)
        values[rows, :, 2:] = np.rint(metallic * 255)

    def in_place_of_old(name: str, texels: Integers) -> Json:
        texture = {"source": append(tree, "images", {"name": name, "data": encode_levels(texels)})}
        if (sampler := tree["textures"][use["index"]].get("sampler")) is not None:
            texture["sampler"] = sampler
        return use | {"index": append(tree, "textures", texture)}

    return {
        "baseColorTexture": in_place_of_old("base_color", colours),
        "metallicRoughnessTexture": in_place_of_old("metallic_roughness", values),
    }


def _aligned_texels(tree: Json, uses: list[Json | None], leader: Json) -> list[Integers]:
    """(height, width, 4) for each use, all of one size. One with other UVs gives its mean."""

    def placement(use: Json) -> tuple[int, Json]:
        return uv_set(use), extension(use, "KHR_texture_transform")

    layers = []
    for use in uses:
        texels = Texture.read(tree, use["index"], None).texels if use else np.full((1, 1, 4), 255)
        if use and placement(use) != placement(leader):
            texels = texels.mean(axis=(0, 1), keepdims=True).round()
        layers.append(texels.astype(np.uint8, copy=False))
    height, width = np.max([each.shape[:2] for each in layers], axis=0).tolist()
    return [resized(each, (width, height)) for each in layers]
