"""Decode a glTF buffer view compressed with meshoptimizer, which Blender 4.5 cannot."""

import meshoptimizer
import numpy as np

from glowkit.errors import AssetError
from glowkit.formats.gltf_document import Json

EXTENSIONS = ("EXT_meshopt_compression", "KHR_meshopt_compression")
_INDEX_DECODERS = {
    "TRIANGLES": meshoptimizer.decode_index_buffer,
    "INDICES": meshoptimizer.decode_index_sequence,
}
_FILTERS = {
    "NONE": lambda data, count, stride: data,
    "OCTAHEDRAL": meshoptimizer.decode_filter_oct,
    "QUATERNION": meshoptimizer.decode_filter_quat,
    "EXPONENTIAL": meshoptimizer.decode_filter_exp,
}


def decode_view(compression: Json, buffer: bytes) -> bytes:
    """`compression` is the view's extension object, and `buffer` the buffer that it names."""
    count, stride = compression["count"], compression["byteStride"]
    start = compression.get("byteOffset", 0)
    encoded = buffer[start : start + compression["byteLength"]]
    filter_name = compression.get("filter", "NONE")
    if filter_name not in _FILTERS:
        raise AssetError("unsupported_format", f"meshopt filter {filter_name} is not supported")
    try:
        if compression["mode"] in _INDEX_DECODERS:
            # The wrapper always returns 32-bit indices.
            indices = _INDEX_DECODERS[compression["mode"]](count, 4, encoded)
            return indices.astype(f"<u{stride}").tobytes()
        vertices = meshoptimizer.decode_vertex_buffer(count, stride, encoded)
    except RuntimeError as error:
        raise AssetError("unreadable", f"damaged meshopt data: {error}") from error
    return _FILTERS[filter_name](vertices.view(np.uint8), count, stride).tobytes()
