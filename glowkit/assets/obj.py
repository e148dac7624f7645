"""Read an OBJ's geometry as glTF primitives.

trimesh's reader is not used: it misplaces faces with relative indices, and fills concave polygons.
"""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from glowkit.assets.gltf.document import SOURCE_VERTEX, Json, Objects
from glowkit.core.arrays import Flags, Floats, Integers
from glowkit.core.errors import AssetError
from glowkit.core.limits import MeshLimits
from glowkit.geometry.mesh import distinct_rows, triangulate
from glowkit.imaging.colour import srgb_to_linear

NO_BREAK_SPACE = "\xa0".encode()
NUMBER = re.compile(rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_COMMENT = re.compile(rb"#.*")
_COMMENT_AFTER_NAME = re.compile(rb" #(?!\d).*")
_WINDOWS_NAN = re.compile(rb"1\.#(?:IND|INF|QNAN)\d*")
# The tables that a face's corner indexes, in the order of its indices.
_WIDTHS = {"v": 3, "vt": 2, "vn": 3}
# These statements apply to every face that follows them.
_STATES = ("o", "g", "usemtl", "s")
# Text is parsed in blocks, because split words take several times its memory.
_BLOCK_BYTES = 2**22


def read_text(path: Path) -> bytes:
    """The text of an OBJ or MTL file, with Unix line ends and no byte order mark."""
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = text.decode("utf-16", "replace").encode()
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def material_name(text: bytes) -> str:
    """The name in what follows `usemtl` or `newmtl`. Names that are not UTF-8 stay distinct."""
    name = b" ".join(text.replace(NO_BREAK_SPACE, b" ").split())
    return _COMMENT_AFTER_NAME.sub(b"", name).decode(errors="backslashreplace")


def obj_objects(path: Path, limits: MeshLimits, for_rendering: bool) -> Objects:
    """Each object or group, with a primitive for each of its materials.

    With `for_rendering`, groups stay in their object, a face that repeats another is left out,
    and a flat polygon's triangles share its normal.
    """
    statements = _Statements(_uncommented(read_text(path), limits))
    if len(statements.tables[0]) == 1:
        raise AssetError("unreadable", "it has no triangles: it is empty, or is not OBJ")
    faces = _Faces(statements)
    if not len(faces.sizes):
        return {}
    object_names, objects = statements.in_force("o", *([] if for_rendering else ["g"]))
    material_names, materials = statements.in_force("usemtl")
    kept = np.flatnonzero(faces.are_first_copies() if for_rendering else faces.sizes)
    first, groups = distinct_rows(objects[kept], materials[kept])
    members = np.split(kept[np.argsort(groups, kind="stable")], np.bincount(groups).cumsum()[:-1])

    found: Objects = defaultdict(dict)
    for group in np.argsort(first):
        own = members[group]
        primitive = faces.primitive(own, for_rendering)
        found[object_names[objects[own[0]]]][material_names[materials[own[0]]]] = primitive
    return found


def _uncommented(text: bytes, limits: MeshLimits) -> bytes:
    """The text without comments or continued lines. Raises if it is cut off or too large."""
    _check_ending(text)
    limits.enforce("triangles", text.count(b"\nf "))
    text = text.replace(NO_BREAK_SPACE, b" ")
    if b".#" in text:
        text = _WINDOWS_NAN.sub(b"nan", text)

    def kept(comment: re.Match[bytes]) -> bytes:
        # 3ds Max calls its materials "Material #25".
        line_start = text.rfind(b"\n", 0, comment.start()) + 1
        return comment[0] if b"usemtl" in text[line_start : comment.start()] else b""

    # Comments go before lines are joined, since a comment may end in a Windows path.
    return _COMMENT.sub(kept, text).replace(b"\\\n", b" ")


def _check_ending(text: bytes) -> None:
    """An OBJ does not state its length, so an unfinished last line is the only sign of a cut."""
    keyword, *corners = text[text.rfind(b"\n") + 1 :].split() or [b""]
    if keyword == b"f":
        shapes = {(corner.count(b"/"), corner.endswith(b"/")) for corner in corners}
        is_cut = len(corners) < 3 or len(shapes) > 1
    else:
        # Faces follow the vertices that they use.
        is_cut = keyword in (b"v", b"vt", b"vn")
    if is_cut:
        raise AssetError("unreadable", "the OBJ is cut off in the middle of a mesh")


class _Statements:
    """An OBJ's lines, parsed to arrays.

    `tables` holds the positions, UVs and normals. Each ends with a row of NaN, which stands for
    any row that a face names and the file lacks. `corners` is (corners, 3) indices into them.
    """

    def __init__(self, text: bytes) -> None:
        parts: dict[str, list[NDArray]] = defaultdict(list)
        self._states: list[tuple[int, str, str]] = []
        for first_line, lines in _split_lines(text):
            for name, values in self._parse(first_line, lines):
                parts[name].append(values)
        parsed = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
        pa.default_memory_pool().release_unused()

        self._face_lines, self.sizes = parsed["f lines"], parsed["sizes"]
        self.tables = [np.vstack([parsed[key], [np.nan] * it]) for key, it in _WIDTHS.items()]
        self.corners = parsed["f"]
        for key, indices in zip(_WIDTHS, self.corners.T, strict=True):
            count = len(parsed[key])
            # A negative index counts back from the face's own line.
            before = np.searchsorted(parsed[f"{key} lines"], self._face_lines).repeat(self.sizes)
            indices += np.where(indices < 0, before, -1)
            indices[(indices < 0) | (indices >= count)] = count

        self.colours = None
        # Colours that are all black are an exporter's filler.
        if len(colours := parsed["colours"]) == len(parsed["v"]) and colours.any():
            # Some programs write colours from 0 to 255.
            colours = colours / 255 if (colours > 1.5).any() else colours
            self.colours = srgb_to_linear(np.vstack([colours, [1, 1, 1]]))

    def in_force(self, *keywords: str) -> tuple[list[str], Integers]:
        """The distinct values of these statements, and the index of the one that each face has."""
        numbers = {"": 0}
        states = [(line, value) for line, keyword, value in self._states if keyword in keywords]
        indices = np.array([0, *(numbers.setdefault(value, len(numbers)) for _, value in states)])
        lines = np.array([line for line, _ in states], int)
        return list(numbers), indices[np.searchsorted(lines, self._face_lines)]

    def _parse(self, first_line: int, lines: pa.ListArray) -> Iterator[tuple[str, NDArray]]:
        keywords, lengths = pc.list_element(lines, 0), lines.value_lengths().to_numpy()

        def rows_of(*names: str, least_words: int = 0) -> Integers:
            is_named = pc.is_in(keywords, pa.array(names)).to_numpy(zero_copy_only=False)
            return np.flatnonzero(is_named & (lengths > least_words))

        for key, width in _WIDTHS.items():
            yield f"{key} lines", first_line + (rows := rows_of(key))
            yield key, _numbers(lines.take(rows), range(1, 1 + width), pa.float64())
        coloured = lines.take(rows_of("v", least_words=6))
        yield "colours", _numbers(coloured, range(4, 7), pa.float64())

        yield "f lines", first_line + (rows := rows_of("f", least_words=3))
        yield "sizes", lengths[rows].astype(int) - 1
        corners = pc.split_pattern(pc.list_slice(lines.take(rows), 1).flatten(), "/")
        yield "f", _numbers(corners, range(3), pa.int32())

        rows = rows_of(*_STATES)
        states = lines.take(rows).cast(pa.list_(pa.binary())).to_pylist()
        for row, (keyword, *words) in zip(rows, states, strict=True):
            value = material_name(b" ".join(words))
            self._states.append((first_line + row, keyword.decode(), value))


def _split_lines(text: bytes) -> Iterator[tuple[int, pa.ListArray]]:
    """The number of each block's first line, and the words of its lines."""
    start = first_line = 0
    while start <= len(text):
        end = text.find(b"\n", start + _BLOCK_BYTES) % (len(text) + 1)
        # A view does not check that the bytes are UTF-8, and these functions do not need it.
        lines = pc.split_pattern(pa.array([text[start:end]]).view(pa.string()), "\n").flatten()
        yield first_line, pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        start, first_line = end + 1, first_line + len(lines)


def _numbers(rows: pa.ListArray, columns: range, kind: pa.DataType) -> NDArray:
    """(rows, columns) numbers from lists of words. An absent or empty word is 0.

    A damaged word gives the number that it starts with, as in Blender. If it starts with none, it
    is NaN, or the index 0, which names no row.
    """
    starts, lengths = rows.offsets.to_numpy()[:-1], rows.value_lengths().to_numpy()
    places = pa.array(
        (starts[:, None] + columns).ravel(), mask=(lengths[:, None] <= columns).ravel()
    )
    words = rows.values.take(places)
    words = pc.if_else(pc.equal(words, ""), None, words)
    try:
        numbers = words.cast(kind).fill_null(0).to_numpy()
    except pa.ArrowInvalid:
        # Some exporters write the decimal comma of their system's language.
        words = pc.replace_substring(words.view(pa.binary()).fill_null(b"0"), ",", ".")
        leading = pc.struct_field(pc.extract_regex(words, b"^(?P<it>%b)" % NUMBER.pattern), 0)
        numbers = leading.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if kind == pa.int32():
            numbers = np.where(np.abs(numbers) < 2**31, numbers, 0).astype(np.int32)
    return numbers.reshape(-1, len(columns))


class _Faces:
    """An OBJ's polygons, with the position, UV and normal of each corner."""

    def __init__(self, statements: _Statements) -> None:
        self.sizes, self._colours = statements.sizes, statements.colours
        self._starts = self.sizes.cumsum() - self.sizes
        self._positions, uv, self._normals = statements.tables
        self._vertex, self._uv_row, self._normal_row = statements.corners.T
        self._uv = np.nan_to_num(uv, posinf=0, neginf=0) * (1, -1) + (0, 1)
        if not len(self.sizes):
            return
        is_absent = self._vertex == len(self._positions) - 1
        if np.logical_or.reduceat(is_absent, self._starts).all():
            raise AssetError("unreadable", "a face names a vertex that does not exist")

        lacks_normal = ~(np.abs(self._normals).sum(axis=1) > 0)[self._normal_row]
        names, groups = statements.in_force("s")
        is_smooth = ~np.isin(names, ["", "0", "off", "null"])[groups].repeat(self.sizes)
        self._is_flat = lacks_normal & ~is_smooth
        self._objects = statements.in_force("o")[1]
        if lacks_normal.any():
            self._add_normals(lacks_normal & is_smooth)

    def are_first_copies(self) -> Flags:
        """False for a face with the same vertices as an earlier one of its object, in any order."""
        keys = np.random.default_rng(0).integers(2**63, size=len(self._positions))
        sums = np.add.reduceat(keys[self._vertex], self._starts)
        is_first = np.zeros(len(sums), bool)
        is_first[distinct_rows(sums + self._objects)[0]] = True
        return is_first

    def primitive(self, faces: Integers, for_rendering: bool) -> Json:
        sizes = self.sizes[faces]
        corners = (self._starts[faces] - sizes.cumsum() + sizes).repeat(sizes)
        corners += np.arange(len(corners))
        has_polygons = (sizes > 3).any()
        vertex, uv_row = self._vertex[corners], self._uv_row[corners]
        columns = {"POSITION": (self._positions, vertex)}
        if (uv_row < len(self._uv) - 1).any():
            columns["TEXCOORD_0"] = self._uv, uv_row
        # In glTF, triangles without normals are shaded flat.
        if not self._is_flat[corners].all() or (for_rendering and has_polygons):
            columns["NORMAL"] = self._normals, self._normal_row[corners]

        first, indices = distinct_rows(*(rows for _, rows in columns.values()))
        attributes = {name: table[rows[first]] for name, (table, rows) in columns.items()}
        if self._colours is not None:
            attributes["COLOR_0"] = self._colours[vertex[first]]
        if for_rendering:
            attributes[SOURCE_VERTEX] = vertex[first, None]
        if has_polygons:
            indices = indices[triangulate(self._positions[vertex], sizes)].ravel()
        return {"attributes": attributes, "indices": indices}

    def _add_normals(self, is_smooth: Flags) -> None:
        """Gives a flat corner its polygon's normal, and a smooth one its vertex's.

        A vertex's normal is the mean over the smooth faces of its object, weighted by angle.
        """
        ends = self._starts + self.sizes - 1
        points = self._positions[self._vertex]
        points -= points[self._starts].repeat(self.sizes, axis=0)
        # Each polygon starts at the origin, so the next polygon's first corner closes it.
        following = np.roll(points, -1, axis=0)
        flat = _unit(np.add.reduceat(np.cross(points, following), self._starts))
        polygons = np.arange(len(flat)).repeat(self.sizes)
        self._normal_row[self._is_flat] = len(self._normals) + polygons[self._is_flat]
        self._normals = np.vstack([self._normals, flat])
        if not is_smooth.any():
            return

        leaving = _unit(following - points)
        arriving = np.roll(leaving, 1, axis=0)
        arriving[self._starts] = leaving[ends]
        angles = np.arccos(-np.einsum("ca,ca->c", arriving, leaving).clip(-1, 1))[is_smooth]
        polygons = polygons[is_smooth]
        vertices = distinct_rows(self._objects[polygons], self._vertex[is_smooth])[1]
        sums = [np.bincount(vertices, angles * axis[polygons]) for axis in flat.T]
        self._normal_row[is_smooth] = len(self._normals) + vertices
        self._normals = np.vstack([self._normals, _unit(np.column_stack(sums))])


def _unit(vectors: Floats) -> Floats:
    """Zero for a vector that is zero or not finite."""
    lengths = np.sqrt(np.einsum("va,va->v", vectors, vectors))[:, None]
    return np.nan_to_num(vectors / lengths, copy=False, posinf=0, neginf=0)
