"""Stage 4: find the strengths at which an asset's glow is visible but not overwhelming."""

from collections.abc import Iterable
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, model_validator

from glowkit.core.arrays import Floats
from glowkit.core.settings import Settings
from glowkit.curation_stages.verdicts import Rejection
from glowkit.geometry.cameras import VIEWS
from glowkit.imaging.colour import brightest_channel
from glowkit.manifests.view import View

STRENGTHS = (1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0)
# A probe's ratios are only near the full render's, so it rejects only what misses by this much.
PROBE_LOW_MARGIN = 0.5
PROBE_HIGH_MARGIN = 1.125


class LuminousSettings(Settings):
    # These three are the paper's.
    threshold: PositiveFloat = 0.01
    min_ratio: float = Field(0.01, ge=0, le=1)
    max_ratio: float = Field(0.8, ge=0, le=1)
    # It leaves these open.
    visible_in: Literal["any", "all"] = "any"  # views that must reach `min_ratio`
    relative_to: Literal["object", "frame"] = "object"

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

    def ratios(self, settings: LuminousSettings) -> Floats:
        """(strengths, views). A view that shows nothing has a ratio of 0."""
        whole = np.maximum(self.coverage, 1e-12) if settings.relative_to == "object" else 1
        return np.minimum(np.array(self.luminous) / whole, 1)


def measure(views: Iterable[View], threshold: float) -> LuminousArea:
    coverage, luminous = [], []
    for view in views:
        alpha, glow = view.alpha.astype(float), brightest_channel(view.layer("glow"))
        coverage.append(alpha.mean())
        luminous.append([(alpha * (strength * glow > threshold)).mean() for strength in STRENGTHS])
    return LuminousArea(
        resolution=view.resolution, coverage=coverage, luminous=np.transpose(luminous).tolist()
    )


def select(ratios: Floats, settings: LuminousSettings) -> dict[float, list[str]]:
    """The valid strengths, each with the views that can serve as references."""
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
        raise Rejection("luminous", "emission_overwhelming", detail)
    ratio = ratios[-1].max() if settings.visible_in == "any" else ratios[-1].min()
    detail = f"only {ratio:.2%} of a view glows at strength {STRENGTHS[-1]:g}"
    raise Rejection("luminous", "emission_too_faint", detail)


def check_probe(ratios: Floats, settings: LuminousSettings) -> None:
    lenient = {
        "min_ratio": settings.min_ratio * PROBE_LOW_MARGIN,
        "max_ratio": settings.max_ratio * PROBE_HIGH_MARGIN,
    }
    select(ratios, settings.model_copy(update=lenient))
