"""Copy an OBJ beside one material library whose texture paths all work on this machine."""

import codecs
import os
import re
from pathlib import Path

from glowkit.assets.asset_file import AssetFile, Staging
from glowkit.core.errors import AssetError
from glowkit.geometry.normalisation import OUT_OF_REACH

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
