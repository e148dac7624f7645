"""Render assets in Blender."""

import socket

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.manifests.schemas import DESCRIPTION_FILE
from glowkit.manifests.stored_render import StoredRender
from glowkit.pipeline.outcomes import Outcome, Rendered
from glowkit.pipeline.sources.fetcher import Fetcher
from glowkit.pipeline.sources.source import Source
from glowkit.rendering.jobs import DeviceChoice, RenderJob, RenderPlan
from glowkit.rendering.supervisor import Blender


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
