"""Objaverse-XL: a Parquet index for each site that it draws on."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, cast
from urllib.parse import quote, unquote

import pyarrow.parquet as pq

from glowkit.core.errors import GlowkitError
from glowkit.curation_stages.candidate import Origin, Source
from glowkit.pipeline.sources.objaverse import Objaverse, read_index
from glowkit.pipeline.sources.transfer import Transfer
from glowkit.pipeline.sources.urls import id_of, url_path

SITES = ("sketchfab", "github", "smithsonian", "thingiverse")
REPOSITORY = "datasets/allenai/objaverse-xl/resolve/main"
_GITHUB_FILE = re.compile(r"(https?://[^/]+/[^/]+/[^/]+)/blob/([^/]+)/(.+)")


def list_sites(sites: Sequence[str], transfer: Transfer, objaverse: Objaverse) -> Iterator[Source]:
    if unknown := set(sites) - set(SITES):
        raise GlowkitError(f"objaverse-xl has no source {unknown.pop()!r}: use {', '.join(SITES)}")
    for site in sites:
        name = f"{site}/{site}.parquet"
        url = f"{transfer.hub_url}/{REPOSITORY}/{name}"
        with read_index(transfer, url, name, pq.ParquetFile) as index:
            columns = ["fileIdentifier", "license", "fileType", "sha256"]
            for batch in index.iter_batches(10_000, columns=columns):
                for row in batch.to_pylist():
                    yield site_source(site, row, objaverse)


def site_source(site: str, row: Mapping[str, Any], objaverse: Objaverse) -> Source:
    uri = row["fileIdentifier"]
    if site == "sketchfab":
        # These are Objaverse 1.0's files: under one URI they are taken once.
        source = objaverse.source(uri.rpartition("/")[2])
    else:
        location, root = uri, uri.rpartition("/")[0]
        if github := site == "github" and _GITHUB_FILE.fullmatch(uri):
            # Unlike the raw-content host, this address also follows Git LFS pointers.
            root = f"{github[1]}/raw/{github[2]}"
            location = f"{root}/{quote(unquote(github[3]))}"
        named = row.get("fileType") or ("stl" if site == "thingiverse" else "")
        suffix = f".{named.lstrip('.')}" if named else PurePosixPath(url_path(location)).suffix
        source = Source(uri, id_of(uri), cast(Origin, site), location, root, suffix.lower())
    return source._replace(
        sha256=row.get("sha256"), metadata={"license": row.get("license"), "url": uri}
    )
