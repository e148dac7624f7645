"""report.html itself: the charts, the scripts, and the names of the gallery's files."""

from dataclasses import asdict
from typing import Any

import pyarrow as pa

from glowkit.core.files import valid_utf8
from glowkit.curation_stages.luminous import STRENGTHS
from glowkit.geometry.cameras import VIEWS
from glowkit.geometry.lights import LIGHT_NAMES
from glowkit.manifests.schemas import MAP_NAMES
from glowkit.report import charts, templating, thresholds
from glowkit.report.attachments import REPORT_FOLDER
from glowkit.report.card import shared_settings
from glowkit.report.funnel import Funnel
from glowkit.report.gallery import Gallery
from glowkit.report.pilot import Projection
from glowkit.report.web_images import PREVIEW_LIGHT

MOST_CHOICES = 300  # in a filter's list
CLOUD_WORDS = 70
MOST_CATEGORIES = 18  # as many as Sketchfab has


def render_page(
    folder: str,
    description: dict[str, Any],
    funnel: Funnel,
    accepted: pa.Table,
    gallery: Gallery,
    stamp: str,
) -> str:
    settings, facets = description["settings"], gallery.facets
    limits = [settings["luminous"][key] for key in ("min_ratio", "max_ratio")]
    return templating.render(
        __package__,
        "report.html",
        stamp=stamp,
        name=valid_utf8(folder.rpartition("/")[2]),
        description=description,
        settings=shared_settings(settings),
        projection=description["projection"] and Projection(**description["projection"]),
        funnel=funnel,
        cover=[name for name in accepted["picture"][:6].to_pylist() if name],
        choices={name: facet.most_common(MOST_CHOICES) for name, facet in facets.items()},
        cloud=charts.cloud(facets["tags"].most_common(CLOUD_WORDS, len(accepted))),
        categories=facets["categories"].most_common(MOST_CATEGORIES, len(accepted)),
        areas=charts.histogram(folder, "peak_luminous_ratio", charts.AREA_EDGES, zeros=True),
        area_limits=[(limit, charts.place_of_area(limit)) for limit in limits],
        peaks=charts.histogram(folder, "emission_peak", charts.PEAK_EDGES, zeros=False),
        strengths=charts.strengths(accepted),
        time_by_stage=charts.time_by_stage(funnel, description),
        time_by_ending=charts.time_by_ending(funnel),
        data={
            "folder": REPORT_FOLDER,
            "gallery": gallery.write_index(),
            "checks": [asdict(check) for check in thresholds.checks(settings)],
            "luminous": settings["luminous"],
            "views": list(VIEWS),
            "strengths": STRENGTHS,
            "lights": LIGHT_NAMES,
            "light": PREVIEW_LIGHT,
            "maps": MAP_NAMES,
        },
    )
