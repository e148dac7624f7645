"""Turn SOURCE arguments into a stream of assets."""

import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urljoin

from glowkit.assets.asset_file import SUFFIXES, AssetFile, folded
from glowkit.core import files
from glowkit.core.errors import AssetError, GlowkitError
from glowkit.core.limits import Limits
from glowkit.curation_stages.candidate import METADATA, AssetRow, Source, stamp_of
from glowkit.pipeline.sources import objaverse_xl
from glowkit.pipeline.sources.lists import LIST_SUFFIXES, Listed, read_list
from glowkit.pipeline.sources.objaverse import REPOSITORY, Objaverse, uid_in
from glowkit.pipeline.sources.transfer import Transfer
from glowkit.pipeline.sources.urls import below, folder_of, id_of, is_http, url_path, without_keys


class Catalogue:
    def __init__(self, transfer: Transfer) -> None:
        # The limit on an asset's size does not apply to an index or a list.
        self._transfer = replace(transfer, limits=Limits(file_bytes=2**40))
        self.objaverse = Objaverse(self._transfer)

    def expand(self, name: str | Path) -> Iterator[Source]:
        """A `Path` is always a path, even one called "objaverse"."""
        found = False
        for source in self._expand(name):
            found = True
            yield source
        if not found:
            raise GlowkitError(f"{without_keys(str(name))} holds no assets")

    def source_of(self, row: AssetRow) -> Source:
        """The source of a row in an earlier manifest."""
        uri, origin, root = row.source_uri, row.origin, row.source_root
        if origin == "file":
            source = _file_source(uri, root)
        elif origin == "url":
            source = _url_source(uri, root, row.source_version or "")
        elif origin == "objaverse" and root:
            source = self.objaverse.source_in(root.partition(f"{REPOSITORY}/")[2], row.asset_id)
        elif origin == "objaverse":
            source = Source(uri, row.asset_id, origin, "", "", row.file_type)
        else:
            indexed = {"fileIdentifier": uri, "fileType": row.file_type}
            source = objaverse_xl.site_source(origin, indexed, self.objaverse)
        metadata = {key: getattr(row, key) for key in METADATA}
        return source._replace(
            uri=uri, asset_id=row.asset_id, sha256=row.listed_sha256, metadata=metadata
        )

    def _expand(self, name: str | Path) -> Iterator[Source]:
        keyword, _, sites = name.lower().partition(":") if isinstance(name, str) else ("", "", "")
        location = _normalised(str(name))
        if keyword == "objaverse" and not sites:
            yield from self.objaverse
        elif keyword == "objaverse-xl":
            chosen = sites.split(",") if sites else objaverse_xl.SITES
            yield from objaverse_xl.list_sites(chosen, self._transfer, self.objaverse)
        elif PurePosixPath(url_path(location)).suffix.lower() in LIST_SUFFIXES:
            yield from self._expand_list(location)
        elif is_http(location):
            uid = uid_in(location)
            yield self.objaverse.source(uid) if uid else _url_source(location)
        elif files.is_url(location):
            yield from _walk_store(location)
        elif (path := files.expanded(location)).is_dir():
            yield from _walk_folder(str(path.resolve()))
        elif path.is_file():
            yield _single_file(path, path.parent)
        else:
            raise GlowkitError(f"{name} is not a file, a folder, a URL, objaverse or objaverse-xl")

    def _expand_list(self, location: str) -> Iterator[Source]:
        name = without_keys(location)
        with tempfile.TemporaryDirectory() as scratch:
            path = files.expanded(location)
            if files.is_url(location):
                path = Path(scratch, PurePosixPath(url_path(location)).name)
                try:
                    self._transfer.download(location, path)
                except AssetError as error:
                    raise GlowkitError(f"cannot download {name}: {error.detail}") from None
            for listed in read_list(path, name):
                source = self._listed_source(listed, location)
                metadata = _listed_metadata(listed)
                yield source._replace(sha256=listed.get("sha256") or None, metadata=metadata)

    def _listed_source(self, listed: Listed, list_location: str) -> Source:
        entry = _normalised(listed["entry"])
        if uid := uid_in(entry):
            return self.objaverse.source(uid)
        site = str(listed.get("source") or listed.get("origin")).lower()
        if entry.startswith("https://github.com/") and "/blob/" in entry:
            site, entry = "github", entry.partition("?")[0]
        # Thingiverse's identifiers have a query; any other may hold a key, and must be hidden.
        is_public = site == "thingiverse" or without_keys(entry) == entry
        if site in objaverse_xl.SITES and is_http(entry) and is_public:
            indexed = {"fileIdentifier": entry, "fileType": listed.get("filetype")}
            return objaverse_xl.site_source(site, indexed, self.objaverse)
        if files.is_url(list_location) and (
            not files.is_url(entry) or "://" not in listed["entry"]
        ):
            folder = folder_of(list_location)
            entry = urljoin(list_location, entry) if is_http(folder) else below(folder, entry)
        if files.is_url(entry):
            return _url_source(entry)
        # A relative path starts at the list; failing that, where the command was run.
        folder_of_list = files.expanded(list_location).parent
        path = files.expanded(entry.replace("\\", "/"))
        if not (folder_of_list / path).exists() and path.exists():
            return _single_file(path, path.parent)
        return _single_file(folder_of_list / path, folder_of_list)


def _file_source(path: str, root: str) -> Source:
    uri = files.valid_utf8(path)
    suffix = os.path.splitext(path)[1].lower()  # noqa: PTH122 (pathlib is ten times slower)
    return Source(uri, id_of(uri), "file", path, root, suffix, stamp_of(path))


def _url_source(url: str, root: str | None = None, stamp: str = "") -> Source:
    uri, suffix = without_keys(url), PurePosixPath(url_path(url)).suffix.lower()
    return Source(uri, id_of(uri), "url", url, root or folder_of(uri), suffix, stamp)


def _listed_metadata(listed: Listed) -> dict[str, object]:
    metadata: dict[str, object] = {}
    for key in METADATA:
        value = listed.get(key)
        if key in ("tags", "categories"):
            words = re.split("[,;]", value) if isinstance(value, str) else value or []
            metadata[key] = [word.strip() for word in words if isinstance(word, str) and word]
        elif isinstance(value, str):
            metadata[key] = without_keys(value) if key == "url" else value
    return {key: value for key, value in metadata.items() if value}


def _normalised(location: str) -> str:
    scheme, separator, rest = location.partition("://")
    if scheme.lower() == "file" and separator:
        return unquote(rest)
    return scheme.lower() + separator + rest if separator else location


def _single_file(path: Path, root: Path) -> Source:
    path, root = path.parent.resolve() / path.name, root.resolve()
    if root not in path.parents:
        root = path.parent
    if not path.exists():
        # A list written on Windows or macOS need not match the files' letter case or accents.
        relative = str(path.relative_to(root))
        found = AssetFile(root / path.name, root).find(relative)
        path = found if found and folded(str(found)) == folded(str(path)) else path
    return _file_source(str(path), str(root))


def _is_asset(name: str) -> bool:
    """Hidden names are not assets: macOS leaves a "._" file beside each one that it copies."""
    return not name.startswith(".") and f".{name.rpartition('.')[2].lower()}" in SUFFIXES


def _walk_folder(root: str) -> Iterator[Source]:
    def refuse(error: OSError) -> None:
        raise GlowkitError(f"cannot list {error.filename}: {error.strerror}")

    visited = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        # A linked folder's assets keep their side files there, outside the root.
        home = root if Path(real).is_relative_to(root) else folder
        yield from (_file_source(f"{folder}/{name}", home) for name in names if _is_asset(name))


def _walk_store(url: str) -> Iterator[Source]:
    system, root = files.filesystem(url)
    try:
        found = system.find(root, detail=True)
    except Exception as error:  # Each store's client has errors of its own.
        raise GlowkitError(f"cannot list {without_keys(url)}: {type(error).__name__}") from None
    for path, details in found.items():
        stamp = " ".join(str(details.get(key)) for key in ("size", "ETag", "etag", "mtime"))
        if path == root:
            yield _url_source(url, stamp=stamp)
        elif _is_asset(path.rpartition("/")[2]):
            yield _url_source(
                below(url, path.removeprefix(root).lstrip("/")), without_keys(url), stamp
            )
