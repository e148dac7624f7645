"""An STL's triangles, by solid."""

import re
from itertools import pairwise

import numpy as np

from glowkit.core.arrays import Floats
from glowkit.core.errors import AssetError

_FIRST_FACET = 84
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
_VERTEX = re.compile(rb"vertex\s+(\S+)\s+(\S+)\s+(\S+)", re.IGNORECASE)
_SOLID = re.compile(rb"^[ \t]*(end ?)?solid\b([^\n]*)", re.IGNORECASE | re.MULTILINE)


def stl_triangle_count(content: bytes) -> int:
    count = _binary_count(content)
    return content.lower().count(b"endfacet") if count is None else count


def stl_solids(content: bytes) -> dict[str, Floats]:
    """(corners, 3) for each name. A binary file has one solid, with no name."""
    if (count := _binary_count(content)) is not None:
        facets = np.frombuffer(content, _FACET, count, _FIRST_FACET)
        return {"": facets["corners"].reshape(-1, 3).astype(float)}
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


def _binary_count(content: bytes) -> int | None:
    """Binary files may start with "solid" too. In text, this count is in the hundred millions."""
    count = int.from_bytes(content[_FIRST_FACET - 4 : _FIRST_FACET], "little")
    return count if len(content) >= _FIRST_FACET + count * _FACET.itemsize else None
