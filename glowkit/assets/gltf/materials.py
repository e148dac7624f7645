"""Give a scene new maps and materials."""

from glowkit.assets.gltf.document import Json, append
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.gltf.tree import compacted
from glowkit.core.arrays import Flags

_LINEAR, _LINEAR_MIPMAP_LINEAR, _CLAMP_TO_EDGE = 9729, 9987, 33071
# glTF's own defaults, 1 and 1, would make everything rough metal.
PLAIN_SURFACE = {"metallicFactor": 0.0, "roughnessFactor": 0.5}


def add_texture(tree: Json, name: str, png: bytes) -> Json:
    """Returns what a material's texture slot takes. Edges clamp, as an atlas needs."""
    sampler = {
        "magFilter": _LINEAR,
        "minFilter": _LINEAR_MIPMAP_LINEAR,
        "wrapS": _CLAMP_TO_EDGE,
        "wrapT": _CLAMP_TO_EDGE,
    }
    texture = {
        "source": append(tree, "images", {"name": name, "data": png}),
        "sampler": append(tree, "samplers", sampler),
    }
    return {"index": append(tree, "textures", texture)}


def set_glowing_material(
    scene: Scene,
    strength: float,
    albedo: bytes,
    emission: bytes,
    metallic_roughness: bytes | None = None,
) -> Json:
    """Gives the whole surface one new material, and returns it. The maps are PNGs."""
    tree = scene.tree
    surface: Json = {"baseColorTexture": add_texture(tree, "albedo", albedo)}
    if metallic_roughness is None:
        surface |= PLAIN_SURFACE
    else:
        texture = add_texture(tree, "metallic_roughness", metallic_roughness)
        surface["metallicRoughnessTexture"] = texture
    material = {
        "name": "glowkit",
        "pbrMetallicRoughness": surface,
        "emissiveTexture": add_texture(tree, "emission", emission),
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
    """Moves those of `scene.mesh` to primitives of their own, with a wholly clear material."""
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
