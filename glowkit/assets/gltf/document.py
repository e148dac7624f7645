"""A glTF's JSON, and the helpers that walk and edit it.

A `GltfDocument` is the JSON as it is stored, read without touching geometry or textures. A tree is
that JSON made editable. It has arrays in place of accessor indices, and each image's encoded bytes
under `data`. It has no buffers, and nothing in it is compressed.
"""

import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from glowkit.assets.asset_file import AssetFile
from glowkit.core.errors import AssetError

Json = dict[str, Any]
# The primitives of an OBJ, PLY or STL file, by object name and then by material name.
Objects = dict[str, dict[str, Json]]
GLB_MAGIC = b"glTF"
GLB_HEADER = struct.Struct("<4sII")  # magic, version, file length
CHUNK_HEADER = struct.Struct("<I4s")  # length, type
TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN = 4, 5, 6
COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
REPEAT, MIRRORED_REPEAT, CLAMP_TO_EDGE = 10497, 33648, 33071
# glTF's own defaults, 1 and 1, would make everything rough metal.
PLAIN_SURFACE = {"metallicFactor": 0.0, "roughnessFactor": 0.5}
# An attribute that numbers an OBJ's vertices. glTF must copy a vertex that two materials share,
# and this lets curation count it once.
SOURCE_VERTEX = "_GLOWKIT_VERTEX"


@contextmanager
def malformed_is_unreadable() -> Iterator[None]:
    """Wraps code that trusts the JSON's shape, in place of validating all of it first."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
        raise AssetError("unreadable", f"malformed glTF: {error!r}") from error


def extension(owner: Json, name: str) -> Json:
    return (owner.get("extensions") or {}).get(name) or {}


def append(tree: Json, kind: str, item: Json) -> int:
    tree.setdefault(kind, []).append(item)
    return len(tree[kind]) - 1


@dataclass(frozen=True)
class GltfDocument:
    json: Json
    binary_offset: int | None  # where a GLB's binary chunk starts, header included

    @classmethod
    def read(cls, path: Path) -> "GltfDocument":
        with path.open("rb") as file:
            return cls.from_stream(file, path.stat().st_size)

    @classmethod
    def from_stream(cls, file: BinaryIO, file_size: int) -> "GltfDocument":
        """The content decides the format, since GLBs get saved as .gltf and the reverse."""
        start = file.read(GLB_HEADER.size)
        if not start:
            raise AssetError("unreadable", "the file is empty")
        if start.startswith(GLB_MAGIC):
            text = _read_json_chunk(file, start, file_size)
            binary_offset = file.tell()
        else:
            text, binary_offset = start + file.read(), None
        try:
            document = json.loads(text.decode(json.detect_encoding(text), "replace").rstrip("\0"))
        except (ValueError, RecursionError) as error:
            raise AssetError(
                "unreadable", f"not glTF: the JSON starts {text[:24]!r} ({error})"
            ) from error
        with malformed_is_unreadable():
            version = str(document["asset"]["version"])
        if not version.startswith("2"):
            raise AssetError("unsupported_format", f"glTF {version}; only glTF 2 is read")
        return cls(document, binary_offset)

    def items(self, kind: str) -> list[Json]:
        return self.json.get(kind) or []

    def scene_roots(self) -> list[int]:
        if scenes := self.items("scenes"):
            return scenes[self.json.get("scene") or 0].get("nodes", [])
        nodes = self.items("nodes")
        children = {child for node in nodes for child in node.get("children", [])}
        return [index for index in range(len(nodes)) if index not in children]

    def shown_nodes(self) -> list[int]:
        """The default scene's nodes, less hidden ones."""
        nodes = self.items("nodes")
        shown: dict[int, None] = {}
        waiting = list(dict.fromkeys(self.scene_roots()))
        while waiting:
            index = waiting.pop()
            if index in shown:
                raise AssetError("unreadable", f"node {index} has two parents, or is its own")
            if extension(nodes[index], "KHR_node_visibility").get("visible", True):
                shown[index] = None
                waiting.extend(nodes[index].get("children", []))
        return list(shown)

    def side_file_uris(self) -> list[str]:
        uris = (item.get("uri") for item in self.items("buffers") + self.items("images"))
        return [uri for uri in uris if uri and not uri.startswith("data:")]


def find_uri(asset: AssetFile, uri: str) -> Path | None:
    """Exporters disagree on whether to percent-encode, so a literal "%20" is tried as well."""
    return asset.find(unquote(uri)) or asset.find(uri)


def glb_json_end(start: bytes) -> int | None:
    """How many bytes of a GLB reach the end of its JSON, or None if `start` opens no GLB."""
    headers = GLB_HEADER.size + CHUNK_HEADER.size
    if len(start) < headers or not start.startswith(GLB_MAGIC):
        return None
    return headers + CHUNK_HEADER.unpack_from(start, GLB_HEADER.size)[0]


def primitives_of(tree: Json) -> list[Json]:
    return [primitive for mesh in tree.get("meshes") or [] for primitive in mesh["primitives"]]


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
    """A copy that shares arrays and images. Unlike `deepcopy`, it splits an object used twice."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list) else value


def with_vertices(primitive: Json, vertices: NDArray, indices: NDArray) -> Json:
    """A copy of the primitive with only these vertices, and their weights and morph offsets."""

    def chosen(attributes: Json) -> Json:
        return {name: values[vertices] for name, values in attributes.items()}

    return primitive | {
        "attributes": chosen(primitive["attributes"]),
        "targets": [chosen(target) for target in primitive.get("targets", [])],
        "indices": indices.ravel(),
    }


def compacted(primitive: Json) -> Json:
    """A copy of the primitive with only the vertices that it draws."""
    indices = primitive["indices"]
    count = min(map(len, primitive["attributes"].values()))
    if len(indices) and not 0 <= indices.min() <= indices.max() < count:
        raise AssetError("unreadable", "a face names a vertex that does not exist")
    return with_vertices(primitive, *np.unique(indices, return_inverse=True))


def texture_slots(materials: list[Json]) -> list[tuple[Json, str]]:
    """Each JSON object that names a texture, with the key under which it does."""
    return [
        (item, key) for item in objects_in(materials) for key in item if key.endswith("Texture")
    ]


def is_unlit(material: Json) -> bool:
    return "KHR_materials_unlit" in (material.get("extensions") or {})


def _read_json_chunk(file: BinaryIO, start: bytes, file_size: int) -> bytes:
    if file_size < GLB_HEADER.size + CHUNK_HEADER.size:
        raise AssetError("unreadable", f"the GLB is cut off after {file_size} bytes")
    _, version, length = GLB_HEADER.unpack(start)
    if version != 2:
        raise AssetError("unsupported_format", f"GLB version {version}; only version 2 is read")
    chunk_length, chunk_type = CHUNK_HEADER.unpack(file.read(CHUNK_HEADER.size))
    if max(length, chunk_length) > file_size:
        raise AssetError("unreadable", f"the GLB is cut off: {file_size} of {length} bytes")
    if chunk_type != b"JSON":
        raise AssetError("unreadable", "the GLB does not start with a JSON chunk")
    return file.read(chunk_length)
