"""Encode a glTF tree as a GLB that needs no decoder."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glowkit.assets.gltf.document import Json, malformed_is_unreadable
from glowkit.assets.gltf.pruning import prune
from glowkit.assets.gltf.storage import Storage
from glowkit.assets.gltf.tree import copied, objects_in
from glowkit.core.errors import AssetError, GlowkitError


def encode_glb(tree: Json) -> bytes:
    """Leaves out what nothing uses. The tree is not changed."""
    try:
        with malformed_is_unreadable():
            return _encoded(copied(tree))
    except AssetError as error:  # In a part of the input that nothing before had to read.
        raise GlowkitError(f"cannot write the mesh again: {error.detail}") from error


def _encoded(tree: Json) -> bytes:
    prune(tree)
    storage = Storage(tree)
    for mesh in tree["meshes"]:
        for primitive in mesh["primitives"]:
            _store_primitive(primitive, storage)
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


def _store_primitive(primitive: Json, storage: Storage) -> None:
    primitive["attributes"] = _conforming(primitive["attributes"])
    for attributes in (primitive["attributes"], *primitive.get("targets", [])):
        for name, values in attributes.items():
            attributes[name] = storage.attribute(values, name == "POSITION")
    primitive["indices"] = storage.indices(primitive["indices"])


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
