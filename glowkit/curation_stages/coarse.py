"""Stage 1: drop trivial, degenerate, bare and flatly coloured assets, and exact duplicates."""

from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel, Field, NonNegativeInt

from glowkit.assets.asset_file import GLTF_SUFFIXES, SUFFIXES, AssetFile
from glowkit.assets.gltf.document import GltfDocument, find_uri, malformed_is_unreadable
from glowkit.assets.summary import STORED_SUMMARY, AssetSummary, Credit, credit_gltf, summarise_gltf
from glowkit.core.errors import AssetError
from glowkit.core.limits import Limits
from glowkit.core.settings import Settings
from glowkit.curation_stages.verdicts import Rejection


class CoarseSettings(Settings):
    # The paper gives neither threshold; docs/curation.md says how these were set.
    min_vertices: NonNegativeInt = 100
    min_entropy: float = Field(0.25, ge=0, le=8)


class Header(BaseModel, frozen=True):
    """What a file says of itself before it is read whole. Only glTF has an summary here."""

    file_bytes: int
    summary: AssetSummary | None = Field(None, validation_alias=STORED_SUMMARY)
    credit: Credit = Credit()


def check_format(suffix: str) -> None:
    if suffix not in SUFFIXES:
        known = " ".join(sorted(SUFFIXES))
        raise AssetError("unsupported_format", f"the file type {suffix!r} is none of {known}")


def read_header(file: BinaryIO, size: int, suffix: str, limits: Limits) -> Header:
    """Of a GLB, only as much is read as `glb_json_end` says."""
    limits.enforce("file_bytes", size)
    if size == 0:
        raise AssetError("unreadable", "the file is empty")
    if suffix not in GLTF_SUFFIXES:
        return Header(file_bytes=size)
    document = GltfDocument.from_stream(file, size)
    with malformed_is_unreadable():
        return Header(
            file_bytes=size, summary=summarise_gltf(document), credit=credit_gltf(document)
        )


def gltf_side_files(asset: AssetFile, limits: Limits) -> list[Path | None]:
    with malformed_is_unreadable():
        paths = [find_uri(asset, uri) for uri in GltfDocument.read(asset.path).side_file_uris()]
    limits.enforce("file_bytes", max((path.stat().st_size for path in paths if path), default=0))
    return paths


def check_format_has_materials(suffix: str) -> None:
    if suffix in (".stl", ".ply"):
        raise Rejection("coarse", "no_materials", f"{suffix} files hold no materials")


def check_outline(summary: AssetSummary, settings: CoarseSettings) -> None:
    if summary.vertex_count < settings.min_vertices:
        detail = f"{summary.vertex_count} vertices, under {settings.min_vertices}"
        raise Rejection("coarse", "too_few_vertices", detail)
    if summary.triangle_count == 0:
        raise Rejection("coarse", "degenerate_geometry", "no face has any area")
    if not summary.materials:
        raise Rejection("coarse", "no_materials", "no face has a material")


def check_entropy(bits: float | None, settings: CoarseSettings) -> None:
    """An asset coloured by factors or vertex colours alone has no texture to judge."""
    if bits is not None and bits < settings.min_entropy:
        detail = f"base colour has {bits:.2f} bits of entropy, under {settings.min_entropy:g}"
        raise Rejection("coarse", "low_texture_entropy", detail)


def duplicate_of(uri: str) -> Rejection:
    return Rejection("coarse", "duplicate", f"same content as {uri}")
