"""An OBJ's geometry, as glTF primitives.

trimesh's reader is not used: it misplaces faces with relative indices, and fills concave polygons.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from glowkit.assets.gltf.document import Json
from glowkit.core.errors import AssetError
from glowkit.geometry.mesh import distinct_rows, triangulate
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
