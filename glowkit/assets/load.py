"""Open a GLB, glTF, OBJ, PLY or STL file without Blender, and frame it as curation does.

Curation reads OBJ, PLY and STL files with `read_mesh_file` too, and hands them to Blender as glTF.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from glowkit.assets.asset_file import GLTF_SUFFIXES, PLAIN_MESH_SUFFIXES, AssetFile
from glowkit.assets.clear_faces import AlphaGrid, hidden_faces
from glowkit.assets.gltf.document import (
    PLAIN_SURFACE,
    REPEAT,
    TRIANGLES,
    GltfDocument,
    Json,
    Objects,
    append,
    extension,
    find_uri,
    malformed_is_unreadable,
    primitives_of,
    texture_slots,
)
from glowkit.assets.gltf.reader import decoded_bytes, read_tree
from glowkit.assets.gltf.sampler import (
    Texture,
    emission_factor,
    least_alpha,
    metallic_surface,
    uv_set,
)
from glowkit.assets.gltf.scene import Scene
from glowkit.assets.mtl import Libraries, MtlMaterials, Purpose, SideTextures, TextureFile
from glowkit.assets.obj import obj_objects
from glowkit.assets.ply import ply_objects, ply_texture_names
from glowkit.assets.stl import stl_objects
from glowkit.assets.summary import summarise_gltf
from glowkit.core.arrays import Flags, Floats
from glowkit.core.errors import AssetError, GlowkitError
from glowkit.core.limits import MeshLimits
from glowkit.geometry.cameras import Y_UP_TO_Z_UP
from glowkit.geometry.normalisation import has_area
from glowkit.geometry.surface import Surface
from glowkit.imaging.pictures import as_gltf_image

MESH_SUFFIXES = GLTF_SUFFIXES | PLAIN_MESH_SUFFIXES
# Beyond this many times its own size from the origin, a mesh loses detail in float32.
FAR_OFFSET_RATIO = 100


@dataclass
class MeshFile:
    """An OBJ, PLY or STL file as a glTF tree. Faces with no material have one named ""."""

    tree: Json
    libraries: Libraries | None = None  # an OBJ's
    unmapped: list[tuple[int, str]] = field(default_factory=list)  # as in `MtlMaterials`


def load_scene(path: Path, limits: MeshLimits | None = None, side_materials: bool = False) -> Scene:
    """The model commands' reader. `AssetFile.may_read` says where side files may lie.

    Pass `side_materials` if the materials are to be kept. An OBJ or PLY is then refused if its
    MTL or a texture is missing. Otherwise they only decide which faces are clear or glow.
    """
    asset, limits = AssetFile(path, path.parent), limits or MeshLimits()
    try:
        with reading_materials(path), np.errstate(invalid="ignore", over="ignore"):
            if not path.is_file():
                raise AssetError("unreadable", "there is no such file")
            if asset.suffix not in MESH_SUFFIXES:
                raise AssetError("unsupported_format", "it must be GLB, glTF, OBJ, PLY or STL")
            limits.enforce("file_bytes", path.stat().st_size)
            if is_gltf := asset.suffix in GLTF_SUFFIXES:
                tree = _read_gltf(asset, limits)
            else:
                tree = read_mesh_file(
                    asset, limits, "editing" if side_materials else "framing"
                ).tree
            if side_materials:
                _convert_images(tree, limits, must_succeed=not is_gltf)
            scene = Scene(tree, path.absolute(), limits=limits, transform_uv=is_gltf)
            limits.enforce("triangles", len(scene.mesh.faces))
            if not has_area(scene.mesh.triangles).any():
                raise AssetError("unreadable", "none of its triangles has any area")
    except OSError as error:
        raise GlowkitError(f"cannot read the mesh {path}: {error.strerror}") from error
    return scene


@contextmanager
def reading_materials(path: Path) -> Iterator[None]:
    """Reports a fault in the file as one line that names it. Textures are decoded on first use,
    so code that samples a loaded scene needs this as well.
    """
    try:
        with malformed_is_unreadable():
            yield
    except (AssetError, GlowkitError) as error:
        cause = getattr(error, "detail", error)
        raise GlowkitError(f"cannot use the mesh {path}: {cause}") from error


def read_mesh_file(asset: AssetFile, limits: MeshLimits, purpose: Purpose) -> MeshFile:
    """Reads an OBJ, PLY or STL file. Its vertices may be NaN, and its tree may have no mesh."""
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        if asset.suffix == ".obj":
            objects = obj_objects(asset.path, limits, for_rendering=purpose == "rendering")
        elif asset.suffix == ".stl":
            objects = stl_objects(asset.path, limits, weld=purpose == "rendering")
        else:
            objects = ply_objects(asset.path, limits)
    file = MeshFile(tree := _tree_of(objects))
    textures = SideTextures(tree, asset, limits, purpose)
    if asset.suffix == ".obj":
        # Framing can do without the materials, whatever is wrong with their files.
        with suppress(*[AssetError, OSError] if purpose == "framing" else []):
            file.libraries, materials = Libraries(asset), MtlMaterials(tree, textures)
            materials.add_libraries(file.libraries)
            file.unmapped = materials.unmapped
    elif objects and purpose == "editing" and (named := _ply_textures(asset)):
        if len(named) > 1:
            raise AssetError("unsupported_format", "a PLY may have one texture: convert it to GLB")
        tree["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"] = textures.use(named[0])
    for primitive in primitives_of(tree):
        # In these formats a texture takes the place of vertex colours. In glTF they would tint it.
        index = primitive["material"]
        is_textured = "baseColorTexture" in tree["materials"][index]["pbrMetallicRoughness"]
        if is_textured and (index, "baseColorFactor") not in file.unmapped:
            primitive["attributes"].pop("COLOR_0", None)
    return file


def texture_files(path: Path) -> list[Path]:
    """The side files that a mesh file names, so that no output takes their place."""
    asset = AssetFile(path, path.parent)
    if asset.suffix in GLTF_SUFFIXES:
        found = [find_uri(asset, uri) for uri in GltfDocument.read(path).side_file_uris()]
    else:
        named = Libraries(asset).textures() if asset.suffix == ".obj" else _ply_textures(asset)
        found = [asset.find(each.reference, each.referrer) for each in named]
    return list(filter(None, found))


def frame_scene(scene: Scene, whole_scene: bool = False, up: str = "y") -> Surface:
    """Frames the mesh as curation does, which depends on what its materials hide or light up."""

    @cache
    def texture(index: int) -> Texture:
        return Texture.read(scene, index)

    @cache
    def alpha_grid(index: int) -> AlphaGrid:
        return AlphaGrid.of(texture(index).texels[..., 3], opaque=255)

    @cache
    def brightest(index: int) -> Floats:
        return texture(index).texels.max(axis=0).max(axis=0)[:3]

    def clear_faces(primitive: Json, material: Json) -> Flags | bool:
        if not (least := least_alpha(material)):
            return False
        surface = metallic_surface(material)
        factor, use = surface.get("baseColorFactor", [1] * 4)[3], surface.get("baseColorTexture")
        if not use:
            return factor < least
        grid, repeats = alpha_grid(use["index"]), texture(use["index"]).wraps == (REPEAT, REPEAT)
        is_plain = not uv_set(use) and not extension(use, "KHR_texture_transform")
        attributes = primitive["attributes"]
        uv = attributes.get("TEXCOORD_0", np.zeros((len(attributes["POSITION"]), 2)))
        return hidden_faces(
            uv[primitive["indices"].reshape(-1, 3)],
            lambda alpha: factor * min(alpha, grid.cells.max()) >= least,
            grid if is_plain else None,
            repeats,
        )

    def glows(material: Json) -> bool:
        emitted = emission_factor(material)
        if emitted.any() and (use := material.get("emissiveTexture")):
            emitted = emitted * brightest(use["index"])
        return bool(emitted.max() > 0)

    clear, glowing = np.zeros((2, len(scene.mesh.faces)), bool)
    faces = scene.by_primitive(np.arange(len(clear)))
    for primitive, own in zip(scene.primitives, faces, strict=True):
        material = scene.material_of(primitive)
        # Texturing replaces the materials, so it takes meshes whose textures cannot be read.
        with suppress(AssetError, GlowkitError), malformed_is_unreadable():
            clear[own] = clear_faces(primitive, material)
        with suppress(AssetError, GlowkitError), malformed_is_unreadable():
            glowing[own] = glows(material)
    mesh = scene.mesh if up == "y" else scene.mesh.transformed(Y_UP_TO_Z_UP.T)
    return Surface.frame(mesh, whole_scene, clear, glowing)


def _read_gltf(asset: AssetFile, limits: MeshLimits) -> Json:
    document = GltfDocument.read(asset.path)
    limits.enforce("triangles", summarise_gltf(document).triangle_count)
    limits.enforce("file_bytes", decoded_bytes(document))
    return read_tree(document, asset)


def _ply_textures(asset: AssetFile) -> list[TextureFile]:
    names = ply_texture_names(asset.path) if asset.suffix == ".ply" else []
    return [TextureFile.named(asset, name, asset.path, b"") for name in names]


def _tree_of(objects: Objects) -> Json:
    """A node for each object, and a plain material for each name."""
    names = list(dict.fromkeys(name for primitives in objects.values() for name in primitives))
    numbers = {name: number for number, name in enumerate(names)}
    tree: Json = {
        "asset": {"version": "2.0"},
        "scene": 0,
        "scenes": [{"nodes": list(range(len(objects)))}],
        "materials": [{"name": it, "pbrMetallicRoughness": dict(PLAIN_SURFACE)} for it in names],
    }
    for name, by_material in objects.items():
        primitives: list[Json] = [
            primitive | {"material": numbers[material], "mode": TRIANGLES, "targets": []}
            for material, primitive in by_material.items()
        ]
        node: Json = {"name": name, "mesh": append(tree, "meshes", {"primitives": primitives})}
        vertices = np.concatenate([each["attributes"]["POSITION"] for each in primitives])
        vertices = vertices[np.isfinite(vertices).all(axis=1)]
        if len(vertices) and np.abs(vertices).max() / FAR_OFFSET_RATIO > np.ptp(vertices, 0).max():
            node["translation"] = vertices.mean(axis=0).tolist()
            for primitive in primitives:
                primitive["attributes"]["POSITION"] -= node["translation"]
        append(tree, "nodes", node)
    return tree


def _convert_images(tree: Json, limits: MeshLimits, must_succeed: bool) -> None:
    """Encodes as PNG the textures that glTF does not allow, such as TGA and DDS."""
    for owner, slot in texture_slots(tree.get("materials", [])):
        with suppress(*[] if must_succeed else [LookupError, AssetError, GlowkitError]):
            image = tree["images"][tree["textures"][owner[slot]["index"]]["source"]]
            name, is_data = f"its texture {image.get('name', slot)}", slot == "normalTexture"
            if image["data"] is not None:
                image["data"] = as_gltf_image(image["data"], name, limits, is_data)
