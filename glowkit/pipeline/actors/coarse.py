"""Read headers, and hash whole files."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from glowkit.assets.asset_file import GLTF_SUFFIXES, content_hash, file_sha256, side_file_hashes
from glowkit.core.errors import UnavailableError
from glowkit.curation_stages import coarse
from glowkit.pipeline.outcomes import Identity, Outcome, SideFiles
from glowkit.pipeline.sources.fetcher import Fetcher
from glowkit.pipeline.sources.source import Source


class CoarseActor:
    def __init__(self, fetcher: Fetcher, thread_count: int) -> None:
        self._fetcher, self._limits = fetcher, fetcher.transfer.limits
        self._threads = ThreadPoolExecutor(thread_count)

    def read_headers(self, sources: Sequence[Source]) -> list[Outcome]:
        """Many to a call, because a call costs more than a local header does."""
        each = self._threads.map if any(source.is_remote for source in sources) else map
        return list(each(self._read_header, sources))

    def identify(self, source: Source) -> Outcome:
        def measure() -> Identity:
            with self._fetcher.whole(source) as asset:
                sha256 = file_sha256(asset.path)
                if (source.sha256 or sha256).lower() != sha256:
                    raise UnavailableError("unreadable", "its SHA-256 is not the one listed")
                if asset.suffix not in GLTF_SUFFIXES:
                    return Identity(sha256=sha256, content_hash=None, side_files=SideFiles.of([]))
                paths = coarse.gltf_side_files(asset, self._limits)
                content = content_hash(sha256, side_file_hashes(paths))
                return Identity(sha256=sha256, content_hash=content, side_files=SideFiles.of(paths))

        return Outcome.of(measure)

    def _read_header(self, source: Source) -> Outcome:
        def measure() -> coarse.Header:
            with self._fetcher.header(source) as (file, size):
                return coarse.read_header(file, size, source.file_type, self._limits)

        # An Objaverse file may have been read from a damaged copy in that package's cache.
        return Outcome.of(measure, failures_last=source.origin != "objaverse")
