"""HTTP and fsspec URLs. The latter can be chains, like zip://models/a.glb::s3://bucket/a.zip."""

import hashlib
import os
from urllib.parse import quote, unquote, urlsplit

from glowkit.core.files import is_url, valid_utf8


def is_http(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def url_path(location: str) -> str:
    """Only HTTP has queries and percent-encoding: "?" and "%" are plain in an object's key."""
    if is_http(location):
        return unquote(urlsplit(location).path)
    return location.partition("::")[0].partition("://")[2] if is_url(location) else location


def folder_of(url: str) -> str:
    first, chained, rest = _links(url)
    scheme, _, path = first.partition("://")
    return f"{scheme}://{path.rpartition('/')[0]}{chained}{rest}"


def below(folder_url: str, relative: str) -> str:
    first, chained, rest = _links(folder_url)
    relative = quote(os.fsencode(relative)) if is_http(first) else relative
    return f"{first.removesuffix('/')}/{relative}{chained}{rest}"


def without_keys(location: str) -> str:
    """Drops a password, and replaces a query by its hash, since signed URLs hold keys there."""
    if not is_url(location):
        return location
    first, chained, rest = _links(location)
    scheme, separator, path = first.partition("://")
    query = ""
    if is_http(first):
        path, _, query = path.partition("#")[0].partition("?")
    host, slash, path = path.partition("/")
    if is_http(first) or ":" in host.rpartition("@")[0]:
        host = host.rpartition("@")[2]
    if query:
        path += f"?{hashlib.sha256(os.fsencode(query)).hexdigest()[:16]}"
    return valid_utf8(f"{scheme}{separator}{host}{slash}{path}{chained}{without_keys(rest)}")


def id_of(uri: str) -> str:
    return hashlib.sha256(uri.encode()).hexdigest()[:32]


def _links(url: str) -> tuple[str, str, str]:
    return (url, "", "") if is_http(url) else url.partition("::")
