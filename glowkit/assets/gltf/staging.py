"""Write any glTF, or a tree, as a plain and still file that Blender's importer reads correctly."""

import json
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from glowkit.assets.asset_file import Staging
from glowkit.assets.gltf.document import (
    GltfDocument,
    Json,
    append,
    extension,
    find_uri,
    is_unlit,
    malformed_is_unreadable,
    primitives_of,
)
from glowkit.assets.gltf.reader import (
    check_required_extensions,
    decode_meshopt_view,
    meshopt_compression,
    read_buffer,
)
from glowkit.assets.gltf.writer import Storage
from glowkit.assets.mtl import Libraries
from glowkit.assets.summary import material_name
from glowkit.core.arrays import Floats
from glowkit.core.errors import AssetError
from glowkit.geometry.normalisation import OUT_OF_REACH

UNSIGNED_INT, FLOAT = 5125, 5126


def stage_gltf(staging: Staging) -> tuple[Path, list[str]]:
    """Returns the file to import and the materials' names."""
    document = GltfDocument.read(staging.asset.path)
    with malformed_is_unreadable():
        _check_extensions(document)
        _keep_default_scene_at_rest(document)
        _split_sheared_nodes(document)
        _widen_draco_indices(document)
        _stage_buffers(document, staging)
        _stage_images(document, staging)
        names = _number_materials(document)
        for material in filter(is_unlit, document.items("materials")):
            _make_diffuse(material)
        for accessor in document.items("accessors"):
            # The importer does not use these, but it refuses a NaN or a null in them.
            accessor.pop("min", None)
            accessor.pop("max", None)
        for kind in ("nodes", "meshes", "materials"):
            for item in document.items(kind):
                item.pop("extras", None)
        for mesh in document.items("meshes"):
            mesh.pop("name", None)
    document.json["asset"] = {"version": "2.0"}
    staged = staging.folder / "asset.gltf"
    staged.write_text(json.dumps(document.json))
    return staged, names


def stage_tree(tree: Json, libraries: Libraries | None, staging: Staging) -> tuple[Path, list[str]]:
    """Like `stage_gltf`, for the tree of an OBJ, PLY or STL file. The tree is used up."""
    if libraries:
        staging.side_files += libraries.paths or [None]
        for file in libraries.textures():
            staging.link(file.reference, file.referrer)  # This adds it to the content hash.
    for index, image in enumerate(tree.get("images", [])):
        path = staging.stand_in(image["name"], image.pop("path", None))
        if data := image.pop("data", None):
            path.write_bytes(data)
        image.update(name=f"image {index}", uri=quote(str(path.relative_to(staging.folder))))

    storage = Storage(tree)
    for primitive in primitives_of(tree):
        attributes = primitive["attributes"]
        attributes["POSITION"] = attributes["POSITION"].astype("<f4")
        _move_out_of_reach(attributes["POSITION"])
        if not tree["materials"][primitive["material"]]["name"]:
            del primitive["material"]
            # Blender would make up a material to show the vertex colours.
            attributes.pop("COLOR_0", None)
        storage.primitive(primitive)
    for node in tree.get("nodes", []):
        del node["name"]
    # A file of points alone becomes an empty object, which curation rejects as having no faces.
    tree["scenes"][0]["nodes"].append(append(tree, "nodes", {}))
    names = _number_materials(GltfDocument(tree, None))
    staged = staging.folder / "asset.glb"
    staged.write_bytes(storage.glb(tree))
    return staged, names


def _number_materials(document: GltfDocument) -> list[str]:
    """Names each material by its index, since Blender alters names. Returns the true names."""
    names = [material_name(document, index) for index in range(len(document.items("materials")))]
    for index, material in enumerate(document.items("materials")):
        material["name"] = str(index)
    return names


def _move_out_of_reach(vertices: Floats) -> None:
    """Moves NaN and infinite vertices so far away that their faces are dropped as too thin."""
    vertices[~np.isfinite(vertices).all(axis=1)] = OUT_OF_REACH


def _check_extensions(document: GltfDocument) -> None:
    for texture in document.items("textures"):
        has_fallback = texture.get("source") is not None or extension(texture, "EXT_texture_webp")
        if extension(texture, "KHR_texture_basisu") and not has_fallback:
            raise AssetError(
                "unsupported_format",
                "KTX2 textures (KHR_texture_basisu) cannot be decoded; convert them to PNG",
            )
    check_required_extensions(document)
    document.json.pop("extensionsRequired", None)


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


def _split_sheared_nodes(document: GltfDocument) -> None:
    """The importer drops shear from a matrix, but keeps a turn under a stretched parent."""
    nodes = document.items("nodes")
    new_parents = {}
    for index, node in enumerate(nodes):
        if not node.get("matrix"):
            continue
        outer = np.reshape(node["matrix"], (4, 4)).T.astype(float)
        products = outer[:3, :3].T @ outer[:3, :3]
        lengths = np.sqrt(np.diag(products))
        if (np.triu(np.abs(products), 1) > 1e-3 * np.outer(lengths, lengths)).any():
            inner = np.eye(4)
            inner[:3, :3] = np.linalg.svd(outer[:3, :3])[2]
            node["matrix"] = inner.T.ravel().tolist()
            new_parents[index] = {"matrix": (inner @ outer.T).ravel().tolist(), "children": [index]}
    moved = {index: len(nodes) + number for number, index in enumerate(new_parents)}
    for children in (document.scene_roots(), *(node.get("children", []) for node in nodes)):
        children[:] = [moved.get(child, child) for child in children]
    nodes += new_parents.values()


def _widen_draco_indices(document: GltfDocument) -> None:
    """Compression adds vertices, at times more than the declared type counts. The importer would
    wrap their indices around.
    """
    for primitive in primitives_of(document.json):
        if extension(primitive, "KHR_draco_mesh_compression") and "indices" in primitive:
            accessor = document.items("accessors")[primitive["indices"]]
            accessor["componentType"] = UNSIGNED_INT
            accessor.pop("bufferView", None)


def _stage_buffers(document: GltfDocument, staging: Staging) -> None:
    buffers = document.items("buffers")
    contents = [read_buffer(document, staging.asset, buffer) for buffer in buffers]
    decoded = bytearray()
    for view in document.items("bufferViews"):
        if compression := meshopt_compression(view):
            data = decode_meshopt_view(compression, contents[compression["buffer"]])
            view.update(buffer=len(contents), byteOffset=len(decoded), byteLength=len(data))
            decoded += data + bytes(-len(data) % 4)
    writable = [*map(bytearray, contents), decoded]
    _move_non_finite_vertices(document, writable)
    document.json["buffers"] = []
    for index, content in enumerate(writable):
        (staging.folder / f"{index}.bin").write_bytes(content)
        document.json["buffers"].append({"uri": f"{index}.bin", "byteLength": len(content)})


def _move_non_finite_vertices(document: GltfDocument, buffers: list[bytearray]) -> None:
    primitives = primitives_of(document.json)
    for index in {primitive["attributes"].get("POSITION") for primitive in primitives} - {None}:
        accessor = document.items("accessors")[index]
        if accessor["componentType"] != FLOAT or accessor.get("bufferView") is None:
            continue
        view = document.items("bufferViews")[accessor["bufferView"]]
        vertices: Floats = np.ndarray(
            (accessor["count"], 3),
            "<f4",
            buffers[view["buffer"]],
            offset=(view.get("byteOffset") or 0) + (accessor.get("byteOffset") or 0),
            strides=(view.get("byteStride") or 12, 4),
        )
        _move_out_of_reach(vertices)


def _stage_images(document: GltfDocument, staging: Staging) -> None:
    for index, image in enumerate(document.items("images")):
        image["name"] = f"image {index}"
        uri = image.get("uri")
        if uri and not uri.startswith("data:"):
            link = staging.stand_in(unquote(uri), find_uri(staging.asset, uri))
            image["uri"] = quote(str(link.relative_to(staging.folder)))


def _make_diffuse(material: Json) -> None:
    """Blender shows an unlit material as emission, which would put it in every layer."""
    for ignored in ("emissiveFactor", "emissiveTexture", "normalTexture"):
        material.pop(ignored, None)
    surface = material["pbrMetallicRoughness"] = material.get("pbrMetallicRoughness") or {}
    surface.pop("metallicRoughnessTexture", None)
    surface.update(metallicFactor=0, roughnessFactor=1)
    material["extensions"] = {"KHR_materials_specular": {"specularFactor": 0}}
