"""Stage 3: render a cheap probe for the later stages to judge, then the ten views in full."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field, field_validator

from glowkit.core import files
from glowkit.core.settings import Settings
from glowkit.curation_stages.verdicts import Rejection
from glowkit.geometry.cameras import VIEWS
from glowkit.geometry.lights import LIGHT_NAMES
from glowkit.rendering.jobs import DeviceChoice, RenderPlan

PROBE_RESOLUTION = 128
PROBE_SAMPLES = 4
# Of the frame: under 30 pixels at 512 px.
LEAST_COVERAGE = 1e-4


class RenderSettings(Settings):
    resolution: int = Field(512, ge=16, le=2048)  # the paper's
    samples: int = Field(16, ge=1, le=16_384)
    device: DeviceChoice = "auto"
    environments: Path | None = None  # a folder of HDRIs to use in place of Blender's

    @field_validator("environments")
    @classmethod
    def _holds_hdris(cls, folder: Path | None) -> Path | None:
        if folder is None:
            return None
        folder = files.expanded(folder).absolute()
        if not _hdris(folder):
            raise ValueError(f"{folder} holds no .exr or .hdr file")
        return folder


def full_plan(settings: RenderSettings) -> RenderPlan:
    return RenderPlan(
        views=tuple(VIEWS),
        lights=LIGHT_NAMES,
        maps=True,
        resolution=settings.resolution,
        samples=settings.samples,
        environments=_hdris(settings.environments) if settings.environments else (),
    )


def probe_plan(settings: RenderSettings) -> RenderPlan:
    """The glow layer alone."""
    return RenderPlan(
        views=tuple(VIEWS),
        lights=(),
        maps=False,
        resolution=min(settings.resolution, PROBE_RESOLUTION),
        samples=PROBE_SAMPLES,
    )


def check_visible(coverage: Sequence[float]) -> None:
    if max(coverage) < LEAST_COVERAGE:
        raise Rejection("render", "nothing_visible", "all ten views are empty")


def _hdris(folder: Path) -> tuple[Path, ...]:
    return tuple(
        path
        for path in sorted(folder.glob("[!.]*"))
        if path.suffix.lower() in (".exr", ".hdr") and path.is_file()
    )
