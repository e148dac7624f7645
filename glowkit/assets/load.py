"""Open a GLB, glTF, OBJ, PLY or STL file as a scene, without Blender."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np

from glowkit.assets.asset_file import GLTF_SUFFIXES, AssetFile
from glowkit.assets.clear_faces import (
    CLEAR_ALPHA,
    highest_in_cells,
    sees_only_clear_cells,
)
from glowkit.assets.gltf.document import (
    TRIANGLES,
    GltfDocument,
    Json,
    append,
    extension,
    malformed_is_unreadable,
)
from glowkit.assets.gltf.reader import decoded_bytes, read_tree
from glowkit.assets.gltf.sampler import (
    REPEAT,
    Texture,
    emission_factor,
    least_alpha,
    metallic_surface,
    uv_set,
)
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.mtl import add_side_materials
from glowkit.assets.mtl import texture_files as texture_files
from glowkit.assets.obj import obj_objects, read_obj
from glowkit.assets.ply import Ply
from glowkit.assets.stl import stl_solids, stl_triangle_count
from glowkit.assets.summary import summarise_gltf
from glowkit.core.arrays import Flags, Floats
from glowkit.core.errors import AssetError, GlowkitError
from glowkit.core.limits import MeshLimits
from glowkit.geometry.cameras import Y_UP_TO_Z_UP
from glowkit.geometry.normalisation import has_area
from glowkit.geometry.surface import Surface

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


def frame_scene(scene: Scene, whole_scene: bool = False, up: str = "y") -> Surface:
    @cache
    def texture(index: int) -> Texture:
        return Texture.read(scene.tree, index)

    @cache
    def alpha_cells(index: int) -> Floats:
        return highest_in_cells(texture(index).texels[..., 3]) / 255

    @cache
    def brightest(index: int) -> Floats:
        return texture(index).texels.max(axis=0).max(axis=0)[:3]

    clear, glows = np.zeros((2, len(scene.mesh.faces)), bool)
    for primitive, own in zip(
        scene.primitives, scene.by_primitive(np.arange(len(clear))), strict=True
    ):
        material = scene.material_of(primitive)
        # Texturing replaces the materials, so it takes meshes whose textures cannot be read.
        with suppress(AssetError, GlowkitError), malformed_is_unreadable():
            clear[own] = _clear_faces(primitive, material, texture, alpha_cells)
        with suppress(AssetError, GlowkitError), malformed_is_unreadable():
            glows[own] = _glows(material, brightest)
    mesh = scene.mesh if up == "y" else scene.mesh.transformed(Y_UP_TO_Z_UP.T)
    return Surface.frame(mesh, whole_scene, clear, glows)


def _clear_faces(
    primitive: Json,
    material: Json,
    texture: Callable[[int], Texture],
    alpha_cells: Callable[[int], Floats],
) -> Flags | bool:
    if not (least := least_alpha(material)):
        return False
    surface = metallic_surface(material)
    factor, use = surface.get("baseColorFactor", [1] * 4)[3], surface.get("baseColorTexture")
    if factor * (alpha_cells(use["index"]).max() if use else 1) < least:
        return True
    # Curation looks face by face only at a texture that is read plainly from the first UV set.
    if not use or uv_set(use) or extension(use, "KHR_texture_transform"):
        return False
    if factor * CLEAR_ALPHA >= least or "TEXCOORD_0" not in primitive["attributes"]:
        return False
    uv = np.nan_to_num(primitive["attributes"]["TEXCOORD_0"], posinf=0, neginf=0)
    corner_uv, colours = uv[primitive["indices"].reshape(-1, 3)], texture(use["index"])
    height, width = colours.texels.shape[:2]
    in_first_tile = ((corner_uv >= 0) & (corner_uv <= 1)).all(axis=(1, 2))
    clear = sees_only_clear_cells(corner_uv, alpha_cells(use["index"]), (width, height))
    return clear & (in_first_tile | (colours.wraps == (REPEAT, REPEAT)))


def _glows(material: Json, brightest: Callable[[int], Floats]) -> bool:
    emitted = emission_factor(material)
    if emitted.any() and (use := material.get("emissiveTexture")):
        emitted = emitted * brightest(use["index"])
    return bool(emitted.max() > 0)
