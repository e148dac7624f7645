"""Read a PLY's geometry as a glTF primitive.

trimesh's reader is not used: it refuses binary files that mix triangles and quads, as Blender's
do, and fills concave polygons.
"""

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice, takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from glowkit.assets.gltf.document import Json, Objects, compacted
from glowkit.core.arrays import Integers
from glowkit.core.errors import AssetError
from glowkit.core.limits import MeshLimits
from glowkit.geometry.mesh import distinct_rows, triangulate
from glowkit.imaging.colour import srgb_to_linear

_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?ply\s(.*?)^end_header[ \t]*\r?\n", re.DOTALL | re.MULTILINE
)
_TYPE_NAMES = {
    "b": "char int8",
    "B": "uchar uint8",
    "h": "short int16",
    "H": "ushort uint16",
    "i": "int int32",
    "I": "uint uint32",
    "q": "int64",
    "f": "float float32",
    "d": "double float64",
}
_TYPES = {name: code for code, names in _TYPE_NAMES.items() for name in names.split()}
_UV_NAMES = [("s", "t"), ("u", "v"), ("texture_u", "texture_v")]
_COLOUR_NAMES = [("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue")]
_TEXTURE_COMMENT = b"comment texturefile"

# Each property's values, with a list's lengths under `_lengths(name)`.
Columns = dict[str, NDArray]


def ply_objects(path: Path, limits: MeshLimits) -> Objects:
    """One object, or none if the file holds only points."""
    ply = _Ply(path.read_bytes())
    limits.enforce("triangles", ply.face_count)
    try:
        primitive = ply.primitive() if ply.face_count > 0 else {}
    except (LookupError, OverflowError, ValueError, struct.error) as error:
        raise AssetError("unreadable", "it is cut off, or has a damaged number") from error
    return {path.stem: {"": primitive}} if len(primitive.get("indices", ())) else {}


def ply_texture_names(path: Path) -> list[bytes]:
    with path.open("rb") as file:
        header = takewhile(lambda line: not line.startswith(b"end_header"), file)
        named = [line for line in header if line.lower().startswith(_TEXTURE_COMMENT)]
    return [line[len(_TEXTURE_COMMENT) :].strip() for line in named]


@dataclass
class _Element:
    count: int
    # For each property, the type of its length if it is a list, and the type of its values.
    types: dict[str, tuple[str | None, str]] = field(default_factory=dict)


class _Ply:
    """The header is read at once, so that a file can be refused by its `face_count`."""

    def __init__(self, content: bytes) -> None:
        self._elements: dict[str, _Element] = {}
        if not (header := _HEADER.match(content)):
            raise AssetError("unreadable", "it is not PLY, or is cut off in its header")
        self._body = memoryview(content)[header.end() :]
        self._is_text = bool(re.search(rb"^format\s+ascii", header[1], re.MULTILINE))
        order = ">" if re.search(rb"^format\s+binary_big", header[1], re.MULTILINE) else "<"
        try:
            for line in header[1].splitlines():
                keyword, *words = line.decode("latin-1").split() or [""]
                if keyword == "element":
                    element = self._elements[words[0]] = _Element(int(words[1]))
                elif keyword == "property":
                    # Text is parsed to doubles, and then read as a binary file is.
                    *length, value = (
                        "=d" if self._is_text else order + _TYPES[name]
                        for name in words[words[0] == "list" : -1]
                    )
                    element.types[words[-1]] = (length[0] if length else None, value)
        except (LookupError, NameError, ValueError) as error:
            raise AssetError("unreadable", f"its header has the damaged line {line!r}") from error
        counts = {name: element.count for name, element in self._elements.items()}
        self._has_strips = not counts.get("face")
        # A strip holds at least one face.
        self.face_count = counts.get("tristrips" if self._has_strips else "face", 0)

    def primitive(self) -> Json:
        tables = dict(self._tables())
        # A last row of NaN stands for any vertex that a face names and the file lacks.
        vertices = {name: np.append(values, np.nan) for name, values in tables["vertex"].items()}
        positions = np.column_stack([vertices[axis] for axis in "xyz"])
        faces = tables["tristrips" if self._has_strips else "face"]
        corners, sizes = _index_lists(faces)
        if self._has_strips:
            faces, corners = {}, _strip_corners(corners, sizes)
            sizes = np.full(len(corners) // 3, 3)
        corners[(corners < 0) | (corners >= len(positions))] = len(positions) - 1

        by_corner = {"POSITION": positions[corners]}
        if (normals := _first_of(vertices, [("nx", "ny", "nz")])) is not None:
            by_corner["NORMAL"] = normals[corners]
        if "texcoord" in faces and len(faces["texcoord"]) == 2 * len(corners):
            by_corner["TEXCOORD_0"] = faces["texcoord"].reshape(-1, 2) * (1, -1) + (0, 1)
        elif (uv := _first_of(vertices, _UV_NAMES)) is not None:
            by_corner["TEXCOORD_0"] = uv[corners] * (1, -1) + (0, 1)
        for table, rows in ((faces, np.repeat(np.arange(len(sizes)), sizes)), (vertices, corners)):
            if (colours := _first_of(table, _COLOUR_NAMES)) is not None:
                white = next((top for top in (1, 255) if not (colours > top).any()), 65535)
                by_corner["COLOR_0"] = srgb_to_linear(colours / white)[rows]

        # Corners of one vertex stay one vertex, unless the faces give them other UVs or colours.
        differing = [it for key, it in by_corner.items() if key in ("TEXCOORD_0", "COLOR_0")]
        bits = (column for it in differing for column in it.astype(np.float32).view(np.uint32).T)
        first, numbers = distinct_rows(corners, *bits)
        indices = numbers[triangulate(by_corner["POSITION"], sizes)].ravel()
        attributes = {key: values[first] for key, values in by_corner.items()}
        return compacted({"attributes": attributes, "indices": indices})

    def _tables(self) -> Iterator[tuple[str, Columns]]:
        body, offset = self._body, 0
        lines = filter(bytes.strip, bytes(body).splitlines() if self._is_text else [])
        for name, element in self._elements.items():
            if self._is_text:
                columns = _text_rows([*islice(lines, element.count * bool(element.types))], element)
            else:
                columns, offset = _even_rows(body, offset, element) or _rows(body, offset, element)
            yield name, columns


def _lengths(name: str) -> str:
    return f"{name} lengths"


def _index_lists(table: Columns) -> tuple[Integers, Integers]:
    """The rows' vertex indices, one row after another, and the length of each row."""
    names = ("vertex_indices", "vertex_index", *table)
    name = next((name for name in names if _lengths(name) in table), "")
    return table[name].astype(np.int64), table[_lengths(name)].astype(np.int64)


def _strip_corners(indices: Integers, lengths: Integers) -> Integers:
    """The corners of the triangles in strips. A strip ends with its row, or at an index of -1."""
    indices = np.insert(indices, lengths.cumsum() - lengths, -1)
    places = np.arange(len(indices))
    since_start = places - np.maximum.accumulate(places * (indices < 0))
    last = places[since_start >= 3]
    # Every other triangle is listed backward.
    is_odd = since_start[last] % 2
    return indices[np.column_stack([last - 1 - is_odd, last - 2 + is_odd, last])].ravel()


def _first_of(table: Columns, choices: Sequence[tuple[str, ...]]) -> NDArray | None:
    names = next((names for names in choices if table.keys() >= set(names)), None)
    return np.column_stack([table[name] for name in names]).astype(float) if names else None


def _text_rows(lines: list[bytes], element: _Element) -> Columns:
    """Each line is a row. Exporters add numbers to it that the header does not declare."""
    body = memoryview(np.array(b" ".join(lines).split(), float).tobytes())
    if (even := _even_rows(body, 0, element)) and even[1] == len(body):
        return even[0]
    return _rows(body, 0, element, [0, *accumulate(8 * len(line.split()) for line in lines)])[0]


def _even_rows(body: memoryview, offset: int, element: _Element) -> tuple[Columns, int] | None:
    """Reads all rows at once. None unless every list is as long as it is in the first row."""
    first = _rows(body, offset, _Element(min(element.count, 1), element.types))[0]
    layout: list[tuple] = []
    for name, (length_type, value_type) in element.types.items():
        if length_type:
            layout.append((_lengths(name), length_type))
        layout.append((name, value_type, (len(first[name]),)))
    end = offset + element.count * np.dtype(layout).itemsize
    if end > len(body) or end == offset:
        return None
    rows = np.frombuffer(body[offset:end], layout)
    lists = (_lengths(name) for name, types in element.types.items() if types[0])
    if any((rows[name] != first[name]).any() for name in lists):
        return None
    return {name: rows[name].ravel() for name, *_ in layout}, end


def _rows(
    body: memoryview, offset: int, element: _Element, starts: Sequence[int] = ()
) -> tuple[Columns, int]:
    """Reads row by row. Without `starts`, each row begins where the one before it ends."""
    columns: dict[str, list] = {key: [] for it in element.types for key in (it, _lengths(it))}
    for row in range(element.count if element.types else 0):
        offset = starts[row] if starts else offset
        for name, (length_type, value_type) in element.types.items():
            length = 1
            if length_type:
                length = int(struct.unpack_from(length_type, body, offset)[0])
                offset += struct.calcsize(length_type)
            values = f"{value_type[0]}{length}{value_type[1]}"
            columns[name] += struct.unpack_from(values, body, offset)
            columns[_lengths(name)].append(length)
            offset += struct.calcsize(values)
        if starts and offset > starts[row + 1]:
            raise ValueError("a line is too short")
    return {name: np.array(values) for name, values in columns.items()}, offset
