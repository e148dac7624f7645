"""Encode a glTF tree as a GLB that needs no decoder. This needs only the base install."""

import json
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glowkit.assets.gltf.document import (
    CHUNK_HEADER,
    COMPONENT_TYPES,
    GLB_HEADER,
    GLB_MAGIC,
    WIDTHS,
    Json,
    append,
    copied,
    extension,
    malformed_is_unreadable,
    objects_in,
    primitives_of,
    texture_slots,
)
from glowkit.core.errors import AssetError, GlowkitError

_ARRAY_BUFFER, _ELEMENT_ARRAY_BUFFER = 34962, 34963
_COMPONENT_CODES = {np.dtype(dtype): code for code, dtype in COMPONENT_TYPES.items()}
_TYPE_NAMES = {width: name for name, width in WIDTHS.items()}
_MIME_TYPES = {b"\x89P": "png", b"\xff\xd8": "jpeg", b"RI": "webp", b"\xabK": "ktx2"}


class Storage:
    """The binary part of a GLB. It adds views and accessors to the tree, and holds their bytes."""

    def __init__(self, tree: Json) -> None:
        self._tree = tree
        self._binary = bytearray()

    def view(self, data: bytes, **fields: int) -> int:
        view = {"buffer": 0, "byteOffset": len(self._binary), "byteLength": len(data), **fields}
        self._binary += data + bytes(-len(data) % 4)
        return append(self._tree, "bufferViews", view)

    def accessor(self, values: NDArray, bounds: bool = False, **view_fields: int) -> int:
        accessor = {
            "bufferView": self.view(values.tobytes(), **view_fields),
            "componentType": _COMPONENT_CODES[values.dtype],
            "count": len(values),
            "type": _TYPE_NAMES[values.shape[1]],
        }
        if bounds:
            accessor |= {"min": values.min(axis=0).tolist(), "max": values.max(axis=0).tolist()}
        return append(self._tree, "accessors", accessor)

    def attribute(self, values: NDArray, bounds: bool) -> int:
        return self.accessor(values, bounds, target=_ARRAY_BUFFER)

    def indices(self, values: NDArray) -> int:
        column = values.astype("<u2" if values.max() < 0xFFFF else "<u4").reshape(-1, 1)
        return self.accessor(column, target=_ELEMENT_ARRAY_BUFFER)

    def primitive(self, primitive: Json) -> None:
        """Puts accessor indices in place of the primitive's arrays."""
        primitive["attributes"] = _conforming(primitive["attributes"])
        for attributes in (primitive["attributes"], *primitive.get("targets", [])):
            for name, values in attributes.items():
                attributes[name] = self.attribute(values, name == "POSITION")
        primitive["indices"] = self.indices(primitive["indices"])

    def image(self, data: bytes) -> Json:
        kind = _MIME_TYPES.get(data[:2], "png")
        return {"bufferView": self.view(data), "mimeType": f"image/{kind}"}

    def glb(self, tree: Json) -> bytes:
        tree = tree | {"buffers": [{"byteLength": len(self._binary)}]}
        text = json.dumps(tree, separators=(",", ":"), allow_nan=False).encode()
        text += b" " * (-len(text) % 4)
        chunks = [CHUNK_HEADER.pack(len(text), b"JSON"), text]
        chunks += [CHUNK_HEADER.pack(len(self._binary), b"BIN\0"), bytes(self._binary)]
        length = GLB_HEADER.size + sum(map(len, chunks))
        return b"".join([GLB_HEADER.pack(GLB_MAGIC, 2, length), *chunks])


def encode_glb(tree: Json) -> bytes:
    """Leaves out what nothing uses. The tree is not changed."""
    try:
        with malformed_is_unreadable():
            return _encoded(copied(tree))
    except AssetError as error:  # The fault is in a part that no earlier step read.
        raise GlowkitError(f"cannot write the mesh again: {error.detail}") from error


def _encoded(tree: Json) -> bytes:
    _prune(tree)
    storage = Storage(tree)
    for primitive in primitives_of(tree):
        storage.primitive(primitive)
    for skin in tree.get("skins", []):
        if "inverseBindMatrices" in skin:
            skin["inverseBindMatrices"] = storage.accessor(skin["inverseBindMatrices"])
    for animation in tree["animations"]:
        for sampler in animation["samplers"]:
            sampler["input"] = storage.accessor(_increasing(sampler["input"]), bounds=True)
            sampler["output"] = storage.accessor(sampler["output"])
    for image in tree["images"]:
        image |= storage.image(image.pop("data"))
    _declare_extensions(tree)
    for item in objects_in(tree):
        # glTF forbids empty lists.
        for key in [key for key, value in item.items() if value == []]:
            del item[key]
    return storage.glb(_finite(tree))


def _conforming(attributes: Json) -> Json:
    """Compression and careless exporters leave values just outside what glTF allows."""
    attributes = {
        name: np.nan_to_num(values, posinf=0, neginf=0).astype("<f4")
        for name, values in attributes.items()
    }
    weight = sum(values.sum(axis=1) for name, values in attributes.items() if "WEIGHTS_" in name)
    for name, values in attributes.items():
        if name in ("NORMAL", "TANGENT"):
            lengths = np.linalg.norm(values[:, :3], axis=1, keepdims=True)
            unit = values[:, :3] / np.maximum(lengths, 1e-20)
            values[:, :3] = np.where(lengths > 1e-20, unit, (0, 1, 0))
            values[:, 3:] = np.where(values[:, 3:] < 0, -1, 1)
        elif name.startswith("COLOR_"):
            values.clip(0, 1, out=values)
        elif name.startswith("WEIGHTS_"):
            values /= np.maximum(weight, 1e-20)[:, None]
            if name == "WEIGHTS_0":
                values[weight == 0, 0] = 1
    return {
        name: values.astype("<u2") if name.startswith("JOINTS_") else values
        for name, values in attributes.items()
    }


def _increasing(times: NDArray) -> NDArray:
    """Exporters repeat a key's time, which glTF forbids. A repeat moves on to the next float."""
    steps = np.arange(len(times), dtype=np.int32)[:, None]
    bits = times.view(np.int32).clip(0)
    return (np.maximum.accumulate(bits - steps) + steps).view(np.float32)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, yet exporters write them, as in a camera's `zfar`."""

    def is_finite(item: object) -> bool:
        return not isinstance(item, float) or math.isfinite(item)

    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items() if is_finite(item)}
    if isinstance(value, list):
        return [_finite(item) if is_finite(item) else 0 for item in value]
    return value


def _declare_extensions(tree: Json) -> None:
    def names(value: object) -> list[str]:
        return sorted({name for item in objects_in(value) for name in item.get("extensions", {})})

    for item in objects_in(tree):
        if item.get("extensions") == {}:
            del item["extensions"]
    tree["extensionsUsed"] = names(tree)
    tree["extensionsRequired"] = names([each for each in tree["textures"] if "source" not in each])


def _prune(tree: Json) -> None:
    """Takes out whatever nothing uses."""
    for mesh in tree.get("meshes", []):
        mesh["primitives"] = [each for each in mesh["primitives"] if len(each["indices"])]
    for node in tree.get("nodes", []):
        if "mesh" in node and not tree["meshes"][node["mesh"]]["primitives"]:
            for key in ("mesh", "skin", "weights"):
                node.pop(key, None)
    _keep_used(tree, "meshes", tree.get("nodes", []), "mesh")
    _keep_used(tree, "materials", primitives_of(tree), "material")
    _drop_missing_textures(tree)
    uses = (owner[slot] for owner, slot in texture_slots(tree["materials"]))
    _keep_used(tree, "textures", uses, "index")
    _keep_used(tree, "samplers", tree["textures"], "sampler")
    _keep_used(tree, "images", objects_in(tree["textures"]), "source")
    _drop_stale_animation(tree)


def _keep_used(tree: Json, kind: str, owners: Iterable[Json], key: str) -> None:
    users = [owner for owner in owners if key in owner]
    numbers = {old: new for new, old in enumerate(sorted({user[key] for user in users}))}
    tree[kind] = [tree[kind][old] for old in numbers]
    for user in users:
        user[key] = numbers[user[key]]


def _drop_missing_textures(tree: Json) -> None:
    for owner, slot in texture_slots(tree["materials"]):
        try:
            texture = tree["textures"][owner[slot]["index"]]
            sources = [item["source"] for item in objects_in(texture) if "source" in item]
            is_whole = all(tree["images"][source]["data"] for source in sources)
        except LookupError:
            is_whole = False
        if not is_whole:
            del owner[slot]


def _drop_stale_animation(tree: Json) -> None:
    """Drops channels that have no keys, or that point into the renumbered lists."""

    def is_stale(channel: Json, samplers: list[Json]) -> bool:
        pointer = extension(channel["target"], "KHR_animation_pointer").get("pointer", "")
        is_empty = not len(samplers[channel["sampler"]]["input"])
        return is_empty or pointer.startswith(("/materials/", "/meshes/"))

    for animation in tree.get("animations", []):
        channels, samplers = animation["channels"], animation["samplers"]
        animation["channels"] = [each for each in channels if not is_stale(each, samplers)]
        _keep_used(animation, "samplers", animation["channels"], "sampler")
    tree["animations"] = [each for each in tree.get("animations", []) if each["channels"]]
