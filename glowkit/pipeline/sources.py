"""Turn the SOURCE arguments into the list of assets to curate."""

import hashlib
import heapq
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from glowkit.errors import GlowkitError
from glowkit.formats.asset_file import SUFFIXES, AssetFile
from glowkit.manifests.schemas import storable


@dataclass(frozen=True)
class Source:
    file: AssetFile

    @property
    def uri(self) -> str:
        return storable(str(self.file.path))

    @property
    def asset_id(self) -> str:
        return hashlib.sha256(self.uri.encode()).hexdigest()[:32]


def list_sources(names: Iterable[str | Path]) -> list[Source]:
    """Each asset once, however many of the files and folders name it."""
    found: dict[str, Source] = {}
    for name in names:
        path = Path(os.path.abspath(Path(name).expanduser()))  # noqa: PTH100 (also folds "..")
        if path.is_dir():
            files = [AssetFile(file, path.resolve()) for file in _asset_files(path.resolve())]
            if not files:
                raise GlowkitError(f"{name} holds no asset files ({' '.join(sorted(SUFFIXES))})")
        elif path.is_file():
            files = [AssetFile(path.parent.resolve() / path.name, path.parent.resolve())]
        else:
            raise GlowkitError(f"{name} is not a file or a folder")
        for source in map(Source, files):
            found.setdefault(source.uri, source)
    if not found:
        raise GlowkitError("no source was given")
    return list(found.values())


def sample(sources: Iterable[Source], count: int, seed: int) -> list[Source]:
    """A larger `count` keeps the smaller one's choices, so their work is not repeated."""
    return heapq.nsmallest(
        count, sources, key=lambda each: hashlib.sha256(f"{seed} {each.asset_id}".encode()).digest()
    )


def _asset_files(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise GlowkitError(f"cannot list {error.filename}: {error.strerror}")

    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        # Hidden names are not assets: macOS leaves a "._" file beside each one that it copies.
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if not name.startswith(".") and Path(name).suffix.lower() in SUFFIXES:
                yield Path(folder, name)
