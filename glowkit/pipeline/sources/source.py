"""One input, described well enough to fetch it on any machine."""

import hashlib
import os
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple, Self

from glowkit.core.files import valid_utf8
from glowkit.pipeline.sources.urls import folder_of, url_path, without_keys

Origin = Literal["file", "url", "objaverse", "github", "smithsonian", "thingiverse"]
METADATA = ("license", "author", "title", "url", "tags", "categories")


class Source(NamedTuple):
    """A plain tuple, because millions of them pass through the driver."""

    uri: str  # as the manifest names it
    asset_id: str
    origin: Origin
    location: str  # the path or URL to read, which may hold a key and is never stored
    root: str  # side files must lie below this
    file_type: str  # the lower-case suffix, with its dot
    stamp: str = ""  # changes when the file does, where a listing can tell
    sha256: str | None = None  # what a download must match
    metadata: dict[str, object] | None = None  # an index's values for `METADATA`

    @property
    def is_remote(self) -> bool:
        return self.origin != "file"

    @classmethod
    def of_path(cls, path: str, root: str) -> Self:
        uri = valid_utf8(path)
        suffix = os.path.splitext(path)[1].lower()  # noqa: PTH122 (pathlib is ten times slower)
        return cls(uri, id_of(uri), "file", path, root, suffix, stamp_of(path))

    @classmethod
    def of_url(cls, url: str, root: str | None = None, stamp: str = "") -> Self:
        uri, path = without_keys(url), url_path(url)
        suffix = PurePosixPath(path).suffix.lower()
        return cls(uri, id_of(uri), "url", url, root or folder_of(uri), suffix, stamp)


def id_of(uri: str) -> str:
    return hashlib.sha256(uri.encode()).hexdigest()[:32]


def stamp_of(path: str | Path) -> str:
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return "absent"
    # Copying tools preserve the modification time, but nothing can preserve the change time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
