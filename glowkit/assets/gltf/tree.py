"""A glTF as one editable tree: its JSON, with arrays in place of accessor indices, and the
encoded bytes of each image under `data`. There are no buffers, and nothing is compressed.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glowkit.assets.asset_file import AssetFile
from glowkit.assets.gltf.accessors import Accessors
from glowkit.assets.gltf.buffers import check_required_extensions, read_uri
from glowkit.assets.gltf.document import GltfDocument, Json, append, extension
from glowkit.assets.gltf.summary import TRIANGLE_FAN, TRIANGLE_STRIP, TRIANGLES
from glowkit.core.errors import AssetError

# Any other extension may hold indices that would go stale, so it is left out.
KEPT_EXTENSIONS = {
    "EXT_texture_webp",
    "KHR_animation_pointer",
    "KHR_lights_punctual",
    "KHR_node_visibility",
    "KHR_texture_basisu",
    "KHR_texture_transform",
    "KHR_xmp_json_ld",
}
_STORAGE = ("accessors", "bufferViews", "buffers", "extensionsUsed", "extensionsRequired")


def read_tree(document: GltfDocument, asset: AssetFile) -> Json:
    """Takes over the document's JSON. An image that cannot be found has no `data`."""
    check_required_extensions(document)
    accessors = Accessors(document, asset)
    for mesh in document.items("meshes"):
        drawn = (each for each in mesh["primitives"] if "POSITION" in each["attributes"])
        mesh["primitives"] = [_read_primitive(each, accessors) for each in drawn]
    for skin in document.items("skins"):
        if skin.get("inverseBindMatrices") is not None:
            skin["inverseBindMatrices"] = accessors.floats(skin["inverseBindMatrices"])
    for animation in document.items("animations"):
        for sampler in animation["samplers"]:
            sampler.update({key: accessors.floats(sampler[key]) for key in ("input", "output")})
    for image in document.items("images"):
        uri, view = image.pop("uri", None), image.pop("bufferView", None)
        if uri and not uri.startswith("data:"):
            image.setdefault("name", uri)
        if uri or view is not None:
            image["data"] = read_uri(asset, uri) if uri else bytes(accessors.view(view))
    _expand_instances(document, accessors)

    tree = {key: value for key, value in document.json.items() if key not in _STORAGE}
    for item in objects_in(tree):
        for key in [key for key, value in item.items() if value is None]:
            del item[key]
        if extensions := item.get("extensions"):
            item["extensions"] = {name: extensions[name] for name in filter(_is_kept, extensions)}
    return tree


def objects_in(value: Any) -> Iterator[Json]:
    """Every JSON object, parents first, apart from applications' own `extras`."""
    if isinstance(value, dict):
        yield value
        value = [item for key, item in value.items() if key != "extras"]
    if isinstance(value, list):
        for item in value:
            if isinstance(item, dict | list):
                yield from objects_in(item)


def copied(value: Any) -> Any:
    """Shares the arrays and images. Unlike `deepcopy`, it separates an object used twice."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list) else value


def with_vertices(primitive: Json, vertices: NDArray, indices: NDArray) -> Json:
    """A copy made of these of its vertices, each with its skin weights and morph offsets."""

    def chosen(attributes: Json) -> Json:
        return {name: values[vertices] for name, values in attributes.items()}

    return primitive | {
        "attributes": chosen(primitive["attributes"]),
        "targets": [chosen(target) for target in primitive.get("targets", [])],
        "indices": indices.ravel(),
    }


def compacted(primitive: Json) -> Json:
    """With only the vertices that it draws."""
    indices = primitive["indices"]
    if len(indices) and not 0 <= indices.min() <= indices.max() < _vertex_count(primitive):
        raise AssetError("unreadable", "a face names a vertex that does not exist")
    return with_vertices(primitive, *np.unique(indices, return_inverse=True))


def _vertex_count(primitive: Json) -> int:
    return min(map(len, primitive["attributes"].values()))


def _is_kept(name: str) -> bool:
    # Variants would switch a new material back to the old ones.
    is_shading = name.startswith("KHR_materials_") and name != "KHR_materials_variants"
    return is_shading or name in KEPT_EXTENSIONS


def _read_primitive(primitive: Json, accessors: Accessors) -> Json:
    attributes, indices = accessors.geometry(primitive)
    mode = TRIANGLES if primitive.get("mode") is None else primitive["mode"]
    if mode == TRIANGLES:
        indices = indices[: len(indices) // 3 * 3]
    elif mode in (TRIANGLE_STRIP, TRIANGLE_FAN):
        first = np.arange(max(len(indices) - 2, 0))
        odd = first % 2
        strip, fan = (first, first + 1 + odd, first + 2 - odd), (first + 1, first + 2, 0 * first)
        indices = indices[np.column_stack(strip if mode == TRIANGLE_STRIP else fan)].ravel()
        mode = TRIANGLES
    targets = [
        {name: accessors.floats(index) for name, index in target.items()}
        for target in primitive.get("targets") or []
    ]
    decoded = {"attributes": attributes, "targets": targets, "indices": indices, "mode": mode}
    return compacted(primitive | decoded)


def _expand_instances(document: GltfDocument, accessors: Accessors) -> None:
    """Each GPU instance becomes a child node, so that it can have UVs of its own."""
    for index, node in enumerate(list(document.items("nodes"))):
        instances = extension(node, "EXT_mesh_gpu_instancing").get("attributes")
        if not instances or node.get("mesh") is None:
            continue
        columns = {
            name.lower(): accessors.floats(instances[name])
            for name in ("TRANSLATION", "ROTATION", "SCALE")
            if name in instances
        }
        if (turns := columns.get("rotation")) is not None:
            columns["rotation"] = turns / np.linalg.norm(turns, axis=1, keepdims=True)
        shared = {key: node.pop(key) for key in ("mesh", "skin", "weights") if key in node}
        children = [
            append(
                document.json, "nodes", shared | {k: v[row].tolist() for k, v in columns.items()}
            )
            for row in range(len(accessors.floats(next(iter(instances.values())))))
        ]
        node["children"] = (node.get("children") or []) + children
        for animation in document.items("animations"):
            morphing = {"node": index, "path": "weights"}
            animation["channels"] = [
                channel | {"target": target}
                for channel in animation["channels"]
                for target in (
                    [morphing | {"node": child} for child in children]
                    if channel["target"] == morphing
                    else [channel["target"]]
                )
            ]
