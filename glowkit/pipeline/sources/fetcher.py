"""Bring a source to this machine: only its header if that will do, and side files on demand."""

import fcntl
import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from glowkit.assets.asset_file import AssetFile, file_sha256, readings_of
from glowkit.assets.gltf.document import glb_json_end
from glowkit.core import files
from glowkit.core.errors import AssetError, UnavailableError
from glowkit.curation_stages.candidate import Source, stamp_of
from glowkit.pipeline.settings import DownloadSettings
from glowkit.pipeline.sources import objaverse
from glowkit.pipeline.sources.transfer import AbsentError, Transfer
from glowkit.pipeline.sources.urls import below, folder_of, id_of, url_path, without_keys

# Holds the JSON of most GLBs, so one request is enough.
FIRST_READ_BYTES = 16_384
# Keeps the scan for the oldest download short when files are tiny.
MOST_ENTRIES = 500


@dataclass(frozen=True)
class MirroredAsset(AssetFile):
    """`root` mirrors `root_url`, and a side file is downloaded when something first names it."""

    root_url: str
    transfer: Transfer

    def find(self, reference: str, beside: Path | None = None) -> Path | None:
        folder = (beside or self.path).parent
        for relative in readings_of(reference):
            path = Path(os.path.normpath(folder / relative))
            if self.root not in path.parents:
                continue
            with suppress(AbsentError):
                if not path.is_file():
                    key = path.relative_to(self.root).as_posix()
                    self.transfer.download(below(self.root_url, key), path)
                return path
        return None


class DownloadCache:
    """A bounded folder of downloads, shared by the workers of one machine.

    Each entry is a folder for one asset. It is locked while in use, and the oldest go first.
    """

    def __init__(self, settings: DownloadSettings, run_id: str) -> None:
        base = files.expanded(settings.cache_folder or tempfile.gettempdir())
        self._folder = base / f"glowkit-downloads-{os.getuid()}"
        self._most_bytes = settings.cache_gb * 1e9
        # What a URL serves may change between runs.
        self._prefix = f"{run_id}-"

    @contextmanager
    def entry(self, name: str) -> Iterator[Path]:
        path = self._folder / (self._prefix + name)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        while True:
            path.mkdir(exist_ok=True)
            with _locked(path, fcntl.LOCK_SH) as held:
                if held:
                    os.utime(path)
                    try:
                        yield path
                    finally:
                        self._evict()
                    return

    def clear(self) -> None:
        for path in self._folder.glob(f"{self._prefix}*"):
            _remove_if_idle(path)

    def _evict(self) -> None:
        entries = []
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):  # Another worker is evicting too.
                size = sum(file.stat().st_size for file in path.rglob("*"))
                entries.append((path.stat().st_mtime_ns, size, path))
        total = 0
        for count, (_, size, path) in enumerate(sorted(entries, reverse=True)):
            total += size
            if total > self._most_bytes or count >= MOST_ENTRIES:
                _remove_if_idle(path)


@dataclass(frozen=True)
class Fetcher:
    transfer: Transfer
    run_id: str

    @property
    def cache(self) -> DownloadCache:
        return DownloadCache(self.transfer.settings, self.run_id)

    @contextmanager
    def whole(self, source: Source) -> Iterator[AssetFile]:
        if local := self._local(source, check_hash=True):
            yield local
            return
        with self.cache.entry(id_of(source.uri)) as folder:
            below_root = url_path(source.location).removeprefix(url_path(source.root)).strip("/")
            path = Path(os.path.normpath(folder / below_root))
            if folder not in path.parents:
                raise AssetError("download_failed", "the URL leads out of its own folder")
            # An index can name a type that the URL does not end in.
            if path.suffix.lower() != source.file_type:
                path = path.with_name(path.name + source.file_type)
            if not path.exists():
                self.transfer.download(source.location, path, source.sha256)
            yield MirroredAsset(path, folder, _root_url(source), self.transfer)

    @contextmanager
    def header(self, source: Source) -> Iterator[tuple[BinaryIO, int]]:
        """A stream that reaches at least to the end of a glTF's JSON, and the file's size."""
        local = self._local(source, check_hash=False)
        if not local and source.file_type != ".gltf":
            is_glb = source.file_type == ".glb"
            # Of other formats, triage wants only the size.
            start, size = self.transfer.read_start(
                source.location, FIRST_READ_BYTES if is_glb else 1
            )
            self.transfer.limits.enforce("file_bytes", size or 0)
            if size is not None and (end := glb_json_end(start) if is_glb else 1):
                if len(start) < end <= size:
                    start, _ = self.transfer.read_start(source.location, end)
                yield io.BytesIO(start), size
                return
        whole = nullcontext(local) if local else self.whole(source)
        with whole as asset, asset.path.open("rb") as file:
            yield file, os.fstat(file.fileno()).st_size

    def _local(self, source: Source, *, check_hash: bool) -> AssetFile | None:
        if not source.is_remote:
            if not (path := Path(source.location)).is_file():
                raise UnavailableError("unreadable", "there is no such file")
            if stamp_of(path) != source.stamp:
                raise UnavailableError("unreadable", "the file changed during the run")
            return AssetFile(path, Path(source.root))
        if source.origin != "objaverse":
            return None
        if not source.location:
            raise AssetError("download_failed", "the uid is not in Objaverse's index")
        path = objaverse.cached_copy(source, self.transfer.settings)
        if not path.is_file() or (check_hash and source.sha256 not in (None, file_sha256(path))):
            return None
        return AssetFile(path, path.parent)


def _root_url(source: Source) -> str:
    """`source.root` is stored, so it lacks the password that side files need as well."""
    if source.origin == "objaverse":
        return folder_of(source.location)  # On the mirror, if there is one.
    if without_keys(source.location) == source.location:
        return source.root
    host = urlsplit(source.location).netloc
    return source.root.replace(urlsplit(without_keys(source.location)).netloc, host, 1)


def _remove_if_idle(path: Path) -> None:
    with _locked(path, fcntl.LOCK_EX | fcntl.LOCK_NB) as held:
        if held:
            shutil.rmtree(path, ignore_errors=True)


@contextmanager
def _locked(folder: Path, kind: int) -> Iterator[bool]:
    """False if the lock is taken, or if the folder was removed while we waited for it."""
    descriptor, held = None, False
    try:
        with suppress(FileNotFoundError, BlockingIOError):
            descriptor = os.open(folder, os.O_RDONLY)
            fcntl.flock(descriptor, kind)
            held = os.path.samestat(os.fstat(descriptor), folder.stat())
        yield held
    finally:
        if descriptor is not None:
            os.close(descriptor)
