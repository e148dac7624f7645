"""Open a GLB, glTF, OBJ, PLY or STL file as a scene, without Blender."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from glowkit.assets.asset_file import GLTF_SUFFIXES, AssetFile
from glowkit.assets.gltf.accessors import decoded_bytes
from glowkit.assets.gltf.document import GltfDocument, Json, append, malformed_is_unreadable
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.gltf.summary import TRIANGLES, summarise_gltf
from glowkit.assets.gltf.tree import read_tree
from glowkit.assets.obj import obj_objects
from glowkit.assets.obj_staging import read_obj
from glowkit.assets.ply import Ply
from glowkit.assets.side_materials import add_side_materials
from glowkit.assets.stl import stl_solids, stl_triangle_count
from glowkit.core.errors import AssetError, GlowkitError
from glowkit.core.limits import MeshLimits
from glowkit.geometry.normalisation import has_area

# Beyond this many times its own size from the origin, a mesh loses detail in float32.
FAR_OFFSET_RATIO = 100


def load_scene(path: Path, limits: MeshLimits | None = None, side_materials: bool = False) -> Scene:
    """Side files are read from the mesh's folder and below it, and nowhere else.

    Those that hold the materials of an OBJ or PLY are read only with `side_materials`.
    """
    asset, limits = AssetFile(path, path.parent), limits or MeshLimits()
    try:
        if not path.is_file():
            raise AssetError("unreadable", "there is no such file")
        if asset.suffix not in MESH_SUFFIXES:
            raise AssetError("unsupported_format", "it must be GLB, glTF, OBJ, PLY or STL")
        limits.enforce("file_bytes", path.stat().st_size)
        with malformed_is_unreadable(), np.errstate(invalid="ignore", over="ignore"):
            tree = _READERS[asset.suffix](asset, limits)
            if side_materials and asset.suffix not in GLTF_SUFFIXES:
                add_side_materials(tree, asset)
            scene = Scene(tree, path.absolute())
        limits.enforce("triangles", len(scene.mesh.faces))
        if not has_area(scene.mesh.triangles).any():
            raise AssetError("unreadable", "none of its triangles has any area")
    except AssetError as error:
        raise GlowkitError(f"cannot use the mesh {path}: {error.detail}") from error
    except OSError as error:
        raise GlowkitError(f"cannot read the mesh {path}: {error.strerror}") from error
    return scene


@contextmanager
def reading_materials(path: Path) -> Iterator[None]:
    """Their faults come to light after `load_scene`, and are told as its own are."""
    try:
        with malformed_is_unreadable():
            yield
    except (AssetError, GlowkitError) as error:
        cause = getattr(error, "detail", error)
        raise GlowkitError(f"cannot use the mesh {path}: {cause}") from error


def _read_gltf(asset: AssetFile, limits: MeshLimits) -> Json:
    document = GltfDocument.read(asset.path)
    limits.enforce("triangles", summarise_gltf(document).triangle_count)
    limits.enforce("file_bytes", decoded_bytes(document))
    return read_tree(document, asset)


def _read_obj(asset: AssetFile, limits: MeshLimits) -> Json:
    """Material libraries are not read, so no other file is."""
    text = read_obj(asset.path)
    limits.enforce("triangles", text.count(b"\nf "))
    return _tree_of(obj_objects(text))


def _read_ply(asset: AssetFile, limits: MeshLimits) -> Json:
    ply = Ply(asset.path.read_bytes())
    limits.enforce("triangles", ply.face_count)
    return _tree_of({asset.path.stem: {"": ply.primitive()}} if ply.face_count > 0 else {})


def _read_stl(asset: AssetFile, limits: MeshLimits) -> Json:
    content = asset.path.read_bytes()
    limits.enforce("triangles", stl_triangle_count(content))
    primitives = {
        name: {"attributes": {"POSITION": corners}, "indices": np.arange(len(corners))}
        for name, corners in stl_solids(content).items()
        if len(corners)
    }
    return _tree_of({name or asset.path.stem: {"": each} for name, each in primitives.items()})


def _tree_of(objects: dict[str, dict[str, Json]]) -> Json:
    """A node for each object, from the primitive of each of its materials."""
    if not objects:
        raise AssetError("unreadable", "it has no triangles: it is empty, cut off or only points")
    names = list(dict.fromkeys(name for primitives in objects.values() for name in primitives))
    numbers = {name: number for number, name in enumerate(names)}
    tree: Json = {
        "asset": {"version": "2.0"},
        "scene": 0,
        "scenes": [{"nodes": list(range(len(objects)))}],
        "materials": [{"name": name} for name in names],
    }
    for name, by_material in objects.items():
        primitives: list[Json] = [
            primitive | {"material": numbers[material], "mode": TRIANGLES, "targets": []}
            for material, primitive in by_material.items()
        ]
        node: Json = {"name": name, "mesh": append(tree, "meshes", {"primitives": primitives})}
        vertices = np.concatenate([each["attributes"]["POSITION"] for each in primitives])
        if np.abs(vertices).max() > FAR_OFFSET_RATIO * np.ptp(vertices, axis=0).max():
            node["translation"] = vertices.mean(axis=0).tolist()
            for primitive in primitives:
                primitive["attributes"]["POSITION"] -= node["translation"]
        append(tree, "nodes", node)
    return tree


_READERS = dict.fromkeys(GLTF_SUFFIXES, _read_gltf) | {
    ".obj": _read_obj,
    ".ply": _read_ply,
    ".stl": _read_stl,
}
MESH_SUFFIXES = frozenset(_READERS)
