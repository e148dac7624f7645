"""An OBJ's geometry, as glTF primitives.

trimesh's reader is not used: it misplaces faces with relative indices, and fills concave polygons.
"""

import codecs
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glowkit.assets.asset_file import AssetFile, Staging
from glowkit.assets.gltf.document import Json
from glowkit.core.errors import AssetError
from glowkit.geometry.mesh import distinct_rows, triangulate
from glowkit.geometry.normalisation import OUT_OF_REACH
from glowkit.imaging.colour import srgb_to_linear

NO_BREAK_SPACE = "\xa0".encode()
# Only outside `usemtl` lines, since 3ds Max calls its materials "Material #25".
_COMMENT = re.compile(rb"(usemtl\b.*)|#.*")
_COMMENT_AFTER_NAME = re.compile(rb" #(?!\d).*")
_WINDOWS_NAN = re.compile(rb"1\.#(?:IND|INF|QNAN)\d*")
# In the order of a corner's indices.
_WIDTHS = {b"v": 3, b"vt": 2, b"vn": 3}


@dataclass
class _Polygons:
    corners: list[bytes] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    # How many of each kind of row came before each polygon: negative indices count back from there.
    row_counts: list[tuple[int, ...]] = field(default_factory=list)


def obj_objects(text: bytes) -> dict[str, dict[str, Json]]:
    """For each object or group, the primitive of each of its materials, by name."""
    rows: dict[bytes, list[list[bytes]]] = {keyword: [] for keyword in _WIDTHS}
    groups: dict[tuple[str, str], _Polygons] = defaultdict(_Polygons)
    colours: list[list[bytes]] = []
    name = material = ""
    # Comments go before lines are joined, since one may end in a Windows path.
    text = _COMMENT.sub(rb"\1", _WINDOWS_NAN.sub(b"nan", text.replace(NO_BREAK_SPACE, b" ")))
    for line in text.replace(b"\\\n", b" ").splitlines():
        keyword, *words = line.split() or [b""]
        if keyword in rows:
            # A UV may have one number, and a vertex may have a colour after its three.
            rows[keyword].append([*words, b"0"][: _WIDTHS[keyword]])
            if keyword == b"v" and len(words) >= 6:
                colours.append(words[3:6])
        elif keyword == b"f" and len(words) >= 3:
            polygons = groups[name, material]
            polygons.corners += words
            polygons.sizes.append(len(words))
            polygons.row_counts.append(tuple(map(len, rows.values())))
        elif keyword in (b"o", b"g"):
            name = b" ".join(words).decode(errors="replace")
        elif keyword == b"usemtl":
            material = material_name(b" ".join(words))

    objects: dict[str, dict[str, Json]] = defaultdict(dict)
    try:
        tables = [np.array(rows[key], float).reshape(-1, width) for key, width in _WIDTHS.items()]
        tints = _linear_colours(colours) if len(colours) == len(tables[0]) else None
        for (name, material), polygons in groups.items():
            objects[name][material] = _primitive(polygons, tables, tints)
    except (ValueError, OverflowError) as error:
        raise AssetError("unreadable", f"it has a damaged number or line: {error}") from error
    return objects


def material_name(text: bytes) -> str:
    """From what follows `usemtl` or `newmtl`. Names that are not UTF-8 stay distinct."""
    name = b" ".join(text.replace(NO_BREAK_SPACE, b" ").split())
    return _COMMENT_AFTER_NAME.sub(b"", name).decode(errors="backslashreplace")


def _linear_colours(rows: list[list[bytes]]) -> NDArray:
    """Some programs write them from 0 to 255."""
    colours = np.array(rows, float).reshape(-1, 3)
    return srgb_to_linear(colours / 255 if colours.max(initial=0) > 1.5 else colours)


def _primitive(polygons: _Polygons, tables: list[NDArray], colours: NDArray | None) -> Json:
    fields = (each or 0 for corner in polygons.corners for each in (corner + b"//").split(b"/")[:3])
    indices = np.fromiter(map(int, fields), np.int64).reshape(-1, 3)
    row_counts = np.repeat(polygons.row_counts, polygons.sizes, axis=0)
    indices = np.where(indices < 0, indices + row_counts, indices - 1)
    known = ((indices >= 0) & (indices < [len(table) for table in tables])).all(axis=0)
    if not known[0]:
        raise AssetError("unreadable", "a face names a vertex that does not exist")

    first, vertices = distinct_rows(*indices.T[known])
    names = ("POSITION", "TEXCOORD_0", "NORMAL")
    attributes = {names[kind]: tables[kind][indices[first, kind]] for kind in np.flatnonzero(known)}
    if known[1]:
        attributes["TEXCOORD_0"] = attributes["TEXCOORD_0"] * (1, -1) + (0, 1)
    if colours is not None:
        attributes["COLOR_0"] = colours[indices[first, 0]]
    corners = triangulate(tables[0][indices[:, 0]], np.array(polygons.sizes))
    return {"attributes": attributes, "indices": vertices[corners].ravel()}


_LIBRARY = re.compile(rb"^[ \t]*mtllib[ \t]+(.*?)[ \t]*$", re.MULTILINE)
_NON_FINITE_VERTEX = re.compile(rb"\nv[ \t][^\n#nNiI]*(?i:nan|#?in[fd]|#qnan).*")
TEXTURE_STATEMENT = re.compile(
    rb"^[ \t]*(?P<slot>map_\w+|bump|norm|disp|refl)"
    # Options such as "-bm 0.5", "-s 1 1 1" and "-clamp on" come before the path.
    rb"(?P<options>(?:[ \t]+-\w+(?:[ \t]+(?:[-+.\d][-+.\de]*|on|off|sphere|[rgbmlz])(?=[ \t]))+)*)"
    rb"[ \t]+(?P<path>.*?)[ \t]*$",
    re.MULTILINE | re.IGNORECASE,
)
_CHANNEL = re.compile(rb"-imfchan[ \t]+([rgbm])")
# Blender knows each slot by one spelling.
_SLOTS = {b"norm": b"bump"} | {
    slot.lower(): slot for slot in b"map_Kd map_Ks map_Ke map_Ns map_Pr map_Pm map_Ps".split()
}


def stage_obj(staging: Staging) -> tuple[Path, dict[Path, int]]:
    """Returns the file to import, and the RGBA channel of each texture that is to give only one."""
    geometry = read_obj(staging.asset.path)
    libraries = find_libraries(staging.asset, geometry)
    staging.side_files += libraries or [None]
    channels = {}
    materials = []
    for library in libraries:

        def relink(statement: re.Match[bytes], library: Path = library) -> bytes:
            link = staging.link(os.fsdecode(statement["path"]).strip('"'), beside=library)
            if (channel := chosen_channel(statement)) is not None:
                channels[link] = channel
            slot = statement["slot"].lower()
            path = os.fsencode(link.relative_to(staging.folder))
            return _SLOTS.get(slot, slot) + statement["options"] + b" " + path

        materials.append(TEXTURE_STATEMENT.sub(relink, read_text(library)))
    (staging.folder / "asset.mtl").write_bytes(b"\n".join(materials))
    geometry = _NON_FINITE_VERTEX.sub(b"\nv" + b" %g" % OUT_OF_REACH * 3, b"\n" + geometry)
    staged = staging.folder / "asset.obj"
    staged.write_bytes(b"mtllib asset.mtl" + _LIBRARY.sub(b"", geometry))
    return staged, channels


def chosen_channel(statement: re.Match[bytes]) -> int | None:
    """Of RGBA, if a texture statement asks for only one."""
    channel = _CHANNEL.search(statement["options"])
    return b"rgbm".index(channel[1]) if channel else None


def read_obj(path: Path) -> bytes:
    """With plain line ends, and checked for a cut."""
    geometry = read_text(path)
    _check_ending(geometry)
    return geometry


def read_text(path: Path) -> bytes:
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = text.decode("utf-16", "replace").encode()
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _check_ending(geometry: bytes) -> None:
    """An OBJ does not state its length, so an unfinished last line is the only sign of a cut."""
    keyword, *corners = geometry[geometry.rfind(b"\n") + 1 :].split() or [b""]
    if keyword == b"f":
        shapes = {(corner.count(b"/"), corner.endswith(b"/")) for corner in corners}
        is_cut = len(corners) < 3 or len(shapes) > 1
    else:
        # Faces follow the vertices that they use.
        is_cut = keyword in (b"v", b"vt", b"vn")
    if is_cut:
        raise AssetError("unreadable", "the OBJ is cut off in the middle of a mesh")


def library_names(geometry: bytes) -> list[str]:
    return [os.fsdecode(line) for line in _LIBRARY.findall(geometry)]


def find_libraries(asset: AssetFile, geometry: bytes) -> list[Path]:
    found: list[Path | None] = []
    for line in library_names(geometry):
        # By the format a space separates libraries, but it is far more often part of one name.
        whole = asset.find(line.strip('"'))
        found += [whole] if whole else map(asset.find, line.split())
    if not any(found):
        # Renaming the pair leaves the old name inside the OBJ.
        found = [asset.find(asset.path.with_suffix(".mtl").name)]
    return list(dict.fromkeys(filter(None, found)))
