"""Keep a Blender session from reading files that the asset may not read."""

import gzip
import math
import os
import re
import struct
import zlib
from pathlib import Path
from typing import BinaryIO, cast

import bpy
import zstandard

from glowkit.assets.asset_file import AssetFile, Staging
from glowkit.core.errors import AssetError


def relink_files(staging: Staging) -> None:
    """Points every path in the session at a staged file."""
    for image in bpy.data.images:
        # Each of these would read files that its path does not name.
        if image.source in ("MOVIE", "SEQUENCE"):
            image.source = "FILE"
    for item in (*bpy.data.images, *bpy.data.fonts, *bpy.data.cache_files):
        if item.filepath not in ("", "<builtin>") and not getattr(item, "packed_file", None):
            _relink(item, staging)

    bpy.data.batch_remove([*bpy.data.volumes, *bpy.data.sounds, *bpy.data.movieclips])
    for placed in bpy.data.objects:
        for modifier in placed.modifiers:
            if modifier.type == "MESH_CACHE":
                _relink(modifier, staging)
    for tree in bpy.data.node_groups:
        # An import node's path can be computed, so it cannot be checked.
        for node in [it for it in tree.nodes if it.bl_idname.startswith("GeometryNodeImport")]:
            tree.nodes.remove(node)


def linked_libraries(asset: AssetFile) -> list[Path]:
    """The libraries that a .blend file links to, directly or not, found before Blender opens them.

    Those that are absent are left out, as Blender leaves them out.
    """
    files = [asset.path]
    for file in files:
        for written in _library_paths(file):
            path = Path(os.path.normpath(file.parent / _as_reference(written)))
            if os.path.isfile(path) and path not in files:  # noqa: PTH113 (over-long names)
                if not asset.may_read(path):
                    detail = f"links to {path.name}, outside the source folder"
                    raise AssetError("unreadable", detail)
                files.append(path)
    return files[1:]


def _relink(item: bpy.types.bpy_struct, staging: Staging) -> None:
    if Path(os.path.normpath(item.filepath)).is_relative_to(staging.folder):
        return
    library = item.id_data.library
    owner = library and staging.asset.path.parent / _as_reference(library.filepath)
    item.filepath = str(staging.link(_as_reference(item.filepath), beside=owner))


def _as_reference(blender_path: str) -> str:
    """Blender starts a path that is relative to its file with two slashes."""
    return blender_path.removeprefix("//").replace("\\", "/")


def _library_paths(path: Path) -> list[str]:
    try:
        with _decompressed(path) as file:
            return _scan(file)
    except (struct.error, EOFError, OSError, ValueError, zlib.error, zstandard.ZstdError) as error:
        raise AssetError("unreadable", f"{path.name} is no .blend file, or is cut off") from error


def _decompressed(path: Path) -> BinaryIO:
    with path.open("rb") as file:
        magic = file.read(4)
    opener = zstandard.open if magic == zstandard.FRAME_HEADER else open
    return cast(BinaryIO, (gzip.open if magic[:2] == b"\x1f\x8b" else opener)(path, "rb"))


def _scan(file: BinaryIO) -> list[str]:
    header = file.read(12)
    if header.startswith(b"BLENDER17"):
        file.read(5)
        order, pointer_size, block_header = "<", 8, "<4s12xQ8x"
    elif re.match(rb"BLENDER[-_][vV]", header):
        order, pointer_size = "<" if b"v" in header else ">", 8 if b"-" in header else 4
        block_header = f"{order}4sI{pointer_size + 8}x"
    else:
        raise ValueError("unknown header")
    libraries: list[bytes] = []
    while True:
        code, size = struct.unpack(block_header, file.read(struct.calcsize(block_header)))
        if code == b"DNA1":
            start = _path_offset(file.read(size), order, pointer_size) if libraries else 0
            return [os.fsdecode(library[start:].partition(b"\0")[0]) for library in libraries]
        if code.strip(b"\0") == b"LI":
            libraries.append(file.read(size))
        else:
            file.seek(size, os.SEEK_CUR)


def _path_offset(schema: bytes, order: str, pointer_size: int) -> int:
    """Where a library keeps its path. It varies by version, so files describe their own structs."""
    tables = re.match(rb"SDNANAME.{4}(.*?)\0+TYPE.{4}(.*?)\0+TLEN", schema, re.DOTALL)
    if tables is None:
        raise ValueError("unknown schema")
    names, types = (table.split(b"\0") for table in tables.groups())
    sizes = struct.unpack_from(f"{order}{len(types)}H", schema, tables.end())
    structs = schema[schema.index(b"STRC", tables.end()) + 8 :]
    pairs = struct.iter_unpack(f"{order}HH", structs)
    for struct_type, field_count in pairs:
        offset = 0
        for field_type, name_index in [next(pairs) for _ in range(field_count)]:
            name = names[name_index]
            if types[struct_type] == b"Library" and name.startswith((b"name[", b"filepath[")):
                return offset
            count = math.prod(map(int, re.findall(rb"\[(\d+)", name)))
            offset += count * (pointer_size if b"*" in name else sizes[field_type])
    raise ValueError("no library struct")
