"""The materials of an OBJ's MTL files, and which of them a name in the OBJ means."""

import os
import re
import unicodedata
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
from PIL import Image

from glowkit.assets.asset_file import GLTF_SUFFIXES, AssetFile
from glowkit.assets.gltf.document import GltfDocument, Json, append, find_uri
from glowkit.assets.gltf.editing import PLAIN_SURFACE
from glowkit.assets.gltf.sampler import Texture
from glowkit.assets.obj import (
    NO_BREAK_SPACE,
    TEXTURE_STATEMENT,
    chosen_channel,
    find_libraries,
    library_names,
    material_name,
    read_text,
)
from glowkit.core.errors import AssetError
from glowkit.imaging.colour import srgb_to_linear
from glowkit.imaging.pictures import as_gltf_image, encode_png_levels, resized

_NEW_MATERIAL = re.compile(rb"^[ \t]*newmtl\b(.*)$", re.MULTILINE | re.IGNORECASE)
_ODD_SPACE_AFTER_KEYWORD = re.compile(rb"^([ \t]*\w+)" + NO_BREAK_SPACE, re.MULTILINE)
_NUMBER = re.compile(rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
# What exporters write for faces that have no material.
_NO_MATERIAL = {"", "none", "(null)", "default"}


@dataclass(frozen=True)
class Definition:
    library: Path
    text: bytes

    def numbers(self, keyword: bytes, default: float) -> list[float]:
        """The three of a statement such as `Kd`, where one may stand for all."""
        statement = rb"^[ \t]*%b[ \t]+(?:-halo)?([^#\n]*)" % keyword
        line = re.search(statement, self.text, re.MULTILINE | re.IGNORECASE)
        if not line or not (words := line[1].replace(NO_BREAK_SPACE, b" ").split()):
            return [default] * 3
        # A comma that ends a word separates it; one within is a locale's decimal mark.
        words = [word.rstrip(b",").replace(b",", b".") for word in words[:3]]
        if len(words) == 2 or not all(map(_NUMBER.fullmatch, words)):
            shown = line[0].strip().decode(errors="replace")
            raise AssetError(
                "unreadable", f"'{shown}' in {self.library.name} must give one number or three"
            )
        return (list(map(float, words)) * 3)[:3]


def find_definitions(names: list[str], libraries: list[Path]) -> list[Definition | None]:
    """One for each name that the OBJ uses, or None where that stands for no material."""
    defined = {}
    for library in libraries:
        content = _ODD_SPACE_AFTER_KEYWORD.sub(rb"\1 ", read_text(library))
        _, *pieces = _NEW_MATERIAL.split(content)
        for name, text in zip(pieces[::2], pieces[1::2], strict=True):
            defined[material_name(name)] = Definition(library, text)

    def find(name: str) -> Definition | None:
        alike = [each for each in defined if _loosely(each) == _loosely(name)]
        if name in defined or len(alike) == 1:
            return defined.get(name) or defined[alike[0]]
        is_unnamed = name.lower() in _NO_MATERIAL
        # The only material is meant, if the OBJ has no use for another.
        if len(defined) == 1 and (not name or len(names) == 1):
            return next(iter(defined.values()))
        if is_unnamed and (len(names) > 1 or not defined):
            return None
        files = " or ".join(each.name for each in libraries)
        if is_unnamed:
            raise AssetError("unreadable", f"it uses none of the materials of {files}")
        raise AssetError("unreadable", f"its material '{name}' has no newmtl line in {files}")

    return [find(name) for name in names]


def names_a_material(names: list[str]) -> bool:
    return any(name.lower() not in _NO_MATERIAL for name in names)


def _loosely(name: str) -> str:
    """Exporters quote a name, or replace its spaces, in one file and not in the other."""
    return unicodedata.normalize("NFC", name).strip('"').casefold().replace(" ", "_")


# Artists overdrive a colour a little. Beyond this, it was written from 0 to 255.
_BRIGHTEST_KD = 10
_PLY_TEXTURE = b"comment texturefile"


def add_side_materials(tree: Json, asset: AssetFile) -> None:
    """To the bare, named materials of a tree that was read from an OBJ, PLY or STL."""
    for material in tree["materials"]:
        material["pbrMetallicRoughness"] = dict(PLAIN_SURFACE)
    textures = _Textures(tree, asset)
    if asset.suffix == ".obj":
        _add_libraries(tree, asset, textures)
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
        found += [_find_texture(asset, name, path) for name in _ply_textures(asset)]
    elif asset.suffix == ".obj":
        for library in find_libraries(asset, read_text(path)):
            statements = TEXTURE_STATEMENT.finditer(read_text(library))
            found += [_find_texture(asset, each["path"], library) for each in statements]
    return list(filter(None, found))


def _ply_textures(asset: AssetFile) -> list[bytes]:
    with asset.path.open("rb") as file:
        header = list(takewhile(lambda line: not line.startswith(b"end_header"), file))
    return [it[len(_PLY_TEXTURE) :].strip() for it in header if it.lower().startswith(_PLY_TEXTURE)]


def _find_texture(asset: AssetFile, reference: bytes, beside: Path) -> Path | None:
    """A "#" may be part of the name, or may start a comment."""
    readings = (reference, re.sub(rb"[ \t]+#.*", b"", reference))
    return next(filter(None, (asset.find(_as_path(each), beside) for each in readings)), None)


def _as_path(reference: bytes) -> str:
    return os.fsdecode(reference).strip('"')


class _Textures:
    def __init__(self, tree: Json, asset: AssetFile) -> None:
        self._tree, self._asset = tree, asset
        self._indices: dict[Path, int] = {}
        self._with_alpha: dict[tuple[int | None, int, int | None], tuple[int, str]] = {}

    def use(self, reference: bytes, beside: Path, options: bytes = b"") -> Json:
        name = _as_path(reference)
        if not (path := _find_texture(self._asset, reference, beside)):
            raise AssetError("unreadable", f"its texture {name} is not in its folder or below it")
        if path not in self._indices:
            self._indices[path] = self._add(path.stem, as_gltf_image(path.read_bytes(), f"{path}"))
        use: Json = {"index": self._indices[path]}
        scale, (right, up) = _option(options, b"-s", 1), _option(options, b"-o", 0)
        if scale != [1, 1] or right or up:
            # An OBJ's v runs upward.
            transform = {"scale": scale, "offset": [right, 1 - scale[1] - up]}
            use["extensions"] = {"KHR_texture_transform": transform}
        return use

    def with_alpha(self, colour: Json | None, alpha: Json, channel: int | None) -> tuple[Json, str]:
        """glTF keeps alpha in the colour's texture. Returns that, and the alpha mode it needs."""
        if colour and colour.get("extensions") != alpha.get("extensions"):
            raise AssetError("unreadable", "its map_d must have the same -s and -o as its map_Kd")
        key = colour["index"] if colour else None, alpha["index"], channel
        if key not in self._with_alpha:
            self._with_alpha[key] = self._merged(*key)
        index, mode = self._with_alpha[key]
        return alpha | {"index": index}, mode

    def _merged(self, colour: int | None, alpha: int, channel: int | None) -> tuple[int, str]:
        mask = Texture.read(self._tree, alpha, None).texels
        if channel is None and (colour == alpha or mask[..., 3].min() < 255):
            channel = 3
        levels = (
            np.asarray(Image.fromarray(mask).convert("L"))
            if channel is None
            else mask[..., channel]
        )
        mode = "BLEND" if ((levels > 0) & (levels < 255)).any() else "MASK"
        if colour == alpha and channel == 3:
            return alpha, mode
        texels = (
            np.full_like(mask, 255)
            if colour is None
            else Texture.read(self._tree, colour, None).texels
        )
        size = max(texels.shape[1], mask.shape[1]), max(len(texels), len(mask))
        merged = np.dstack([resized(texels, size)[..., :3], resized(levels, size)])
        return self._add("base_color", encode_png_levels(merged)), mode

    def _add(self, name: str, data: bytes) -> int:
        source = append(self._tree, "images", {"name": name, "data": data})
        return append(self._tree, "textures", {"source": source})


def _add_libraries(tree: Json, asset: AssetFile, textures: _Textures) -> None:
    geometry, names = read_text(asset.path), [material["name"] for material in tree["materials"]]
    if libraries := find_libraries(asset, geometry):
        for material, found in zip(
            tree["materials"], find_definitions(names, libraries), strict=True
        ):
            if found:
                _define(material, found, textures)
        return
    has_colours = "COLOR_0" in tree["meshes"][0]["primitives"][0]["attributes"]
    if named := library_names(geometry):
        # Scans have vertex colours of plain grey beside their textures.
        if names_a_material(names) or not has_colours:
            raise AssetError(
                "unreadable", f"its .mtl file is not in its folder or below it: {named[0]}"
            )
    elif names_a_material(names) and not has_colours:
        raise AssetError(
            "unreadable", "it names materials, but has no mtllib line and no .mtl file"
        )


def _define(material: Json, found: Definition, textures: _Textures) -> None:
    maps = {each["slot"].lower(): each for each in TEXTURE_STATEMENT.finditer(found.text)}

    def texture(slot: bytes) -> Json:
        return textures.use(maps[slot]["path"], found.library, maps[slot]["options"])

    def numbers(keyword: bytes, default: float) -> list[float]:
        given = np.array(found.numbers(keyword, default))
        if keyword == b"Kd" and given.max() > _BRIGHTEST_KD:
            given = srgb_to_linear(given / 255)
        return given.clip(0, 1).tolist()

    surface = material["pbrMetallicRoughness"]
    # Some exporters write "Tr 1" for an opaque material.
    alpha = numbers(b"d", 1 - numbers(b"Tr", 0)[0] or 1)[0]
    # As in Blender, a map takes the place of its constant.
    surface["baseColorFactor"] = [*([1, 1, 1] if b"map_kd" in maps else numbers(b"Kd", 1)), alpha]
    material["emissiveFactor"] = [1, 1, 1] if b"map_ke" in maps else numbers(b"Ke", 0)
    if b"map_kd" in maps:
        surface["baseColorTexture"] = texture(b"map_kd")
    if b"map_ke" in maps:
        material["emissiveTexture"] = texture(b"map_ke")
    if b"norm" in maps:
        material["normalTexture"] = texture(b"norm")
    if b"map_d" in maps:
        surface["baseColorTexture"], material["alphaMode"] = textures.with_alpha(
            surface.get("baseColorTexture"), texture(b"map_d"), chosen_channel(maps[b"map_d"])
        )
        # Exporters write "d 0" beside a map that is to take its place.
        surface["baseColorFactor"][3] = alpha or 1
    if 0 < alpha < 1:
        material["alphaMode"] = "BLEND"


def _option(options: bytes, flag: bytes, default: float) -> list[float]:
    """Its u and v."""
    found = re.search(flag + rb"((?:[ \t]+-?[.\d][-+.\de]*)+)", options)
    return [*map(float, found[1].split() if found else []), default, default][:2]
