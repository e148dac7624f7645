"""Copy an OBJ beside one material library whose texture paths all work on this machine."""

import codecs
import os
import re
from pathlib import Path

from glowkit.formats.asset_file import AssetFile

_LIBRARY = re.compile(rb"^[ \t]*mtllib[ \t]+(.*?)[ \t\r]*$", re.MULTILINE)
_TEXTURE = re.compile(
    rb"^[ \t]*((?:map_\w+|bump|norm|disp|refl)"
    # Options such as "-bm 0.5", "-s 1 1 1" and "-clamp on" come before the path.
    rb"(?:[ \t]+-\w+(?:[ \t]+(?:[-+.\d]+|on|off|sphere|[rgbmlz])(?=[ \t]))+)*)"
    rb"[ \t]+(.*?)[ \t\r]*$",
    re.MULTILINE | re.IGNORECASE,
)


def stage_obj(asset: AssetFile, folder: Path) -> tuple[Path, list[Path | None]]:
    """Writes into `folder`, and returns the file to import and the side files that it names."""
    geometry = asset.path.read_bytes().removeprefix(codecs.BOM_UTF8)
    libraries = _find_libraries(asset, geometry)
    side_files: list[Path | None] = [*libraries]
    materials = []
    for library in libraries:

        def relink(statement: re.Match[bytes], library: Path = library) -> bytes:
            reference = os.fsdecode(statement[2]).strip('"')
            path = asset.find(reference, beside=library)
            link = folder / str(len(side_files)) / Path(reference.replace("\\", "/")).name
            side_files.append(path)
            if path:
                link.parent.mkdir()
                link.symlink_to(path)
            return statement[1] + b" " + os.fsencode(link.relative_to(folder))

        materials.append(_TEXTURE.sub(relink, library.read_bytes().removeprefix(codecs.BOM_UTF8)))
    (folder / "asset.mtl").write_bytes(b"\n".join(materials))
    staged = folder / "asset.obj"
    staged.write_bytes(b"mtllib asset.mtl\n" + _LIBRARY.sub(b"", geometry))
    return staged, side_files


def _find_libraries(asset: AssetFile, geometry: bytes) -> list[Path]:
    found: list[Path | None] = []
    for line in map(os.fsdecode, _LIBRARY.findall(geometry)):
        # By the format a space separates libraries, but it is far more often part of one name.
        whole = asset.find(line.strip('"'))
        found += [whole] if whole else map(asset.find, line.split())
    if not any(found):
        # Renaming the pair leaves the old name inside the OBJ.
        found = [asset.find(asset.path.with_suffix(".mtl").name)]
    return list(dict.fromkeys(filter(None, found)))
