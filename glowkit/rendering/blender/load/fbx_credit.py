"""The title and author in an FBX file's header, which Blender does not import."""

import re
from pathlib import Path

from glowkit.assets.summary import Credit

HEADER_BYTES = 2**16


def credit_fbx(path: Path) -> Credit:
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES).partition(b"MetaData")[2]
    return Credit(title=_field(header, b"Title"), author=_field(header, b"Author"))


def _field(header: bytes, name: bytes) -> str | None:
    text = b""
    if binary := re.search(name + rb"S(.{4})", header, re.DOTALL):
        text = header[binary.end() :][: int.from_bytes(binary[1], "little")]
    elif quoted := re.search(name + rb': *"(.*)"', header):
        text = quoted[1]
    return text.decode(errors="replace") or None
