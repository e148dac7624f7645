"""Encodes an asset as binary glTF 2.0."""

import io
import json
import struct
from collections import defaultdict
from typing import Any

import numpy as np
from PIL import Image

from glowkit.samples.baking import Asset, Primitive

_ARRAY_BUFFER, _ELEMENT_ARRAY_BUFFER = 34962, 34963
_UNSIGNED_SHORT, _UNSIGNED_INT, _FLOAT = 5123, 5125, 5126

Json = dict[str, Any]


def encode(asset: Asset, title: str) -> bytes:
    document = _Document()
    primitives = [_geometry(document, primitive) for primitive in asset.primitives]
    if asset.has_materials:
        for primitive, material in zip(primitives, _materials(document, asset), strict=True):
            primitive["material"] = document.add("materials", material)
    mesh = document.add("meshes", {"name": title, "primitives": primitives})
    node = document.add("nodes", {"name": title, "mesh": mesh})
    scene = document.add("scenes", {"nodes": [node]})
    extras = {"title": title, "author": "glowkit samples", "license": "CC0-1.0"}
    about = {"version": "2.0", "generator": "glowkit", "extras": extras}
    return document.to_glb({"asset": about, "scene": scene})


class _Document:
    def __init__(self) -> None:
        self._lists: dict[str, list[Json]] = defaultdict(list)
        self._buffer = bytearray()

    def add(self, collection: str, item: Json) -> int:
        self._lists[collection].append(item)
        return len(self._lists[collection]) - 1

    def view(self, data: bytes, **fields: int) -> int:
        view = {"buffer": 0, "byteOffset": len(self._buffer), "byteLength": len(data), **fields}
        self._buffer += _aligned(data, b"\0")
        return self.add("bufferViews", view)

    def attribute(self, values: np.ndarray) -> int:
        values = values.astype("<f4")
        accessor = {
            "bufferView": self.view(values.tobytes(), target=_ARRAY_BUFFER),
            "componentType": _FLOAT,
            "count": len(values),
            "type": f"VEC{values.shape[1]}",
            "min": values.min(axis=0).tolist(),
            "max": values.max(axis=0).tolist(),
        }
        return self.add("accessors", accessor)

    def indices(self, triangles: np.ndarray) -> int:
        short = triangles.max() < 0xFFFF
        data = triangles.astype("<u2" if short else "<u4").tobytes()
        accessor = {
            "bufferView": self.view(data, target=_ELEMENT_ARRAY_BUFFER),
            "componentType": _UNSIGNED_SHORT if short else _UNSIGNED_INT,
            "count": triangles.size,
            "type": "SCALAR",
        }
        return self.add("accessors", accessor)

    def texture(self, name: str, pixels: np.ndarray, lossy: bool = False) -> Json:
        stream = io.BytesIO()
        if lossy:
            Image.fromarray(pixels).save(stream, "JPEG", quality=93, subsampling=0)
        else:
            Image.fromarray(pixels).save(stream, "PNG", compress_level=2)
        image = {
            "name": name,
            "bufferView": self.view(stream.getvalue()),
            "mimeType": "image/jpeg" if lossy else "image/png",
        }
        return {"index": self.add("textures", {"source": self.add("images", image)})}

    def to_glb(self, root: Json) -> bytes:
        root = {**root, **self._lists, "buffers": [{"byteLength": len(self._buffer)}]}
        text = _aligned(json.dumps(root, separators=(",", ":")).encode(), b" ")
        chunks = struct.pack("<I4s", len(text), b"JSON") + text
        chunks += struct.pack("<I4s", len(self._buffer), b"BIN\0") + self._buffer
        return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def _geometry(document: _Document, primitive: Primitive) -> Json:
    attributes = {
        "POSITION": document.attribute(primitive.positions),
        "NORMAL": document.attribute(primitive.normals),
        "TEXCOORD_0": document.attribute(primitive.uvs),
    }
    return {"attributes": attributes, "indices": document.indices(primitive.triangles)}


def _materials(document: _Document, asset: Asset) -> list[Json]:
    # JPEG suits grain, but has no alpha, and would smear the other maps' exact zeros.
    base = document.texture("base_color", asset.base_colour, lossy=asset.alpha_mode == "OPAQUE")
    pbr: Json = {"baseColorTexture": base}
    if asset.metallic_roughness is None:
        pbr |= {"metallicFactor": 0.0, "roughnessFactor": 0.5}
    else:
        pbr["metallicRoughnessTexture"] = document.texture(
            "metallic_roughness", asset.metallic_roughness
        )
    emissive: Json = {}
    if asset.emissive_factor is not None:
        emissive["emissiveFactor"] = asset.emissive_factor
    if asset.emission is asset.base_colour:
        emissive["emissiveTexture"] = base
    elif asset.emission is not None:
        emissive["emissiveTexture"] = document.texture("emission", asset.emission)
    shared = {"pbrMetallicRoughness": pbr, "alphaMode": asset.alpha_mode}
    return [
        {"name": primitive.material, **shared, **(emissive if primitive.glows else {})}
        for primitive in asset.primitives
    ]


def _aligned(data: bytes, filler: bytes) -> bytes:
    return data + filler * (-len(data) % 4)
