"""report.html itself: the charts, the scripts, and the names of the gallery's files."""

import math
from collections import Counter, defaultdict, deque
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from glowkit.core.files import valid_utf8
from glowkit.curation_stages.stage import Histogram
from glowkit.geometry.cameras import VIEWS
from glowkit.geometry.lights import LIGHT_NAMES
from glowkit.manifests.manifest import manifest_batches
from glowkit.manifests.schemas import MAP_NAMES, STRENGTHS
from glowkit.report import templating
from glowkit.report.attachments import REPORT_FOLDER
from glowkit.report.card import shared_settings
from glowkit.report.funnel import Funnel, Projection
from glowkit.report.gallery import Gallery
from glowkit.report.web_images import PREVIEW_LIGHT

BINS = 32  # in a histogram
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
    histograms = [chart for stage in funnel.stages for chart in stage.histograms]
    return templating.render(
        __package__,
        "report.html",
        stamp=stamp,
        name=valid_utf8(folder.rpartition("/")[2]),
        description=description,
        settings=shared_settings(settings, funnel),
        projection=description["projection"] and Projection(**description["projection"]),
        funnel=funnel,
        cover=[name for name in accepted["picture"][:6].to_pylist() if name],
        choices={name: facet.most_common(MOST_CHOICES) for name, facet in facets.items()},
        cloud=cloud(facets["tags"].most_common(CLOUD_WORDS, len(accepted))),
        categories=facets["categories"].most_common(MOST_CATEGORIES, len(accepted)),
        histograms=[binned(folder, chart) for chart in histograms],
        strengths=strengths(accepted),
        time_by_stage=time_by_stage(funnel, description),
        time_by_ending=time_by_ending(funnel),
        data={
            "folder": REPORT_FOLDER,
            "gallery": gallery.write_index(),
            "checks": [asdict(check) for stage in funnel.stages for check in stage.checks],
            "limits": {chart.column: chart.limits for chart in histograms},
            "views": list(VIEWS),
            "strengths": STRENGTHS,
            "lights": LIGHT_NAMES,
            "light": PREVIEW_LIGHT,
            "maps": MAP_NAMES,
        },
    )


class Bin(NamedTuple):
    low: float
    high: float
    accepted: int
    others: int

    @property
    def assets(self) -> int:
        return self.accepted + self.others


class Word(NamedTuple):
    text: str
    assets: int
    weight: float  # from 0 for the rarest to 1 for the commonest


class BinnedHistogram(NamedTuple):
    chart: Histogram
    bins: list[Bin]
    ticks: list[float]
    limits: list[tuple[float, float]]  # each with its place, from 0 at the left to 1 at the right


def binned(folder: str, chart: Histogram) -> BinnedHistogram:
    """Counts all the assets that have this measurement. The outer bins take what lies beyond."""
    low, high = chart.decades
    # The edges are nudged, so that a round value such as 1 does not count as above itself.
    edges = np.logspace(low, high, BINS + 1) * 1.0001
    counts = np.zeros((2, BINS), int)
    for batch in manifest_batches(folder, ["status", chart.column]):
        values = batch[chart.column].cast(pa.float64()).to_numpy(zero_copy_only=False)
        is_counted = values >= 0 if chart.counts_zeros else values > 0
        is_accepted = pc.equal(batch["status"], "accepted").to_numpy(zero_copy_only=False)
        for total, chosen in zip(counts, (is_accepted, ~is_accepted), strict=True):
            total += np.histogram(values[chosen & is_counted].clip(edges[0], edges[-1]), edges)[0]
    places = np.interp(np.log10(np.maximum(chart.limits, 1e-12)), chart.decades, [0, 1])
    return BinnedHistogram(
        chart,
        bins=[*map(Bin, edges[:-1].tolist(), edges[1:].tolist(), *counts.tolist())],
        ticks=[10.0**power for power in range(low, high + 1)],
        limits=[*zip(chart.limits, places.tolist(), strict=True)],
    )


def strengths(accepted: pa.Table) -> list[tuple[float, int]]:
    counts = Counter(pc.list_flatten(accepted["valid_strengths"]).to_pylist())
    return [(strength, counts[strength]) for strength in STRENGTHS]


def cloud(commonest: list[tuple[str, int]]) -> list[Word]:
    """Orders the words of a tag cloud, with the commonest in the middle."""
    words: deque[Word] = deque()
    for rank, (text, count) in enumerate(commonest):
        most, least = math.sqrt(commonest[0][1]), math.sqrt(commonest[-1][1])
        weight = (math.sqrt(count) - least) / (most - least) if most > least else 0.3
        (words.append if rank % 2 else words.appendleft)(Word(text, count, weight))
    return list(words)


def time_by_stage(funnel: Funnel, description: dict[str, Any]) -> list[tuple[str, float]]:
    """A pilot, or a run with `--until`, may time only a part of what its dataset holds."""
    seconds = dict(description.get("stage_seconds") or {})
    total = sum(ending.seconds for ending in funnel.endings)
    if (rest := total - sum(seconds.values())) > 0.01 * total + 0.01:
        seconds["not recorded by stage"] = rest
    return list(seconds.items())


def time_by_ending(funnel: Funnel) -> list[tuple[str, float]]:
    seconds: dict[str, float] = defaultdict(float)
    for ending in funnel.endings:
        name = f"{ending.status} at {ending.stage}" if ending.reason else ending.status
        seconds[name] += ending.seconds
    return sorted(seconds.items(), key=lambda item: -item[1])
