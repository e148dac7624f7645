"""Measure the glow in stored renders."""

from glowkit.curation_stages import luminous
from glowkit.manifests.stored_render import StoredRender
from glowkit.manifests.view import views_by_name
from glowkit.pipeline.outcomes import Outcome


class LuminousActor:
    def measure(self, render: StoredRender, threshold: float) -> Outcome:
        return Outcome.of(
            lambda: luminous.measure(views_by_name(render.read("views")).values(), threshold)
        )
