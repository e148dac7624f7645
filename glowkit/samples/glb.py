"""Encodes an asset as binary glTF 2.0."""

import io

import numpy as np
from PIL import Image

from glowkit.assets.gltf.document import Json, append
from glowkit.assets.gltf.writer import Storage
from glowkit.samples.baking import Asset, Primitive


def encode(asset: Asset, title: str) -> bytes:
    extras = {"title": title, "author": "glowkit samples", "license": "CC0-1.0"}
    tree: Json = {"asset": {"version": "2.0", "generator": "glowkit", "extras": extras}, "scene": 0}
    storage = Storage(tree)
    primitives = [_geometry(storage, primitive) for primitive in asset.primitives]
    if asset.has_materials:
        for primitive, material in zip(primitives, _materials(tree, storage, asset), strict=True):
            primitive["material"] = append(tree, "materials", material)
    mesh = append(tree, "meshes", {"name": title, "primitives": primitives})
    append(tree, "scenes", {"nodes": [append(tree, "nodes", {"name": title, "mesh": mesh})]})
    return storage.glb(tree)


def _geometry(storage: Storage, primitive: Primitive) -> Json:
    arrays = {
        "POSITION": primitive.positions,
        "NORMAL": primitive.normals,
        "TEXCOORD_0": primitive.uvs,
    }
    attributes = {
        name: storage.attribute(it.astype("<f4"), bounds=True) for name, it in arrays.items()
    }
    return {"attributes": attributes, "indices": storage.indices(primitive.triangles)}


def _materials(tree: Json, storage: Storage, asset: Asset) -> list[Json]:
    def texture(name: str, pixels: np.ndarray, lossy: bool = False) -> Json:
        stream = io.BytesIO()
        if lossy:
            Image.fromarray(pixels).save(stream, "JPEG", quality=93, subsampling=0)
        else:
            Image.fromarray(pixels).save(stream, "PNG", compress_level=2)
        source = append(tree, "images", {"name": name} | storage.image(stream.getvalue()))
        return {"index": append(tree, "textures", {"source": source})}

    # JPEG suits grain, but has no alpha, and would smear the other maps' exact zeros.
    base = texture("base_color", asset.base_colour, lossy=asset.alpha_mode == "OPAQUE")
    pbr: Json = {"baseColorTexture": base}
    if asset.metallic_roughness is None:
        pbr |= {"metallicFactor": 0.0, "roughnessFactor": 0.5}
    else:
        pbr["metallicRoughnessTexture"] = texture("metallic_roughness", asset.metallic_roughness)
    emissive: Json = {}
    if asset.emissive_factor is not None:
        emissive["emissiveFactor"] = asset.emissive_factor
    if asset.emission is asset.base_colour:
        emissive["emissiveTexture"] = base
    elif asset.emission is not None:
        emissive["emissiveTexture"] = texture("emission", asset.emission)
    shared = {"pbrMetallicRoughness": pbr, "alphaMode": asset.alpha_mode}
    return [
        {"name": primitive.material, **shared, **(emissive if primitive.glows else {})}
        for primitive in asset.primitives
    ]
