"""The materials that an OBJ or PLY keeps in other files, as glTF's."""

import os
import re
from itertools import takewhile
from pathlib import Path

import numpy as np

from glowkit.errors import AssetError
from glowkit.formats.asset_file import GLTF_SUFFIXES, AssetFile
from glowkit.formats.gltf_document import GltfDocument, Json, find_uri
from glowkit.formats.gltf_materials import PLAIN_SURFACE
from glowkit.formats.gltf_tree import append
from glowkit.formats.obj_staging import TEXTURE_STATEMENT, find_libraries, read_text
from glowkit.formats.pictures import as_gltf_image

_NEW_MATERIAL = re.compile(rb"^[ \t]*newmtl\b(.*)$", re.MULTILINE)
_PLY_TEXTURE = b"comment texturefile"


def add_side_materials(tree: Json, asset: AssetFile) -> None:
    """To the bare, named materials of a tree that was read from an OBJ, PLY or STL."""
    for material in tree["materials"]:
        material["pbrMetallicRoughness"] = dict(PLAIN_SURFACE)
    textures = _Textures(tree, asset)
    if asset.suffix == ".obj":
        geometry = read_text(asset.path)
        libraries = find_libraries(asset, geometry)
        if not libraries and b"\nusemtl" in geometry and b"mtllib" in geometry:
            raise AssetError("unreadable", "its .mtl file is not in its folder or below it")
        for library in libraries:
            _add_library(tree["materials"], library, textures)
    elif asset.suffix == ".ply":
        names = _ply_textures(asset)
        if len(names) > 1:
            raise AssetError("unsupported_format", "a PLY may have one texture: convert it to GLB")
        if names:
            use = textures.use(names[0], asset.path)
            tree["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"] = use


def texture_files(path: Path) -> list[Path]:
    """Those that a mesh file names, so that no output takes their place."""
    asset = AssetFile(path, path.parent)
    found: list[Path | None] = []
    if asset.suffix in GLTF_SUFFIXES:
        found += [find_uri(asset, uri) for uri in GltfDocument.read(path).side_file_uris()]
    elif asset.suffix == ".ply":
        found += [asset.find(_as_path(name)) for name in _ply_textures(asset)]
    elif asset.suffix == ".obj":
        for library in find_libraries(asset, read_text(path)):
            statements = TEXTURE_STATEMENT.finditer(read_text(library))
            found += [asset.find(_as_path(each["path"]), library) for each in statements]
    return list(filter(None, found))


def _ply_textures(asset: AssetFile) -> list[bytes]:
    with asset.path.open("rb") as file:
        header = list(takewhile(lambda line: not line.startswith(b"end_header"), file))
    return [it[len(_PLY_TEXTURE) :].strip() for it in header if it.lower().startswith(_PLY_TEXTURE)]


def _as_path(reference: bytes) -> str:
    return os.fsdecode(reference).strip('"')


class _Textures:
    def __init__(self, tree: Json, asset: AssetFile) -> None:
        self._tree, self._asset = tree, asset
        self._indices: dict[Path, int] = {}

    def use(self, reference: bytes, beside: Path, options: bytes = b"") -> Json:
        name = _as_path(reference)
        if not (path := self._asset.find(name, beside)):
            raise AssetError("unreadable", f"its texture {name} is not in its folder or below it")
        if path not in self._indices:
            image = {"name": path.stem, "data": as_gltf_image(path.read_bytes(), f"{path}")}
            source = append(self._tree, "images", image)
            self._indices[path] = append(self._tree, "textures", {"source": source})
        use: Json = {"index": self._indices[path]}
        scale, (right, up) = _option(options, b"-s", 1), _option(options, b"-o", 0)
        if scale != [1, 1] or right or up:
            # An OBJ's v runs upward.
            transform = {"scale": scale, "offset": [right, 1 - scale[1] - up]}
            use["extensions"] = {"KHR_texture_transform": transform}
        return use


def _add_library(materials: list[Json], library: Path, textures: _Textures) -> None:
    _, *pieces = _NEW_MATERIAL.split(read_text(library))
    names = (b" ".join(name.split()).decode(errors="replace") for name in pieces[::2])
    definitions = dict(zip(names, pieces[1::2], strict=True))
    if len(definitions) == 1:
        # Faces that name no material are meant to have the only one.
        definitions[""] = pieces[1]
    for material in materials:
        if text := definitions.get(material["name"]):
            _define(material, text, library, textures)


def _define(material: Json, text: bytes, library: Path, textures: _Textures) -> None:
    maps = {each["slot"].lower(): each for each in TEXTURE_STATEMENT.finditer(text)}

    def texture(slot: bytes) -> Json:
        return textures.use(maps[slot]["path"], library, maps[slot]["options"])

    def numbers(keyword: bytes, default: float) -> list[float]:
        line = re.search(rb"^[ \t]*%b((?:[ \t]+[-+.\d][-+.\deE]*)+)" % keyword, text, re.MULTILINE)
        given = np.array(line[1].split() if line else [default], float)
        return np.resize(given.clip(0, 1), 3).tolist()

    # Some exporters write "Tr 1" for an opaque material.
    surface, alpha = (
        material["pbrMetallicRoughness"],
        numbers(b"d", 1 - numbers(b"Tr", 0)[0] or 1)[0],
    )
    # As in Blender, a map takes the place of its constant.
    surface["baseColorFactor"] = [*([1, 1, 1] if b"map_kd" in maps else numbers(b"Kd", 1)), alpha]
    material["emissiveFactor"] = [1, 1, 1] if b"map_ke" in maps else numbers(b"Ke", 0)
    if b"map_kd" in maps:
        surface["baseColorTexture"] = texture(b"map_kd")
    if b"map_ke" in maps:
        material["emissiveTexture"] = texture(b"map_ke")
    if b"norm" in maps:
        material["normalTexture"] = texture(b"norm")
    if 0 < alpha < 1:
        material["alphaMode"] = "BLEND"
    elif b"map_d" in maps:
        material["alphaMode"] = "MASK"


def _option(options: bytes, flag: bytes, default: float) -> list[float]:
    """Its u and v."""
    found = re.search(flag + rb"((?:[ \t]+-?[.\d][-+.\de]*)+)", options)
    return [*map(float, found[1].split() if found else []), default, default][:2]
