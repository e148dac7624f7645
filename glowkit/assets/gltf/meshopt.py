"""Decode a glTF buffer view compressed with meshoptimizer, which Blender 4.5 cannot."""

import meshopt

from glowkit.assets.gltf.document import Json
from glowkit.core.errors import AssetError

EXTENSIONS = ("EXT_meshopt_compression", "KHR_meshopt_compression")
_FILTERS = ("NONE", "OCTAHEDRAL", "QUATERNION", "EXPONENTIAL", "COLOR")


def decode_view(compression: Json, buffer: bytes) -> bytes:
    """`compression` is the view's extension object, and `buffer` the buffer that it names."""
    count, stride = compression["count"], compression["byteStride"]
    start = compression.get("byteOffset", 0)
    encoded = buffer[start : start + compression["byteLength"]]
    filter_name = compression.get("filter", "NONE")
    if filter_name not in _FILTERS:
        raise AssetError("unsupported_format", f"meshopt filter {filter_name} is not supported")
    try:
        decoded = meshopt.decode_gltf_buffer(
            encoded, count, stride, compression["mode"], filter_name
        )
    except (RuntimeError, ValueError) as error:
        raise AssetError("unreadable", f"damaged meshopt data: {error}") from error
    return decoded.tobytes()
