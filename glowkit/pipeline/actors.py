"""One Ray actor class for each stage. Images pass between them as files, never by the driver."""

import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from glowkit.curation_stages import coarse, luminous, screen
from glowkit.errors import GlowkitError, UnavailableError
from glowkit.formats.asset_file import GLTF_SUFFIXES, content_hash, file_sha256, side_file_hashes
from glowkit.manifests import files
from glowkit.manifests.folder import StoredRender
from glowkit.manifests.schemas import DESCRIPTION_FILE
from glowkit.manifests.view import View, views_by_name
from glowkit.pipeline.outcomes import Identity, Inspected, Outcome, Rendered, SideFiles
from glowkit.pipeline.sources.fetcher import Fetcher
from glowkit.pipeline.sources.source import Source
from glowkit.rendering.jobs import DeviceChoice, InspectJob, RenderJob, RenderPlan
from glowkit.rendering.supervisor import Blender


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


class EmissionActor:
    """Its one import of an asset also measures what the coarse and geometric checks need."""

    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher, self._blender = fetcher, Blender(fetcher.transfer.limits)

    def inspect(self, source: Source) -> Outcome:
        def measure() -> Inspected:
            with self._fetcher.whole(source) as asset:
                inspection = self._blender.run(InspectJob(asset))
            return Inspected(inspection=inspection, side_files=SideFiles.of(inspection.side_files))

        # Only a glTF's key covers its side files, and a local one at fault may yet be mended.
        return Outcome.of(
            measure, failures_last=source.is_remote or source.file_type in GLTF_SUFFIXES
        )


class RenderActor:
    def __init__(self, fetcher: Fetcher, dataset_folder: str) -> None:
        self._fetcher, self._blender = fetcher, Blender(fetcher.transfer.limits)
        self._folder = dataset_folder

    def render(
        self,
        source: Source,
        plan: RenderPlan,
        seed: int,
        device: DeviceChoice,
        threads: int,
        target: StoredRender,
    ) -> Outcome:
        # Renders would go to this node's own disk, and be lost with it.
        if not files.exists(f"{self._folder}/{DESCRIPTION_FILE}"):
            raise GlowkitError(
                f"{socket.gethostname()} cannot see {self._folder}: use a shared folder, or S3"
            )

        def measure() -> Rendered:
            # It may have been finished just before a crash, and never recorded.
            if not target.exists():
                with self._fetcher.whole(source) as asset:
                    self._blender.run(RenderJob(asset, plan, seed, device, threads, target))
            return Rendered(
                **target.read("assets", ["render_device", "render_cpu_seconds"]).to_pylist()[0],
                stored_bytes=target.image_bytes(),
                mesh_bytes=target.mesh_bytes(),
            )

        # The asset has loaded before, so no failure here is taken to be for good.
        return Outcome.of(measure, failures_last=False)


class LuminousActor:
    def measure(self, render: StoredRender, threshold: float) -> Outcome:
        return Outcome.of(lambda: luminous.measure(_views(render), threshold))


class ScreenActor:
    def __init__(self, settings: screen.ScreenSettings, url: str, key: str) -> None:
        self._vlm = screen.VlmScreen(settings, url, key)

    def ask(self, previews: StoredRender) -> Outcome:
        return Outcome.of(lambda: self._vlm.ask(_views(previews)))


def _views(render: StoredRender) -> list[View]:
    return list(views_by_name(render.read("views")).values())
