"""Stage 1: drop trivial, degenerate, bare and flatly coloured assets, and exact duplicates."""

from collections.abc import Iterable

from pydantic import BaseModel, Field, NonNegativeInt

from glowkit.curation_stages.verdicts import Rejection
from glowkit.errors import AssetError
from glowkit.formats.asset_file import (
    GLTF_SUFFIXES,
    SUFFIXES,
    AssetFile,
    content_hash,
    file_sha256,
    side_file_hashes,
)
from glowkit.formats.gltf_document import GltfDocument, find_uri, malformed_is_unreadable
from glowkit.formats.gltf_outline import credit_gltf, outline_gltf
from glowkit.formats.outline import Credit, Outline
from glowkit.rendering.limits import Limits
from glowkit.settings import Settings


class CoarseSettings(Settings):
    # The paper gives neither threshold; docs/curation.md says how these were set.
    min_vertices: NonNegativeInt = 100
    min_entropy: float = Field(0.25, ge=0, le=8)


class Header(BaseModel, frozen=True):
    """What a file says of itself before it is read whole. Only glTF has an outline here."""

    file_bytes: int
    outline: Outline | None = None
    credit: Credit = Credit()


def read_header(asset: AssetFile, limits: Limits) -> Header:
    if asset.suffix not in SUFFIXES:
        known = " ".join(sorted(SUFFIXES))
        raise AssetError("unsupported_format", f"{asset.path.name} is none of {known}")
    size = asset.path.stat().st_size
    limits.enforce("file_bytes", size)
    if size == 0:
        raise AssetError("unreadable", "the file is empty")
    if asset.suffix not in GLTF_SUFFIXES:
        return Header(file_bytes=size)
    document = GltfDocument.read(asset.path)
    with malformed_is_unreadable():
        return Header(file_bytes=size, outline=outline_gltf(document), credit=credit_gltf(document))


def hash_asset(asset: AssetFile, limits: Limits) -> tuple[str, str | None]:
    """The file's SHA-256, and its content hash if its side files are known without an import."""
    sha256 = file_sha256(asset.path)
    if asset.suffix not in GLTF_SUFFIXES:
        return sha256, None
    with malformed_is_unreadable():
        paths = [find_uri(asset, uri) for uri in GltfDocument.read(asset.path).side_file_uris()]
    limits.enforce("file_bytes", max((path.stat().st_size for path in paths if path), default=0))
    return sha256, content_hash(sha256, side_file_hashes(paths))


def check_outline(outline: Outline, settings: CoarseSettings) -> None:
    if outline.vertex_count < settings.min_vertices:
        detail = f"{outline.vertex_count} vertices, under {settings.min_vertices}"
        raise Rejection("coarse", "too_few_vertices", detail)
    if outline.triangle_count == 0:
        raise Rejection("coarse", "degenerate_geometry", "no face has any area")
    if not outline.materials:
        raise Rejection("coarse", "no_materials", "no face has a material")


def check_entropy(bits: float | None, settings: CoarseSettings) -> None:
    """An asset coloured by factors or vertex colours alone has no texture to judge."""
    if bits is not None and bits < settings.min_entropy:
        detail = f"base colour has {bits:.2f} bits of entropy, under {settings.min_entropy:g}"
        raise Rejection("coarse", "low_texture_entropy", detail)


def find_duplicates(content_hashes: Iterable[tuple[str, str]]) -> dict[str, Rejection]:
    """From (URI, content hash) pairs: a rejection for every URI but the lowest of each content."""
    kept: dict[str, str] = {}
    return {
        uri: Rejection("coarse", "duplicate", f"same content as {kept[content]}")
        for uri, content in sorted(content_hashes)
        if kept.setdefault(content, uri) != uri
    }
