"""Give a scene new maps and materials, or convert the materials that it has."""

import json
from itertools import count

import numpy as np

from glowkit.assets.gltf.document import (
    CLAMP_TO_EDGE,
    PLAIN_SURFACE,
    Json,
    append,
    compacted,
    copied,
    extension,
    texture_slots,
)
from glowkit.assets.gltf.sampler import SPECULAR_GLOSSINESS, Texture, metallic_surface, uv_set
from glowkit.assets.gltf.scene import Scene
from glowkit.core.arrays import Flags, Floats, Integers
from glowkit.imaging.colour import brightest_channel, linear_to_srgb, srgb_to_linear
from glowkit.imaging.pictures import at_one_size, encode_png_levels

_LINEAR_FILTER, _LINEAR_MIPMAP_LINEAR = 9729, 9987
_NEW_UV = "_NEW_UV"
# Under either of these, a viewer would ignore a metallic-roughness map.
_OVERRIDING = (SPECULAR_GLOSSINESS, "KHR_materials_unlit")
DIELECTRIC_SPECULAR = 0.04
_ROWS_AT_ONCE = 64
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
_LINEAR = srgb_to_linear(np.arange(256, dtype=np.float32) / 255)


def set_glowing_material(
    scene: Scene,
    strength: float,
    albedo: bytes,
    emission: bytes,
    metallic_roughness: bytes | None = None,
) -> Json:
    """Gives the whole surface one new material, and returns it. The maps are PNGs."""
    tree = scene.tree
    surface: Json = {"baseColorTexture": _add_texture(tree, "albedo", albedo)}
    if metallic_roughness is None:
        surface |= PLAIN_SURFACE
    else:
        texture = _add_texture(tree, "metallic_roughness", metallic_roughness)
        surface["metallicRoughnessTexture"] = texture
    material = {
        "name": "glowkit",
        "pbrMetallicRoughness": surface,
        "emissiveTexture": _add_texture(tree, "emission", emission),
        "emissiveFactor": [1.0, 1.0, 1.0],
        "extensions": {"KHR_materials_emissive_strength": {"emissiveStrength": strength}},
        # The views show both sides of an open surface, and so must the result.
        "doubleSided": True,
    }
    index = append(tree, "materials", material)
    for primitive in scene.primitives:
        primitive["material"] = index
        for attributes in (primitive["attributes"], *primitive["targets"]):
            # Vertex colours would tint the new albedo, and tangents served the old normal map.
            for name in [name for name in attributes if name.startswith(("COLOR_", "TANGENT"))]:
                del attributes[name]
    return material


def hide_faces(scene: Scene, hidden: Flags) -> None:
    """Moves these faces of `scene.mesh` to primitives of their own, with a clear material."""
    unseen = {"baseColorFactor": [1.0, 1.0, 1.0, 0.0]}
    material = {"name": "clear", "pbrMetallicRoughness": unseen, "alphaMode": "MASK"}
    index = append(scene.tree, "materials", material)
    owners = {id(each): mesh for mesh in scene.tree["meshes"] for each in mesh["primitives"]}
    for primitive, own in zip(scene.primitives, scene.by_primitive(hidden), strict=True):
        if own.any():
            faces = primitive["indices"].reshape(-1, 3)
            moved = compacted(primitive | {"indices": faces[own], "material": index})
            owners[id(primitive)]["primitives"].append(moved)
            primitive.update(compacted(primitive | {"indices": faces[~own]}))


def in_gltf_order(metallic_roughness: Floats) -> Floats:
    """(height, width, 2) to the three channels of a glTF map."""
    metallic, roughness = np.moveaxis(metallic_roughness, 2, 0)
    return np.dstack([np.ones_like(metallic), roughness, metallic])


def with_metallic_map(scene: Scene, corner_uv: Floats, png: bytes) -> Scene:
    """A copy of the scene with a new metallic-roughness map, and the rest of its materials.

    The other maps keep their UVs, so they may still be shared, mirrored or tiled.
    """
    scene = scene.with_uv(corner_uv, _NEW_UV)
    use = _add_texture(scene.tree, "metallic_roughness", png)
    # Materials are copied, since the map does not cover lines or hidden nodes that share them.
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


def convert_specular_materials(scene: Scene) -> None:
    """Turns specular-glossiness materials into metallic-roughness ones, by Khronos's formula.

    Only those that may be metal need it. In the rest, the diffuse colour is the base colour.
    """
    converted: dict[str, Json] = {}
    for material in map(scene.material_of, scene.primitives):
        old = extension(material, SPECULAR_GLOSSINESS)
        is_specular = SPECULAR_GLOSSINESS in material.get("extensions", {})
        if is_specular and max(old.get("specularFactor", [1])) > DIELECTRIC_SPECULAR:
            if (key := json.dumps(old)) not in converted:
                converted[key] = _converted(scene, old)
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


def _add_texture(tree: Json, name: str, png: bytes) -> Json:
    """Returns what a material's texture slot takes. Edges clamp, as an atlas needs."""
    sampler = {
        "magFilter": _LINEAR_FILTER,
        "minFilter": _LINEAR_MIPMAP_LINEAR,
        "wrapS": CLAMP_TO_EDGE,
        "wrapT": CLAMP_TO_EDGE,
    }
    texture = {
        "source": append(tree, "images", {"name": name, "data": png}),
        "sampler": append(tree, "samplers", sampler),
    }
    return {"index": append(tree, "textures", texture)}


def _place_uv(attributes: Json, material: Json) -> int:
    """Puts the new UVs in the first set that is equal, absent, or an unused copy of set 0.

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


def _converted(scene: Scene, old: Json) -> Json:
    tree = scene.tree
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

    diffuses, speculars = _aligned_texels(scene, uses, use)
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
        texture = {
            "source": append(tree, "images", {"name": name, "data": encode_png_levels(texels)})
        }
        if (sampler := tree["textures"][use["index"]].get("sampler")) is not None:
            texture["sampler"] = sampler
        return use | {"index": append(tree, "textures", texture)}

    return {
        "baseColorTexture": in_place_of_old("base_color", colours),
        "metallicRoughnessTexture": in_place_of_old("metallic_roughness", values),
    }


def _aligned_texels(scene: Scene, uses: list[Json | None], leader: Json) -> list[Integers]:
    """Each texture's texels, all at one size. One that has other UVs gives its mean colour."""

    def placement(use: Json) -> tuple[int, Json]:
        return uv_set(use), extension(use, "KHR_texture_transform")

    layers = []
    for use in uses:
        texels = Texture.read(scene, use["index"], None).texels if use else np.full((1, 1, 4), 255)
        if use and placement(use) != placement(leader):
            texels = texels.mean(axis=(0, 1), keepdims=True).round()
        layers.append(texels.astype(np.uint8, copy=False))
    return at_one_size(layers)
