"""Stage 1: drop trivial, degenerate, bare and flatly coloured assets, and exact duplicates."""

from typing import Any, ClassVar

from pydantic import BaseModel, Field, NonNegativeInt

from glowkit.assets.asset_file import (
    GLTF_SUFFIXES,
    SUFFIXES,
    content_hash,
    file_sha256,
    side_file_hashes,
)
from glowkit.assets.gltf.document import GltfDocument, find_uri, malformed_is_unreadable
from glowkit.assets.summary import STORED_SUMMARY, AssetSummary, Credit, credit_gltf, summarise_gltf
from glowkit.core.errors import AssetError, UnavailableError
from glowkit.core.limits import Limits
from glowkit.core.settings import Settings
from glowkit.curation_stages.candidate import Candidate, SideFiles, Source
from glowkit.curation_stages.emission import Imported
from glowkit.curation_stages.stage import (
    Check,
    ClusterSize,
    Measurement,
    Rejection,
    Resources,
    Stage,
    Step,
    Task,
    Worker,
)

# The paper spares Objaverse 1.0 the checks on vertices and entropy.
EXEMPT_ORIGIN = "objaverse"


class CoarseSettings(Settings):
    # The paper gives neither threshold. docs/curation.md says how these were chosen.
    min_vertices: NonNegativeInt = 100
    """Assets with fewer vertices are rejected."""
    min_entropy: float = Field(0.25, ge=0, le=8)
    """The least entropy of the base-colour textures, in bits."""


class Header(BaseModel, frozen=True):
    """What is known of a file before it is read whole. Only a glTF has a summary this early."""

    file_bytes: int
    summary: AssetSummary | None = Field(None, validation_alias=STORED_SUMMARY)
    credit: Credit = Credit()


class Hashes(BaseModel, frozen=True):
    sha256: str
    content_hash: str | None  # None for formats whose side files only an import reveals
    side_files: SideFiles


class CoarseStage(Stage):
    """Drops duplicates, and assets with too little geometry or colour."""

    name = "coarse"
    columns: ClassVar = {
        "vertex_count": int,
        "triangle_count": int,
        "dropped_triangle_count": int,
        "material_count": int,
        "texture_entropy": float,
    }
    reasons: ClassVar = {
        "duplicate": "The file and its side files equal those of another input.",
        "too_few_vertices": "The mesh has fewer vertices than coarse.min_vertices.",
        "degenerate_geometry": "No face has any area.",
        "no_materials": "No face has a material.",
        "low_texture_entropy": "The base-colour textures are nearly one flat colour.",
    }

    settings: CoarseSettings
    limits: Limits
    actors: int | None
    threads: int

    def tasks(self) -> list[Task]:
        return [
            Task(Step.HEADER, self._header, self._record_header, self._judge_summary),
            Task(Step.HASH, self._hashes, self._record_hashes),
            Task(Step.IMPORT, record=self._record_import, judge=self._judge_import),
        ]

    def resources(self, cluster: ClusterSize) -> Resources:
        # Each actor takes several calls, so that a long download does not hold up the headers.
        return Resources(self.actors or cluster.light_actors, calls_each=8, threads=self.threads)

    def checks(self) -> list[Check]:
        vertices, bits = self.settings.min_vertices, self.settings.min_entropy
        return [
            Check("file_bytes", "File size", "bytes", most=self.limits.file_bytes),
            Check("vertex_count", "Vertices", least=vertices, exempt_origin=EXEMPT_ORIGIN),
            Check("triangle_count", "Triangles", least=1, most=self.limits.triangles),
            Check("material_count", "Materials", least=1),
            Check("texture_entropy", "Entropy, bits", least=bits, exempt_origin=EXEMPT_ORIGIN),
        ]

    def shared_settings(self) -> dict[str, Any]:
        return dict(self.settings)

    def _header(self, asset: Candidate) -> Measurement:
        source = asset.source
        if source.file_type not in SUFFIXES:
            detail = f"the file type {source.file_type!r} is none of {' '.join(sorted(SUFFIXES))}"
            raise AssetError("unsupported_format", detail)
        if source.is_remote and source.file_type in (".stl", ".ply"):
            raise Rejection("no_materials", f"{source.file_type} files hold no materials")
        return Measurement(
            ("header", source.uri, source.stamp),
            Header,
            CoarseStage._read_header,
            (source,),
            # An Objaverse file may have been read from a damaged copy in that package's cache.
            caches_failures=source.origin != "objaverse",
            waits_on_network=source.is_remote,
        )

    def _read_header(self, worker: Worker, source: Source) -> Header:
        with worker.open_header(source) as (file, size):
            self.limits.enforce("file_bytes", size)
            if size == 0:
                raise AssetError("unreadable", "the file is empty")
            if source.file_type not in GLTF_SUFFIXES:
                return Header(file_bytes=size)
            document = GltfDocument.from_stream(file, size)
        with malformed_is_unreadable():
            summary, credit = summarise_gltf(document), credit_gltf(document)
            return Header(file_bytes=size, summary=summary, credit=credit)

    def _record_header(self, asset: Candidate) -> None:
        header = asset.result(Header)
        asset.row.file_bytes = header.file_bytes
        asset.row.add_credit(header.credit)
        self.limits.enforce("file_bytes", header.file_bytes)
        asset.summary = header.summary
        self._record_summary(asset)

    def _hashes(self, asset: Candidate) -> Measurement:
        source = asset.source

        def is_current(found: Hashes) -> bool:
            is_listed = (source.sha256 or found.sha256).lower() == found.sha256
            return is_listed and (source.is_remote or found.side_files.are_unchanged())

        key = ("identity", source.uri, source.stamp)
        return Measurement(key, Hashes, CoarseStage._hash_files, (source,), is_current)

    def _hash_files(self, worker: Worker, source: Source) -> Hashes:
        with worker.open(source) as file:
            sha256 = file_sha256(file.path)
            if (source.sha256 or sha256).lower() != sha256:
                raise UnavailableError("unreadable", "its SHA-256 is not the one listed")
            if file.suffix not in GLTF_SUFFIXES:
                return Hashes(sha256=sha256, content_hash=None, side_files=SideFiles.of([]))
            with malformed_is_unreadable():
                uris = GltfDocument.read(file.path).side_file_uris()
                paths = [find_uri(file, uri) for uri in uris]
            for path in filter(None, paths):
                self.limits.enforce("file_bytes", path.stat().st_size)
            content = content_hash(sha256, side_file_hashes(paths))
            return Hashes(sha256=sha256, content_hash=content, side_files=SideFiles.of(paths))

    def _record_hashes(self, asset: Candidate) -> None:
        hashes = asset.result(Hashes)
        asset.row.sha256, asset.row.content_hash = hashes.sha256, hashes.content_hash
        # Any later download, on any machine, must be these same bytes.
        asset.source = asset.source._replace(sha256=hashes.sha256)

    def _record_import(self, asset: Candidate) -> None:
        inspection = asset.result(Imported).inspection
        self._record_summary(asset)
        asset.row.stage_columns.update(
            dropped_triangle_count=inspection.dropped_triangle_count,
            texture_entropy=inspection.texture_entropy,
        )

    def _record_summary(self, asset: Candidate) -> None:
        if summary := asset.summary:
            asset.row.stage_columns.update(
                vertex_count=summary.vertex_count,
                triangle_count=summary.triangle_count,
                material_count=len(summary.materials),
            )

    def _judge_summary(self, asset: Candidate) -> None:
        if not (summary := asset.summary):
            return
        count, least = summary.vertex_count, self.settings.min_vertices
        if count < least and asset.source.origin != EXEMPT_ORIGIN:
            raise Rejection("too_few_vertices", f"{count} vertices, under {least}")
        if summary.triangle_count == 0:
            raise Rejection("degenerate_geometry", "no face has any area")
        if not summary.materials:
            raise Rejection("no_materials", "no face has a material")

    def _judge_import(self, asset: Candidate) -> None:
        self._judge_summary(asset)
        # An asset that is coloured by factors or vertex colours alone has no texture to judge.
        bits, least = asset.result(Imported).inspection.texture_entropy, self.settings.min_entropy
        if bits is not None and bits < least and asset.source.origin != EXEMPT_ORIGIN:
            detail = f"base colour has {bits:.2f} bits of entropy, under {least:g}"
            raise Rejection("low_texture_entropy", detail)
