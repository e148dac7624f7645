"""Blender imports any bytes as an STL, so a damaged one is caught beforehand."""

from pathlib import Path

from glowkit.core.errors import AssetError

HEADER_BYTES, TRIANGLE_BYTES = 84, 50


def check_stl(path: Path) -> None:
    size = path.stat().st_size
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
        file.seek(max(size - 1024, 0))
        is_whole_text = b"endsolid" in file.read().lower()
    is_whole_binary = size == HEADER_BYTES + TRIANGLE_BYTES * int.from_bytes(header[80:], "little")
    if not (is_whole_text or is_whole_binary):
        detail = "not an STL, or cut off: it has no endsolid, and its size fits no triangle count"
        raise AssetError("unreadable", detail)
