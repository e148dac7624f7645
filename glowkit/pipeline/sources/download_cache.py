"""A bounded folder of downloads, shared by the workers of one machine."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from glowkit.core import files
from glowkit.pipeline.sources.transfer import DownloadSettings

# Keeps the scan for the oldest entry short when files are tiny.
MOST_ENTRIES = 500


class DownloadCache:
    """An entry is a folder for one asset. It is locked while in use, and evicted oldest first."""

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
