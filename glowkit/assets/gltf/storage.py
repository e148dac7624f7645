"""The binary part of a GLB as it is written. It needs only the base install."""

import json

import numpy as np
from numpy.typing import NDArray

from glowkit.assets.gltf.document import CHUNK_HEADER, GLB_HEADER, GLB_MAGIC, Json, append

COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_ARRAY_BUFFER, _ELEMENT_ARRAY_BUFFER = 34962, 34963
_COMPONENT_CODES = {np.dtype(dtype): code for code, dtype in COMPONENT_TYPES.items()}
_TYPE_NAMES = {width: name for name, width in WIDTHS.items()}
_MIME_TYPES = {b"\x89P": "png", b"\xff\xd8": "jpeg", b"RI": "webp", b"\xabK": "ktx2"}


class Storage:
    """Adds views and accessors to the tree, and holds their bytes."""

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
