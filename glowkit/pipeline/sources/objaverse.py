"""Objaverse 1.0: its index and its metadata, kept where the `objaverse` package keeps them."""

import gzip
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import ijson

from glowkit.core import files
from glowkit.core.errors import AssetError, GlowkitError
from glowkit.curation_stages.candidate import Source
from glowkit.pipeline.settings import DownloadSettings
from glowkit.pipeline.sources.transfer import Transfer

Result = TypeVar("Result")

PUBLIC_HUB = "https://huggingface.co"
REPOSITORY = "datasets/allenai/objaverse/resolve/main"
CACHE_FOLDER = "hf-objaverse-v1"
# A bare uid, its Sketchfab page, or its GLB on the Hub.
_UID = re.compile(
    rf"(?:https://sketchfab\.com/(?:3d-)?models/(?:[^/]*-)?|{PUBLIC_HUB}/{REPOSITORY}/glbs/[\d-]+/)?"
    r"([0-9a-f]{32})(?:(?<=/.{32})\.glb)?/?",
    re.IGNORECASE,
)


def hub_access() -> tuple[str, str | None]:
    """The Hub's address and the user's token, from where Hugging Face's own tools read them."""
    import huggingface_hub  # Only the driver needs it, and actors import this module.

    return (os.environ.get("HF_ENDPOINT") or PUBLIC_HUB).rstrip("/"), huggingface_hub.get_token()


def uid_in(text: str) -> str | None:
    match = _UID.fullmatch(text)
    return match and match[1].lower()


def cached_copy(source: Source, settings: DownloadSettings) -> Path:
    relative = source.uri.partition(f"{REPOSITORY}/")[2]
    return files.expanded(settings.objaverse_folder) / CACHE_FOLDER / relative


def read_index(
    transfer: Transfer, url: str, relative: str, read: Callable[[Path], Result]
) -> Result:
    """Downloads an index unless a whole copy is cached. `objaverse` leaves cut-off ones there."""
    path = files.expanded(transfer.settings.objaverse_folder) / relative
    for is_fresh in (not path.exists(), True):
        try:
            if is_fresh:
                transfer.download(url, path)
            return read(path)
        except AssetError as error:
            raise GlowkitError(f"cannot download the index {relative}: {error.detail}") from None
        except (OSError, EOFError, ValueError, zlib.error, ijson.JSONError) as error:
            if is_fresh:
                raise GlowkitError(f"cannot read the index {path}: {error}") from error
    raise AssertionError("the second pass returns or raises")


class Objaverse:
    def __init__(self, transfer: Transfer) -> None:
        self._transfer = transfer

    def __iter__(self) -> Iterator[Source]:
        return map(self.source, self._folders)

    def source(self, uid: str) -> Source:
        if uid not in self._folders:
            return Source(
                f"https://sketchfab.com/3d-models/{uid}", uid, "objaverse", "", "", ".glb"
            )
        return self.source_in(self._folders[uid], uid)

    def source_in(self, folder: str, uid: str) -> Source:
        """Named by its public URL, so that a dataset is the same through any mirror."""
        root = f"{REPOSITORY}/{folder}"
        location = f"{self._transfer.hub_url}/{root}/{uid}.glb"
        public = f"{PUBLIC_HUB}/{root}"
        return Source(f"{public}/{uid}.glb", uid, "objaverse", location, public, ".glb")

    def metadata(self, root: str) -> dict[str, dict[str, object]]:
        """By uid, for the assets with this `Source.root`: some 5,000 at a time."""
        name = f"metadata/{root.rpartition('/')[2]}.json.gz"
        return self._read(name, _describe)

    @cached_property
    def _folders(self) -> dict[str, str]:
        return self._read("object-paths.json.gz", lambda path: sys.intern(path.rpartition("/")[0]))

    def _read(self, name: str, keep: Callable[[Any], Result]) -> dict[str, Result]:
        def read(path: Path) -> dict[str, Result]:
            with gzip.open(path) as file:
                return {uid: keep(value) for uid, value in ijson.kvitems(file, "")}

        url = f"{self._transfer.hub_url}/{REPOSITORY}/{name}"
        return read_index(self._transfer, url, f"{CACHE_FOLDER}/{name}", read)


def _describe(record: dict[str, Any]) -> dict[str, object]:
    user = record.get("user") or {}
    return {
        "license": record.get("license"),
        "author": user.get("displayName") or user.get("username"),
        "title": record.get("name"),
        "url": record.get("viewerUrl"),
        "tags": [tag["name"] for tag in record.get("tags") or []],
        "categories": [category["name"] for category in record.get("categories") or []],
    }
