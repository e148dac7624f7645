"""Stage 4: find the strengths at which an asset's glow is visible but not overwhelming."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, model_validator

from glowkit.core.arrays import Floats
from glowkit.core.settings import Settings
from glowkit.curation_stages.candidate import Candidate, RenderKind
from glowkit.curation_stages.stage import (
    Check,
    ClusterSize,
    Histogram,
    Measurement,
    Rejection,
    Resources,
    Stage,
    Step,
    Task,
    Worker,
)
from glowkit.geometry.cameras import VIEWS
from glowkit.imaging.colour import brightest_channel
from glowkit.manifests.schemas import STRENGTHS
from glowkit.manifests.stored_render import StoredRender
from glowkit.manifests.view import View, views_by_name

# A probe's ratios only approximate the full render's, so it rejects with these margins.
PROBE_LOW_MARGIN = 0.5
PROBE_HIGH_MARGIN = 1.125


class LuminousSettings(Settings):
    # The first three defaults are the paper's. It leaves the other two open.
    threshold: PositiveFloat = 0.01
    """A pixel glows if a linear channel is above this."""
    min_ratio: float = Field(0.01, ge=0, le=1)
    """The least share that must glow for a strength to be valid."""
    max_ratio: float = Field(0.8, ge=0, le=1)
    """The largest share that may glow in any view."""
    visible_in: Literal["any", "all"] = "any"
    """Whether any view must reach min_ratio, or all of them."""
    relative_to: Literal["object", "frame"] = "object"
    """Whether shares are of the object's pixels, or of the whole frame."""

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.min_ratio > self.max_ratio:
            raise ValueError("min_ratio is above max_ratio")
        return self


class LuminousArea(BaseModel, frozen=True):
    """Shares of the frame, with each pixel weighted by its opacity."""

    resolution: int
    coverage: list[float]  # by view
    luminous: list[list[float]]  # by strength, then view

    def ratios(self, settings: LuminousSettings) -> Annotated[Floats, "strengths views"]:
        """A view that shows nothing has a ratio of 0."""
        whole = np.maximum(self.coverage, 1e-12) if settings.relative_to == "object" else 1
        return np.minimum(np.array(self.luminous) / whole, 1)


class LuminousStage(Stage):
    """Finds the emission strengths at which the glow is visible but not overwhelming."""

    name = "luminous"
    columns: ClassVar = {
        "coverage": list[float],
        "luminous_ratios": list[list[float]],
        "peak_luminous_ratio": float,
        "luminous_resolution": int,
    }
    reasons: ClassVar = {
        "emission_too_faint": "Too little of the asset glows, even at the highest strength.",
        "emission_overwhelming": "Too much of a view glows at every strength that shows the glow.",
    }

    settings: LuminousSettings
    needs_glow: bool

    def tasks(self) -> list[Task]:
        return [
            Task(Step.PROBE, partial(self._area, "probe"), self._record_area, self._judge_probe),
            Task(Step.RENDER, partial(self._area, "render"), self._record_area, self._judge_render),
        ]

    def resources(self, cluster: ClusterSize) -> Resources:
        return Resources(cluster.light_actors)

    def checks(self) -> list[Check]:
        settings, is_any = self.settings, self.settings.visible_in == "any"
        faintest = Check(
            "luminous_ratios",
            f"Luminous area: {'brightest' if is_any else 'dimmest'} view at {STRENGTHS[-1]:g}",
            "share",
            least=settings.min_ratio,
            index=-1,
            extreme="max" if is_any else "min",
        )
        label = f"Luminous area: brightest view at {STRENGTHS[0]:g}"
        brightest = Check("peak_luminous_ratio", label, "share", most=settings.max_ratio)
        return [faintest, brightest] if self.needs_glow else []

    def histograms(self) -> list[Histogram]:
        whole = self.settings.relative_to
        limits = self.settings.min_ratio, self.settings.max_ratio
        note = f"The share of the {whole} that glows, in the brightest view at strength 1."
        return [Histogram("peak_luminous_ratio", "Luminous area", note, (-4, 0), "share", limits)]

    def shared_settings(self) -> dict[str, Any]:
        return dict(self.settings)

    def _area(self, kind: RenderKind, asset: Candidate) -> Measurement:
        plan = asset.plans[kind]
        key = ("luminous", asset.content, plan, self.settings.threshold)
        return Measurement(
            key, LuminousArea, LuminousStage._read_area, (asset.stored_render(plan),)
        )

    def _read_area(self, worker: Worker, render: StoredRender) -> LuminousArea:
        return measure_area(views_by_name(render.read("views")).values(), self.settings.threshold)

    def _record_area(self, asset: Candidate) -> None:
        area = asset.result(LuminousArea)
        ratios = area.ratios(self.settings)
        asset.row.stage_columns.update(
            coverage=area.coverage,
            luminous_ratios=ratios.tolist(),
            peak_luminous_ratio=float(ratios[0].max()),
            luminous_resolution=area.resolution,
        )

    def _judge_probe(self, asset: Candidate) -> None:
        if self.needs_glow:
            check_probe(asset.result(LuminousArea).ratios(self.settings), self.settings)

    def _judge_render(self, asset: Candidate) -> None:
        try:
            valid = valid_strengths(asset.result(LuminousArea).ratios(self.settings), self.settings)
            asset.row.valid_strengths, asset.row.reference_views = [*valid], [*valid.values()]
        except Rejection:
            if self.needs_glow:
                raise


def measure_area(views: Iterable[View], threshold: float) -> LuminousArea:
    coverage, luminous = [], []
    for view in views:
        alpha, glow = view.alpha.astype(float), brightest_channel(view.layer("glow"))
        coverage.append(alpha.mean())
        luminous.append([(alpha * (strength * glow > threshold)).mean() for strength in STRENGTHS])
    return LuminousArea(
        resolution=view.resolution, coverage=coverage, luminous=np.transpose(luminous).tolist()
    )


def valid_strengths(ratios: Floats, settings: LuminousSettings) -> dict[float, list[str]]:
    """Each valid strength, with the views that can serve as references. Rejects if none is."""
    bright_enough = ratios >= settings.min_ratio
    visible = (
        bright_enough.any(axis=1) if settings.visible_in == "any" else bright_enough.all(axis=1)
    )
    valid = visible & (ratios.max(axis=1) <= settings.max_ratio)
    if valid.any():
        return {
            strength: [view for view, fits in zip(VIEWS, views, strict=True) if fits]
            for strength, views, is_valid in zip(STRENGTHS, bright_enough, valid, strict=True)
            if is_valid
        }
    if visible.any():
        weakest = int(visible.argmax())
        detail = f"{ratios[weakest].max():.0%} of a view glows at strength {STRENGTHS[weakest]:g}"
        raise Rejection("emission_overwhelming", detail)
    ratio = ratios[-1].max() if settings.visible_in == "any" else ratios[-1].min()
    detail = f"only {ratio:.2%} of a view glows at strength {STRENGTHS[-1]:g}"
    raise Rejection("emission_too_faint", detail)


def check_probe(ratios: Floats, settings: LuminousSettings) -> None:
    lenient = {
        "min_ratio": settings.min_ratio * PROBE_LOW_MARGIN,
        "max_ratio": settings.max_ratio * PROBE_HIGH_MARGIN,
    }
    valid_strengths(ratios, settings.model_copy(update=lenient))
