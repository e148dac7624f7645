"""The bytes that a glTF names, and the encodings of them that can be read."""

import base64

from glowkit.assets.asset_file import AssetFile
from glowkit.assets.gltf import meshopt
from glowkit.assets.gltf.document import CHUNK_HEADER, GltfDocument, Json, extension, find_uri
from glowkit.core.errors import AssetError

# A file may require these. Material extensions only refine shading, so any of them passes too.
READABLE_EXTENSIONS = {
    *meshopt.EXTENSIONS,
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


def check_required_extensions(document: GltfDocument) -> None:
    for name in document.json.get("extensionsRequired") or []:
        if name not in READABLE_EXTENSIONS and not name.startswith("KHR_materials_"):
            raise AssetError("unsupported_format", f"requires the glTF extension {name}")


def read_uri(asset: AssetFile, uri: str) -> bytes | None:
    """None if it is neither a data URI nor a file that the asset may read."""
    if uri.startswith("data:"):
        return base64.b64decode(uri.partition(",")[2])
    path = find_uri(asset, uri)
    return path.read_bytes() if path else None


def read_buffer(document: GltfDocument, asset: AssetFile, buffer: Json) -> bytes:
    if any(extension(buffer, name).get("fallback") for name in meshopt.EXTENSIONS):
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
