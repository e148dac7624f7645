"""Rewrite any glTF as a plain, still one that Blender's importer reads correctly."""

import base64
import json
from pathlib import Path

from glowkit.errors import AssetError
from glowkit.formats import meshopt
from glowkit.formats.asset_file import AssetFile
from glowkit.formats.gltf_document import (
    CHUNK_HEADER,
    GltfDocument,
    Json,
    extension,
    find_uri,
    malformed_is_unreadable,
)
from glowkit.formats.gltf_outline import is_unlit, material_name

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
    "KHR_texture_transform",
}


def stage_gltf(asset: AssetFile, folder: Path) -> tuple[Path, list[str]]:
    """Writes into `folder`, and returns the file to import and the materials' names.

    Staged materials are named by index, because Blender shortens and renumbers names.
    """
    document = GltfDocument.read(asset.path)
    with malformed_is_unreadable():
        _check_extensions(document)
        _keep_default_scene_at_rest(document)
        _stage_buffers(document, asset, folder)
        _stage_images(document, asset, folder)
        names = []
        for index, material in enumerate(document.items("materials")):
            names.append(material_name(document, index))
            material["name"] = str(index)
            if is_unlit(material):
                _make_diffuse(material)
        for accessor in document.items("accessors"):
            # Unused by the importer, which still refuses a NaN or a null in them.
            accessor.pop("min", None)
            accessor.pop("max", None)
        for kind in ("nodes", "meshes", "materials"):
            for item in document.items(kind):
                item.pop("extras", None)
    document.json["asset"] = {"version": "2.0"}
    staged = folder / "asset.gltf"
    staged.write_text(json.dumps(document.json))
    return staged, names


def _check_extensions(document: GltfDocument) -> None:
    for name in document.json.pop("extensionsRequired", None) or []:
        if name == "KHR_texture_basisu":
            raise AssetError(
                "unsupported_format",
                "KTX2 textures (KHR_texture_basisu) cannot be decoded; convert them to PNG",
            )
        if name not in READABLE_EXTENSIONS and not name.startswith("KHR_materials_"):
            raise AssetError("unsupported_format", f"requires the glTF extension {name}")


def _keep_default_scene_at_rest(document: GltfDocument) -> None:
    shown = set(document.shown_nodes())
    document.json.update(scenes=[{"nodes": document.scene_roots()}], scene=0)
    # The importer would pose the asset on the first animation, which may hide or scatter it.
    for unwanted in ("animations", "cameras", "extensions"):
        document.json.pop(unwanted, None)
    for index, node in enumerate(document.items("nodes")):
        for unwanted in ("camera", "name"):
            node.pop(unwanted, None)
        (node.get("extensions") or {}).pop("KHR_lights_punctual", None)
        if index not in shown:
            for unwanted in ("mesh", "skin", "extensions"):
                node.pop(unwanted, None)


def _stage_buffers(document: GltfDocument, asset: AssetFile, folder: Path) -> None:
    contents = [_read_buffer(document, asset, buffer) for buffer in document.items("buffers")]
    decoded = bytearray()
    for view in document.items("bufferViews"):
        for name in meshopt.EXTENSIONS:
            if compression := extension(view, name):
                data = meshopt.decode_view(compression, contents[compression["buffer"]])
                view.update(buffer=len(contents), byteOffset=len(decoded), byteLength=len(data))
                decoded += data + bytes(-len(data) % 4)
    document.json["buffers"] = []
    for index, content in enumerate([*contents, bytes(decoded)]):
        (folder / f"{index}.bin").write_bytes(content)
        document.json["buffers"].append({"uri": f"{index}.bin", "byteLength": len(content)})


def _read_buffer(document: GltfDocument, asset: AssetFile, buffer: Json) -> bytes:
    if any(extension(buffer, name).get("fallback") for name in meshopt.EXTENSIONS):
        return b""
    uri = buffer.get("uri")
    if uri is None:
        if document.binary_offset is None or buffer is not document.items("buffers")[0]:
            return b""
        with asset.path.open("rb") as file:
            file.seek(document.binary_offset + CHUNK_HEADER.size)
            content = file.read()
    elif uri.startswith("data:"):
        content = base64.b64decode(uri.partition(",")[2])
    elif path := find_uri(asset, uri):
        content = path.read_bytes()
    else:
        raise AssetError("unreadable", f"the buffer {uri} is not in the source folder")
    if len(content) < buffer["byteLength"]:
        raise AssetError(
            "unreadable", f"a buffer is cut off: {len(content)} of {buffer['byteLength']} bytes"
        )
    return content


def _stage_images(document: GltfDocument, asset: AssetFile, folder: Path) -> None:
    """An absent image gets a path that is absent too: it matters only if a material uses it."""
    for index, image in enumerate(document.items("images")):
        uri = image.get("uri")
        if uri and not uri.startswith("data:"):
            link = folder / f"{index}.image"
            if path := find_uri(asset, uri):
                link.symlink_to(path)
            image.update(uri=link.name, name=uri)


def _make_diffuse(material: Json) -> None:
    """Blender shows an unlit material as emission, which would put it in every layer."""
    for ignored in ("emissiveFactor", "emissiveTexture", "normalTexture"):
        material.pop(ignored, None)
    surface = material["pbrMetallicRoughness"] = material.get("pbrMetallicRoughness") or {}
    surface.pop("metallicRoughnessTexture", None)
    surface.update(metallicFactor=0, roughnessFactor=1)
    material["extensions"] = {"KHR_materials_specular": {"specularFactor": 0}}
