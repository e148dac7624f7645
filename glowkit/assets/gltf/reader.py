"""Read a glTF's buffers and accessors into a tree, however they are stored or compressed."""

import base64

import DracoPy
import meshopt
import numpy as np
from numpy.typing import NDArray

from glowkit.assets.asset_file import AssetFile
from glowkit.assets.gltf.document import (
    CHUNK_HEADER,
    COMPONENT_TYPES,
    TRIANGLE_FAN,
    TRIANGLE_STRIP,
    TRIANGLES,
    WIDTHS,
    GltfDocument,
    Json,
    append,
    compacted,
    extension,
    find_uri,
    objects_in,
)
from glowkit.core.errors import AssetError

MESHOPT_EXTENSIONS = ("EXT_meshopt_compression", "KHR_meshopt_compression")
_MESHOPT_FILTERS = ("NONE", "OCTAHEDRAL", "QUATERNION", "EXPONENTIAL", "COLOR")
# A file may require these. Material extensions only refine shading, so any of them passes too.
READABLE_EXTENSIONS = {
    *MESHOPT_EXTENSIONS,
    "EXT_lights_image_based",
    "EXT_mesh_gpu_instancing",
    "EXT_texture_webp",
    "KHR_animation_pointer",
    "KHR_draco_mesh_compression",
    "KHR_lights_punctual",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_basisu",  # if each texture has a fallback
    "KHR_texture_transform",
}
# A tree keeps these. Any other extension may hold indices that editing would make stale.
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
    accessors = _Accessors(document, asset)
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


def meshopt_compression(owner: Json) -> Json:
    """The meshopt extension of a buffer or a view. It is empty if there is none."""
    return next(filter(None, (extension(owner, name) for name in MESHOPT_EXTENSIONS)), {})


def decode_meshopt_view(compression: Json, buffer: bytes) -> bytes:
    """Blender 4.5 cannot do this. `compression` is the view's extension, and names `buffer`."""
    count, stride = compression["count"], compression["byteStride"]
    start = compression.get("byteOffset", 0)
    encoded = buffer[start : start + compression["byteLength"]]
    filter_name = compression.get("filter", "NONE")
    if filter_name not in _MESHOPT_FILTERS:
        raise AssetError("unsupported_format", f"meshopt filter {filter_name} is not supported")
    try:
        decoded = meshopt.decode_gltf_buffer(
            encoded, count, stride, compression["mode"], filter_name
        )
    except (RuntimeError, ValueError) as error:
        raise AssetError("unreadable", f"damaged meshopt data: {error}") from error
    return decoded.tobytes()


def check_required_extensions(document: GltfDocument) -> None:
    for name in document.json.get("extensionsRequired") or []:
        if name not in READABLE_EXTENSIONS and not name.startswith("KHR_materials_"):
            raise AssetError("unsupported_format", f"requires the glTF extension {name}")


def read_uri(asset: AssetFile, uri: str) -> bytes | None:
    """None if `uri` is neither a data URI nor a file that the asset may read."""
    if uri.startswith("data:"):
        return base64.b64decode(uri.partition(",")[2])
    path = find_uri(asset, uri)
    return path.read_bytes() if path else None


def read_buffer(document: GltfDocument, asset: AssetFile, buffer: Json) -> bytes:
    if meshopt_compression(buffer).get("fallback"):
        return b""
    uri = buffer.get("uri")
    content: bytes | None
    if uri is None:
        if document.binary_offset is None or buffer is not document.items("buffers")[0]:
            return b""
        with asset.path.open("rb") as file:
            file.seek(document.binary_offset + CHUNK_HEADER.size)
            content = file.read()
    elif (content := read_uri(asset, uri)) is None:
        raise AssetError("unreadable", f"the buffer {uri} is not in the source folder")
    if len(content) < buffer["byteLength"]:
        raise AssetError(
            "unreadable", f"a buffer is cut off: {len(content)} of {buffer['byteLength']} bytes"
        )
    return content


def decoded_bytes(document: GltfDocument) -> int:
    """About how much memory the decoded accessors take. The JSON alone gives this."""
    accessors = sum(4 * int(a["count"]) * WIDTHS[a["type"]] for a in document.items("accessors"))
    compressed = map(meshopt_compression, document.items("bufferViews"))
    return max(accessors, sum(int(c["count"]) * int(c["byteStride"]) for c in compressed if c))


class _Accessors:
    """Arrays are (count, width) float32, with normalised integers scaled, unless said otherwise."""

    def __init__(self, document: GltfDocument, asset: AssetFile) -> None:
        self._document = document
        self._buffers = [read_buffer(document, asset, each) for each in document.items("buffers")]
        self._views: dict[int, memoryview] = {}
        self._floats: dict[int, NDArray] = {}

    def view(self, index: int) -> memoryview:
        if index not in self._views:
            view = self._document.items("bufferViews")[index]
            if packed := meshopt_compression(view):
                data = memoryview(decode_meshopt_view(packed, self._buffers[packed["buffer"]]))
            else:
                data = memoryview(self._buffers[view["buffer"]])[view.get("byteOffset") or 0 :]
            self._views[index] = data[: view["byteLength"]]
        return self._views[index]

    def floats(self, index: int) -> NDArray:
        if index not in self._floats:
            self._floats[index] = self._as_floats(index, self._stored(index))
        return self._floats[index]

    def geometry(self, primitive: Json) -> tuple[dict[str, NDArray], NDArray]:
        """A primitive's attributes, and its (count,) integer indices."""
        draco = extension(primitive, "KHR_draco_mesh_compression")
        packed = draco.get("attributes", {})
        attributes = {
            name: self.floats(index)
            for name, index in primitive["attributes"].items()
            if name not in packed
        }
        if draco:
            try:
                mesh = DracoPy.decode(bytes(self.view(draco["bufferView"])))
            except (DracoPy.FileTypeException, DracoPy.EncodingFailedException) as error:
                raise AssetError("unreadable", f"damaged Draco data: {error}") from error
            for name, unique_id in packed.items():
                stored = mesh.get_attribute_by_unique_id(unique_id)["data"]
                attributes[name] = self._as_floats(primitive["attributes"][name], stored)
            return attributes, mesh.faces.ravel()
        if primitive.get("indices") is None:
            return attributes, np.arange(len(attributes["POSITION"]))
        return attributes, self._stored(primitive["indices"]).ravel()

    def _as_floats(self, index: int, stored: NDArray) -> NDArray:
        accessor = self._document.items("accessors")[index]
        values = stored.astype(np.float32)
        if accessor.get("normalized"):
            return np.maximum(values / np.iinfo(COMPONENT_TYPES[accessor["componentType"]]).max, -1)
        return values

    def _stored(self, index: int) -> NDArray:
        accessor = self._document.items("accessors")[index]
        component, width = accessor["componentType"], WIDTHS[accessor["type"]]
        if accessor.get("bufferView") is None or not accessor["count"]:
            values = np.zeros((accessor["count"], width), COMPONENT_TYPES[component])
        else:
            values = self._rows(accessor, accessor["count"], width, component)
        if sparse := accessor.get("sparse"):
            where = sparse["indices"]
            rows = self._rows(where, sparse["count"], 1, where["componentType"]).ravel()
            values = values.copy()
            values[rows] = self._rows(sparse["values"], sparse["count"], width, component)
        return values

    def _rows(self, place: Json, count: int, width: int, component: int) -> NDArray:
        dtype = np.dtype(COMPONENT_TYPES[component])
        stride = self._document.items("bufferViews")[place["bufferView"]].get("byteStride")
        return np.ndarray(
            (count, width),
            dtype,
            self.view(place["bufferView"]),
            offset=place.get("byteOffset") or 0,
            strides=(stride or width * dtype.itemsize, dtype.itemsize),
        )


def _is_kept(name: str) -> bool:
    # Variants would switch a new material back to the old ones.
    is_shading = name.startswith("KHR_materials_") and name != "KHR_materials_variants"
    return is_shading or name in KEPT_EXTENSIONS


def _read_primitive(primitive: Json, accessors: _Accessors) -> Json:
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


def _expand_instances(document: GltfDocument, accessors: _Accessors) -> None:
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
