"""An asset on disk, and the side files (buffers, material libraries, textures) that it names."""

import hashlib
import os
import re
import tempfile
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from glowkit.core.errors import AssetError
from glowkit.imaging.pictures import TEXTURE_SUFFIXES

GLTF_SUFFIXES = frozenset({".glb", ".gltf"})
USD_SUFFIXES = frozenset({".usd", ".usda", ".usdc", ".usdz"})
PLAIN_MESH_SUFFIXES = frozenset({".obj", ".ply", ".stl"})
SUFFIXES = GLTF_SUFFIXES | USD_SUFFIXES | PLAIN_MESH_SUFFIXES | {".fbx", ".dae", ".blend"}
# Where artists keep textures when the stored path is one from their own machine.
TEXTURE_FOLDERS = (".", "textures", "../textures")
LONGEST_ENDING = 4
# In the path of a tiled image, this stands for each tile's number.
TILE_MARK = "<UDIM>"
TILE_NUMBERS = range(1001, 1101)


@dataclass(frozen=True)
class AssetFile:
    """An asset's own file, and the source folder that it was found in."""

    path: Path
    root: Path

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def may_read(self, path: Path) -> bool:
        """A side file must lie below `root`, or be an image in a `textures` folder that lies
        beside the asset's own folder. Links count as their targets.
        """
        # A linked asset's side files lie beside its target.
        real, home = Path(os.path.realpath(path)), self.path.resolve().parent
        if real.is_relative_to(self.root.resolve()) or real.is_relative_to(home):
            return True
        return real.suffix.lower() in TEXTURE_SUFFIXES and any(
            folder.parent == home.parent and folder.name.lower() == "textures"
            for folder in real.parents
        )

    def find(self, reference: str, beside: Path | None = None) -> Path | None:
        """The file meant by a path written on any system, or None if it is absent or off limits.

        Relative paths start at the folder of `beside`, by default the asset's.
        """
        referrer = beside or self.path
        for folder in dict.fromkeys((referrer.parent, referrer.resolve().parent)):
            for guess in readings_of(reference):
                found = _ignoring_case(Path(os.path.normpath(folder / guess)))
                if found and found.is_file() and self.may_read(found):
                    return found
        return None


def readings_of(reference: str) -> list[Path]:
    """The paths that a reference may mean, likeliest first."""
    if "\0" in reference:
        return []
    relative = Path(reference.replace("\\", "/"))
    name = PureWindowsPath(reference).name
    # A path from another machine often ends with the folders that travelled with the asset.
    endings = [Path(*relative.parts[-count:]) for count in range(LONGEST_ENDING, 1, -1)]
    beside_textures = [Path(textures, name) for textures in TEXTURE_FOLDERS]
    return list(dict.fromkeys([relative, *endings, *beside_textures]))


class Staging:
    """A scratch folder of links to an asset's side files.

    Importers are given the links, so they never follow a path that the asset wrote.
    """

    def __init__(self, asset: AssetFile, folder: Path) -> None:
        self.asset, self.folder = asset, folder
        self.side_files: list[Path | None] = []  # None for each that was not found

    def link(self, reference: str, beside: Path | None = None) -> Path:
        """A `stand_in` for what `AssetFile.find` finds, which is recorded in `side_files`."""
        if TILE_MARK not in reference:
            self.side_files.append(self.asset.find(reference, beside))
            return self.stand_in(reference, self.side_files[-1])
        pattern = self.new_path(reference)
        self.side_files.append(None)  # for the tiles that are absent
        for number in TILE_NUMBERS:
            if found := self.asset.find(reference.replace(TILE_MARK, str(number)), beside):
                self.side_files.append(found)
                Path(str(pattern).replace(TILE_MARK, str(number))).symlink_to(found.absolute())
        return pattern

    def stand_in(self, reference: str, target: Path | None) -> Path:
        """A link to `target`, or an empty file: importers would silently skip an absent one."""
        path = self.new_path(reference)
        if target:
            path.symlink_to(target.absolute())
        else:
            path.touch()
        return path

    def new_path(self, reference: str) -> Path:
        """An unused path with the name of `reference`, less what an importer may not take."""
        name = re.sub(r"[^\w .<>-]", "_", PureWindowsPath(reference).name)[-60:].strip(" .-")
        return Path(tempfile.mkdtemp(dir=self.folder)) / (name or "unnamed")


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def side_file_hashes(paths: Iterable[Path | None]) -> tuple[str, ...]:
    return tuple(file_sha256(path) if path else "missing" for path in paths)


def content_hash(sha256: str, side_hashes: tuple[str, ...]) -> str:
    """Covers the side files too, since the same OBJ beside other textures is another asset."""
    if not side_hashes:
        return sha256
    return hashlib.sha256(" ".join([sha256, *side_hashes]).encode()).hexdigest()


def _ignoring_case(path: Path) -> Path | None:
    """Finds a file as macOS does: whatever the letter case, and however accents are coded."""
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on over-long names)
        return path
    folder = _ignoring_case(path.parent)
    if folder is None or not folder.is_dir() or not os.access(folder, os.R_OK):
        return None
    matches = sorted(entry for entry in folder.iterdir() if folded(entry.name) == folded(path.name))
    if len(matches) > 1:
        names = " and ".join(match.name for match in matches)
        raise AssetError("unreadable", f"{path.name} could mean either of {names}")
    return matches[0] if matches else None


def folded(name: str) -> str:
    """Equal for names that differ only in letter case, or in how their accents are coded."""
    # Blender's FBX reader replaces bytes that are not UTF-8.
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace")).casefold()
