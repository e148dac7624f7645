"""Read an STL's solids as glTF primitives."""

import re
from itertools import pairwise
from pathlib import Path

import numpy as np

from glowkit.assets.gltf.document import Objects
from glowkit.core.arrays import Floats
from glowkit.core.errors import AssetError
from glowkit.core.limits import MeshLimits
from glowkit.geometry.mesh import distinct_rows

_FIRST_FACET = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
_VERTEX = re.compile(rb"vertex\s+(\S+)\s+(\S+)\s+(\S+)", re.IGNORECASE)
_SOLID = re.compile(rb"^[ \t]*(end ?)?solid\b([^\n]*)", re.IGNORECASE | re.MULTILINE)


def stl_objects(path: Path, limits: MeshLimits, weld: bool) -> Objects:
    """With `weld`, corners in one place become one vertex. The format keeps them apart."""
    content = path.read_bytes()
    # Binary files may start with "solid" too. In text, this count is in the hundred millions.
    count = int.from_bytes(content[_FIRST_FACET - 4 : _FIRST_FACET], "little")
    if len(content) >= _FIRST_FACET + count * _FACET.itemsize:
        limits.enforce("triangles", count)
        facets = np.frombuffer(content, _FACET, count, _FIRST_FACET)
        solids = {"": facets["corners"].reshape(-1, 3).astype(float)}
    else:
        limits.enforce("triangles", content.lower().count(b"endfacet"))
        solids = _text_solids(content)
    objects: Objects = {}
    for name, corners in solids.items():
        if len(corners):
            first, indices = distinct_rows(*corners.T) if weld else [np.arange(len(corners))] * 2
            primitive = {"attributes": {"POSITION": corners[first]}, "indices": indices}
            objects[name or path.stem] = {"": primitive}
    return objects


def _text_solids(content: bytes) -> dict[str, Floats]:
    """The (corners, 3) positions of each named solid."""
    marks = list(_SOLID.finditer(content.removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"\n")))
    if not marks or not marks[-1][1]:
        raise AssetError("unreadable", "it is not STL, or is cut off")
    solids: dict[str, list[tuple[bytes, ...]]] = {}
    for start, end in pairwise(marks):
        corners = _VERTEX.findall(start.string, start.end(), end.start())
        solids.setdefault(start[2].strip().decode(errors="replace"), []).extend(corners)
    try:
        return {
            name: np.array(rows, float).reshape(-1, 3, 3).reshape(-1, 3)
            for name, rows in solids.items()
        }
    except ValueError as error:
        raise AssetError("unreadable", f"it has a damaged number or facet: {error}") from error
