"""An asset on disk, and the side files (buffers, material libraries, textures) that it names."""

import hashlib
import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from glowkit.errors import AssetError

GLTF_SUFFIXES = frozenset({".glb", ".gltf"})
USD_SUFFIXES = frozenset({".usd", ".usda", ".usdc", ".usdz"})
SUFFIXES = GLTF_SUFFIXES | USD_SUFFIXES | {".obj", ".fbx", ".dae", ".blend", ".ply", ".stl"}
# Where artists keep textures when the stored path is one from their own machine.
TEXTURE_FOLDERS = (".", "textures", "../textures")


@dataclass(frozen=True)
class AssetFile:
    """`path` may name side files anywhere below `root`, and nowhere else."""

    path: Path
    root: Path

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def may_read(self, path: Path) -> bool:
        # A linked asset's side files lie beside its target.
        allowed = (self.root.resolve(), self.path.resolve().parent)
        return any(Path(os.path.realpath(path)).is_relative_to(folder) for folder in allowed)

    def find(self, reference: str, beside: Path | None = None) -> Path | None:
        """The file meant by a path written on any system, or None if it is absent or off limits.

        Relative paths start at the folder of `beside`, by default the asset's.
        """
        if "\0" in reference:
            return None
        referrer = beside or self.path
        relative = Path(reference.replace("\\", "/"))
        name = PureWindowsPath(reference).name
        for folder in (referrer.parent, referrer.resolve().parent):
            guesses = (folder / textures / name for textures in TEXTURE_FOLDERS)
            for candidate in (folder / relative, *guesses):
                found = _ignoring_case(Path(os.path.normpath(candidate)))
                if found and found.is_file() and self.may_read(found):
                    return found
        return None


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def side_file_hashes(paths: Iterable[Path | None]) -> tuple[str, ...]:
    return tuple(file_sha256(path) if path else "missing" for path in paths)


def content_hash(sha256: str, side_hashes: tuple[str, ...]) -> str:
    """Names an asset with its side files: the same OBJ beside other textures is another asset."""
    if not side_hashes:
        return sha256
    return hashlib.sha256(" ".join([sha256, *side_hashes]).encode()).hexdigest()


def _ignoring_case(path: Path) -> Path | None:
    """As macOS would find it: whatever the letter case, and however accents are coded."""
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on over-long names)
        return path
    folder = _ignoring_case(path.parent)
    if folder is None or not folder.is_dir() or not os.access(folder, os.R_OK):
        return None
    matches = sorted(entry for entry in folder.iterdir() if _fold(entry.name) == _fold(path.name))
    if len(matches) > 1:
        names = " and ".join(match.name for match in matches)
        raise AssetError("unreadable", f"{path.name} could mean either of {names}")
    return matches[0] if matches else None


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
