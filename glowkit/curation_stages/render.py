"""Stage 3: render a cheap probe for the later stages to judge, and then the ten views in full."""

import socket
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, Field, ValidationInfo, field_validator

from glowkit.core import files
from glowkit.core.errors import GlowkitError
from glowkit.core.settings import Settings
from glowkit.curation_stages.candidate import Candidate, RenderKind, Source
from glowkit.curation_stages.luminous import LuminousArea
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
from glowkit.geometry.cameras import VIEWS
from glowkit.geometry.lights import LIGHT_NAMES
from glowkit.manifests.schemas import DESCRIPTION_FILE
from glowkit.manifests.stored_render import StoredRender
from glowkit.rendering.jobs import DeviceChoice, RenderJob, RenderPlan

PROBE_RESOLUTION = 128
PROBE_SAMPLES = 4
# As a share of the frame, which is under 30 pixels at 512 px.
LEAST_COVERAGE = 1e-4
# A renderer reserves nearly a whole core, and leaves the rest for the other stages' actors.
RESERVED_CPUS = 0.95
MOST_THREADS = 64


class RenderSettings(Settings):
    resolution: int = Field(512, ge=16, le=2048)
    """The side of each view, in pixels. The default is the paper's."""
    samples: int = Field(16, ge=1, le=16_384)
    """Samples for each pixel and light. From 16 up, noisy pixels get more."""
    device: DeviceChoice = "auto"
    """auto uses a GPU where there is one; cpu and gpu insist."""
    environments: Path | None = None
    """A folder of .exr or .hdr files to use in place of Blender's own."""

    @field_validator("environments")
    @classmethod
    def _holds_hdris(cls, folder: Path | None, info: ValidationInfo) -> Path | None:
        if folder is None or info.context == "stored":
            return folder
        folder = files.expanded(folder).absolute()
        if not _hdris(folder):
            raise ValueError(f"{folder} holds no .exr or .hdr file")
        return folder


class Rendered(BaseModel, frozen=True):
    """What a render cost. Its images go from actor to actor as files, and never to the driver."""

    render_device: str
    render_cpu_seconds: float
    stored_bytes: int
    mesh_bytes: int


class RenderStage(Stage):
    """Renders a small probe of the glow, and later the full views of the assets that pass."""

    name = "render"
    columns: ClassVar = {"render_device": str, "render_cpu_seconds": float}
    reasons: ClassVar = {"nothing_visible": "All ten views are empty."}

    settings: RenderSettings
    actors: int | None = None
    renders_maps: bool = False  # for a user's stage that needs them

    @cached_property
    def plans(self) -> dict[RenderKind, RenderPlan]:
        settings, views = self.settings, tuple(VIEWS)
        side = min(settings.resolution, PROBE_RESOLUTION)
        # With no lights and no maps, only the glow layer is rendered.
        probe = RenderPlan(
            views=views, lights=(), maps=False, resolution=side, samples=PROBE_SAMPLES
        )
        full = RenderPlan(
            views=views,
            lights=LIGHT_NAMES,
            maps=True,
            resolution=settings.resolution,
            samples=settings.samples,
            environments=_hdris(settings.environments) if settings.environments else (),
        )
        return {"probe": probe, "maps": probe.model_copy(update={"maps": True}), "render": full}

    def tasks(self) -> list[Task]:
        maps = Task(Step.AFTER_PROBE, partial(self._planned, "maps"))
        return [
            Task(Step.PROBE, partial(self._planned, "probe"), judge=self._judge_probe),
            *([maps] if self.renders_maps else []),
            Task(Step.RENDER, partial(self._planned, "render"), self._record_full_render),
        ]

    def resources(self, cluster: ClusterSize) -> Resources:
        device = self.settings.device
        # Given a number of actors, an autoscaler may yet bring the GPUs.
        if device == "gpu" and not (cluster.gpus or self.actors):
            raise GlowkitError("render.device is gpu, but Ray finds no GPU for it")
        on_gpus = device == "gpu" or (device == "auto" and cluster.gpus > 0)
        actors = self.actors or (cluster.gpus if on_gpus else cluster.heavy_actors)
        threads = min(max(cluster.cores // actors, 1), MOST_THREADS)
        cpus, gpus = (0, 1) if on_gpus else (RESERVED_CPUS, 0)
        return Resources(actors, cpus, gpus, threads=threads)

    def checks(self) -> list[Check]:
        return [Check("coverage", "Frame covered", "share", least=LEAST_COVERAGE, extreme="max")]

    def shared_settings(self) -> dict[str, Any]:
        folder = self.settings.environments
        return dict(self.settings) | {"environments": folder and folder.name}

    def rendering(self, asset: Candidate, plan: RenderPlan) -> Measurement:
        """Renders `plan` into `asset.stored_render(plan)`. Any stage may ask for one."""
        name, seed = asset.render_hash(plan), int(asset.content, 16)
        return Measurement(
            ("render", name),
            Rendered,
            RenderStage._render,
            (asset.source, plan, seed, asset.stored_render(plan)),
            is_current=lambda _: asset.renders.had(name),
            stage=self.name,
            caches_failures=False,  # The asset has loaded before, so it may again.
        )

    def _planned(self, kind: RenderKind, asset: Candidate) -> Measurement:
        asset.plans[kind] = self.plans[kind]
        return self.rendering(asset, self.plans[kind])

    def _render(
        self, worker: Worker, source: Source, plan: RenderPlan, seed: int, target: StoredRender
    ) -> Rendered:
        folder, threads = worker.dataset_folder, worker.resources.threads
        # Otherwise the render would go to this node's own disk, and be lost with it.
        if not files.exists(f"{folder}/{DESCRIPTION_FILE}"):
            host = socket.gethostname()
            raise GlowkitError(f"{host} cannot see {folder}: use a shared folder, or S3")
        # It may have been finished just before a crash, and never recorded.
        if not target.exists():
            with worker.open(source) as file:
                device = self.settings.device
                worker.blender.run(RenderJob(file, plan, seed, device, threads, target))
        return Rendered(
            **target.read("assets", list(self.columns)).to_pylist()[0],
            stored_bytes=target.image_bytes(),
            mesh_bytes=target.mesh_bytes(),
        )

    def _record_full_render(self, asset: Candidate) -> None:
        row, rendered = asset.row, asset.result(Rendered)
        row.render_hash = asset.render_hash(self.plans["render"])
        row.stored_bytes, row.mesh_bytes = rendered.stored_bytes, rendered.mesh_bytes
        row.stage_columns |= rendered.model_dump(include=set(self.columns))

    def _judge_probe(self, asset: Candidate) -> None:
        if max(asset.result(LuminousArea).coverage) < LEAST_COVERAGE:
            raise Rejection("nothing_visible", "all ten views are empty")


def _hdris(folder: Path) -> tuple[Path, ...]:
    return tuple(
        path
        for path in sorted(folder.glob("[!.]*"))
        if path.suffix.lower() in (".exr", ".hdr") and path.is_file()
    )
